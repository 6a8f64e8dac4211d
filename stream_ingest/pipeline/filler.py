"""Opens messages into rows, and passes each batch on as it fills."""

import itertools
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from stream_ingest.config import Table
from stream_ingest.decode.records import Records
from stream_ingest.errors import Outage
from stream_ingest.model import BadMessage, Fault, Headers, whole_fault
from stream_ingest.pipeline.batch import DELETE, Batch
from stream_ingest.pipeline.readers import Reader
from stream_ingest.pipeline.sources import Carriers
from stream_ingest.transform.automatic import Scope
from stream_ingest.transform.verdict import unhandled

_SMALL_BAGGAGE = 1024
_GATHERED_AT_ONCE = 128


class Filler:
    def __init__(self, table: Table, source: Carriers, headers: list[Headers | None], scope: Scope) -> None:
        """`headers` are the carriers' as they were received, before any was dropped."""
        self._table, self._source, self._headers, self._scope = table, source, headers, scope
        self.batch = Batch(table, source)

    def add_messages(self, first: int, payloads: list[bytes | None], reader: Reader | Fault) -> Iterator[Batch]:
        """Those of consecutive carriers. Raises Outage."""
        if isinstance(reader, Reader) and len(payloads) > 1:
            for start in range(0, len(payloads), _GATHERED_AT_ONCE):
                yield from self._gather(first + start, payloads[start : start + _GATHERED_AT_ONCE], reader)
        else:
            yield from self._add_each(first, payloads, reader)

    def flush(self) -> Iterator[Batch]:
        """Pass on what has been added so far."""
        if len(self.batch):
            full, self.batch = self.batch, Batch(self._table, self._source)
            yield from full.transformed(self._scope)

    def _gather(self, first: int, payloads: list[bytes | None], reader: Reader) -> Iterator[Batch]:
        baggage = list(map(self._baggage, range(first, first + len(payloads))))
        light = [payload if size <= _SMALL_BAGGAGE else None for payload, size in zip(payloads, baggage, strict=True)]
        try:
            records, counts = reader.decoder.gather(light, self._headers[first : first + len(payloads)])
        except Exception:  # Read alone, only the message that causes it is rejected.
            records, counts = Records([], []), [0] * len(payloads)
        taken = 0
        for is_gathered, start, end in runs(counts):
            if not is_gathered:
                yield from self._add_each(first + start, payloads[start:end], reader)
                continue
            place = slice(taken, taken := taken + sum(counts[start:end]))
            part = replace(
                records, raws=records.raws[place], values=records.values[place], contexts=records.contexts[place]
            )
            self.batch.add_gathered(reader.transform, part, first + start, counts[start:end], max(baggage[start:end]))
            if self.batch.is_full:
                yield from self.flush()

    def _add_each(self, first: int, payloads: list[bytes | None], reader: Reader | Fault) -> Iterator[Batch]:
        for carrier, payload in enumerate(payloads, first):
            if not payload:
                forward = payload is None and self._table.tombstones == "forward"
                self.batch.add_whole(None, carrier, b"", DELETE if forward else None)
            elif isinstance(reader, Fault):
                self.batch.add_whole(None, carrier, payload, reader)
            else:
                yield from self._split(carrier, payload, reader)

    def _split(self, carrier: int, payload: bytes, reader: Reader) -> Iterator[Batch]:
        number, fault, baggage = 0, None, self._baggage(carrier)
        try:
            pieces = self._open(self._headers[carrier], baggage, payload, reader)
        except BadMessage as error:
            pieces, fault = iter(()), error.fault
        except Outage:
            raise
        except Exception as error:
            pieces, fault = iter(()), unhandled(error, "parse")
        for records in pieces:
            self.batch.add_records(reader.transform, records, carrier, number, baggage)
            number += len(records.raws)
            if self.batch.is_full:
                yield from self.flush()
        if not number:
            self.batch.add_whole(reader.transform, carrier, payload, fault)

    def _open(self, headers: Headers | None, baggage: int, payload: bytes, reader: Reader) -> Iterator[Records]:
        """Raises whatever would refuse the message, before any of its rows is used."""
        pieces = reader.decoder.split(payload, headers)
        if baggage > _SMALL_BAGGAGE:
            rows = sum(len(records.raws) for records in reader.decoder.split(payload, headers))
            if rows * baggage > 8 * self._table.max_decompressed_bytes:
                reason = f"{baggage} bytes of key and headers, repeated on {rows} rows, are too many"
                hint = "send fewer rows per message, or raise max_decompressed_bytes"
                raise BadMessage(whole_fault("parse", "LIMIT_EXCEEDED", reason, hint))
        first = next(pieces, None)
        return pieces if first is None else itertools.chain((first,), pieces)

    def _baggage(self, carrier: int) -> int:
        """Each of a message's rows leaves with a copy of its key and headers, so a small one could write terabytes."""
        key, headers = self._source.keys[carrier], self._headers[carrier]
        return len(key or b"") + (sum(len(name) + len(value or b"") for name, value in headers) if headers else 0)


def runs(items: list[Any]) -> Iterator[tuple[bool, int, int]]:
    """Each run of true items or of false ones: which it is, its start and its end."""
    if items and all(items):
        yield True, 0, len(items)
        return
    end = 0
    for is_true, run in itertools.groupby(items, bool):
        yield is_true, end, (end := end + len(list(run)))
