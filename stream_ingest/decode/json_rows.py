"""Plain JSON: rows are handed on as text, for the compiled transform to parse."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from stream_ingest.decode.chunks import BATCH_ROWS, check_row_count
from stream_ingest.decode.compression import Decompressor
from stream_ingest.decode.json_split import Splitter, is_one_value, split_json
from stream_ingest.decode.records import Records
from stream_ingest.model import Headers, Limits


class JsonDecoder:
    def __init__(self, layers: list[str], limits: Limits) -> None:
        self._decompressor = Decompressor(layers, limits.max_bytes, separator=b"\n")
        self._limits = limits

    def singles(self, payloads: list[bytes | None]) -> list[Any]:
        if not self._decompressor.accepts_plain:
            return [None] * len(payloads)
        most = self._limits.max_bytes
        # 123 is an opening brace and 10 a line feed: as numbers, they are found without a call.
        return [
            p if p and p[0] == 123 and len(p) <= most and (10 not in p or _is_one_row(p)) else None for p in payloads
        ]

    def split(self, payload: bytes, headers: Headers | None) -> Iterator[Records]:
        found, count = [], 0
        for records in split_json(self._decompressor.message(payload)):
            found.append(records)
            count += len(records.raws)
            check_row_count(count, self._limits)
        return iter(found) if count <= BATCH_ROWS else _in_batches(found)

    def stream(self, file: BinaryIO) -> Iterator[Records]:
        yield from _in_batches(Splitter(b"", self._decompressor.stream(file), self._limits.max_bytes).records())

    def restore(self, raw: bytes, context: dict[str, str]) -> Records:
        return Records([raw], [raw])


def _is_one_row(payload: bytes) -> bool:
    """One line with its line end, or one object printed over several."""
    return payload.find(10) == len(payload) - 1 or is_one_value(payload)


def _in_batches(found: Iterable[Records]) -> Iterator[Records]:
    for records in found:
        if len(records.raws) <= BATCH_ROWS:
            yield records
            continue
        for start in range(0, len(records.raws), BATCH_ROWS):
            raws = records.raws[start : start + BATCH_ROWS]
            yield Records(raws, raws, lines=records.lines[start : start + BATCH_ROWS])
