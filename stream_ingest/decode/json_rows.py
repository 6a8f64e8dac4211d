"""JSON rows. They go on as text, for the compiled transform to parse."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, repeat
from typing import Any, BinaryIO

from stream_ingest import jsontext
from stream_ingest.decode.chunks import BATCH_BYTES, BATCH_ROWS, batches, check_row_count, of_file, with_faults
from stream_ingest.decode.compression import Decompressor
from stream_ingest.decode.envelopes import Fields, Piece, Unwrapping, merge
from stream_ingest.decode.flatten import Flattener
from stream_ingest.decode.json_scan import is_one_value, plain_rows, side_by_side
from stream_ingest.decode.json_split import Splitter, split_json
from stream_ingest.decode.records import Records
from stream_ingest.model import BadMessage, Fault, Headers, Limits


class JsonDecoder:
    def __init__(self, layers: list[str], limits: Limits, envelopes: list[str], flatten: Flattener | None) -> None:
        self._decompressor = Decompressor(layers, limits.max_bytes, separator=b"\n")
        self._limits = limits
        self._small = Limits(min(BATCH_BYTES, limits.max_bytes), min(BATCH_ROWS, limits.max_rows))
        self._envelopes = envelopes
        self.flatten = flatten

    def singles(self, payloads: list[bytes | None], headers: list[Headers | None]) -> list[Any]:
        if self._envelopes or not self._decompressor.accepts_plain:
            return [None] * len(payloads)
        most = self._limits.max_bytes
        # 123 is an opening brace and 10 a line feed: as numbers, they are found without a call.
        return [
            p if p and p[0] == 123 and len(p) <= most and (10 not in p or _is_one_row(p)) else None for p in payloads
        ]

    def gather(self, payloads: list[bytes | None], headers: list[Headers | None]) -> tuple[Records, list[int]]:
        found = map(plain_rows, map(self._decompressor.small_message, payloads))
        kept = [rows if rows and len(rows) <= self._small.max_rows else [] for rows in found]
        if self._envelopes:
            return self._gather_contents(kept)
        raws = list(chain.from_iterable(kept))
        return Records(raws, raws), list(map(len, kept))

    def _gather_contents(self, messages: list[list[bytes]]) -> tuple[Records, list[int]]:
        """Of messages that have been cut into their envelopes."""
        raws, fields, contexts, counts = list[bytes](), list[Fields](), list[dict[str, str]](), []
        for envelopes in messages:
            before = len(raws)
            # Contexts can be far larger than their rows. Messages that soon fill a batch lose little when read alone.
            pieces = self._contents(Records(envelopes, envelopes), self._small) if before < BATCH_ROWS else []
            for piece in () if any(piece.fault for piece in pieces) else pieces:
                raws += piece.raws
                fields += [piece.fields] * len(piece.raws)
                contexts += [_context(piece)] * len(piece.raws)
            counts.append(len(raws) - before)
        names = tuple(fields[0]) if fields else ()
        values = list(zip(raws, fields, strict=True)) if names else raws
        return Records(raws, values, names=names, contexts=contexts), counts

    def parse(self, record: Any, names: tuple[str, ...]) -> dict[str, Any] | Fault:
        return self._parse(*record) if names else self._parse(record, {})

    def split(self, payload: bytes, headers: Headers | None) -> Iterator[Records]:
        found, count = [], 0
        for records in split_json(self._decompressor.message(payload)):
            found.append(records)
            count += len(records.raws)
            check_row_count(count, self._limits)
        if self._envelopes:
            unwrapping = Unwrapping(self._envelopes, self._limits)
            pieces = [piece for records in found for piece in _opened(unwrapping, records)]
            if len(pieces) == 1 and pieces[0].fault and pieces[0].step == 0:
                raise BadMessage(pieces[0].fault)
            return _unwrapped(pieces)
        return iter(found) if count <= BATCH_ROWS else _in_batches(found)

    def stream(self, file: BinaryIO) -> Iterator[Records]:
        found = Splitter(b"", self._decompressor.stream(of_file(file)), self._limits.max_bytes).records()
        if not self._envelopes:
            yield from _in_batches(found)
            return
        for records in found:
            for raw, line in zip(records.raws, records.lines, strict=True):
                envelope = Records([raw], [raw], records.faults)
                for rows in _unwrapped(self._contents(envelope, self._limits)):
                    rows.lines = [line] * len(rows.raws)
                    yield rows

    def restore(self, raw: bytes, context: dict[str, str]) -> Records:
        """An envelope that would not open, and now does, gives all the rows in it."""
        fields = jsontext.decode(context.get("envelope", "{}"))
        if "step" in context or (self._envelopes and not context):
            pieces = self._contents(Records([raw], [raw]), self._limits, fields, int(context.get("step", 0)))
        else:
            return _wrapped([raw], fields, _context(Piece([raw], fields, 0)) if fields else {})
        raws = [raw for piece in pieces for raw in piece.raws]
        values = [piece.fault or self._parse(raw, piece.fields) for piece in pieces for raw in piece.raws]
        # They share one context, so where theirs differ, it is the rows' and not the broken envelopes'.
        return with_faults(raws, values, _context(min(pieces, key=lambda piece: bool(piece.fault))) if pieces else {})

    def _contents(self, envelope: Records, limits: Limits, fields: Fields | None = None, step: int = 0) -> list[Piece]:
        """The pieces of one envelope, which is refused alone if it is past the limits."""
        try:
            return list(_opened(Unwrapping(self._envelopes, limits), envelope, fields, step))
        except BadMessage as bad:
            return [Piece(list(envelope.raws), fields or {}, step, bad.fault)]

    def _parse(self, raw: bytes, fields: Fields) -> dict[str, Any] | Fault:
        row = jsontext.parse_object(raw, self._limits.max_depth)
        if self.flatten and isinstance(row, dict):
            row = self.flatten(row, len(raw), fields)
        return merge(fields, row) if fields and isinstance(row, dict) else row


def _wrapped(raws: list[bytes], fields: Fields, context: dict[str, str]) -> Records:
    return Records(raws, list(zip(raws, repeat(fields))) if fields else raws, names=tuple(fields), context=context)


def _unwrapped(pieces: list[Piece]) -> Iterator[Records]:
    for (fields, fault), group in groupby(pieces, key=lambda piece: (piece.fields, piece.fault)):
        alike = list(group)
        context = _context(alike[0])
        for raws in batches([raw for piece in alike for raw in piece.raws]):
            yield with_faults(raws, [fault] * len(raws), context) if fault else _wrapped(raws, fields, context)


def _in_batches(found: Iterable[Records]) -> Iterator[Records]:
    for records in found:
        if records.faults:
            yield records
            continue
        for start in range(0, len(records.raws), BATCH_ROWS):
            raws, lines = records.raws[start : start + BATCH_ROWS], records.lines[start : start + BATCH_ROWS]
            yield Records(raws, raws, lines=lines)


def _is_one_row(payload: bytes) -> bool:
    """One line with its line end, or one object printed over several."""
    return payload.find(10) == len(payload) - 1 or is_one_value(payload)


def _opened(unwrapping: Unwrapping, records: Records, fields: Fields | None = None, step: int = 0) -> Iterator[Piece]:
    if records.faults:
        yield Piece(list(records.raws), {}, step, records.faults[0])
        return
    for envelopes in side_by_side(records.raws):
        yield from unwrapping.open(envelopes, fields or {}, step)


def _context(piece: Piece) -> dict[str, str]:
    context = {"envelope": jsontext.encode(piece.fields).decode()}
    return context | {"step": str(piece.step)} if piece.fault else context
