"""One table's way from bytes to batches."""

import hashlib
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from stream_ingest.config import Table
from stream_ingest.decode.records import Records, SchemaLookup
from stream_ingest.errors import suggest
from stream_ingest.model import TRANSFORM_HEADER, BadMessage, Fault, Headers, Messages, Reject, to_bytes, whole_fault
from stream_ingest.pipeline.batch import Batch, Reading
from stream_ingest.pipeline.filler import Filler, runs
from stream_ingest.pipeline.readers import Reader, load_readers
from stream_ingest.pipeline.sources import FileLines, StoredOrigins
from stream_ingest.transform.automatic import Scope

# Stands for headers that the Kafka client cannot hand over, because a name is not UTF-8.
UNREADABLE_HEADERS: Headers = [("x-stream-ingest-unreadable-headers", None)]


class Pipeline:
    def __init__(self, table: Table, schemas: SchemaLookup | None = None, now: Callable[[], float] = time.time) -> None:
        """Loads the table's transforms. Raises SetupError."""
        self.table, self._now = table, now
        self.readers = load_readers(table, now, schemas)
        self.documents = [reader.transform.document for reader in self.readers.values()]
        self.hash = hashlib.sha256(" ".join(sorted(d.hash for d in self.documents)).encode()).hexdigest()[:8]
        self._default = next((self.readers[d.name] for d in self.documents if d.is_default), None)

    def process(self, messages: Messages) -> Iterator[Batch]:
        """Every message has at least one entry in the batches. Raises Outage."""
        scope = self._scope(topic=messages.topic)
        received, payloads = messages.headers, messages.values
        if self.table.drop_headers:
            messages.headers = [self._without_dropped(headers) for headers in received]
        records, readings = self._read_singles(payloads, received)
        filler = Filler(self.table, messages, received, scope)
        for is_single, start, end in runs(records):
            if is_single:
                filler.batch.add_singles(start, payloads[start:end], records[start:end], readings[start:end])
                continue
            for reader, alike in itertools.groupby(map(self._choose, received[start:end])):
                first, start = start, start + len(list(alike))
                yield from filler.add_messages(first, payloads[first:start], reader)
        yield from filler.flush()

    def process_file(
        self, file: BinaryIO, name: str, transform: str | None = None, timestamp: int | None = None
    ) -> Iterator[Batch]:
        """Each row is its own carrier. Where the rest cannot be read, the last batch rejects the file as a whole."""
        reader, number = self.reader(transform), 0
        if isinstance(reader, Fault):
            raise BadMessage(reader)
        try:
            for records in reader.decoder.stream(file):
                if records.raws:
                    batch = Batch(self.table, FileLines(name, records.lines or [None] * len(records.raws), timestamp))
                    batch.add_records(reader.transform, records, None, number)
                    number += len(batch)
                    yield from batch.transformed(self._scope(file=name))
        except BadMessage as error:
            # A file's bytes are kept for replay only if none of its rows is out, and it would fit a message.
            whole = not number and file.seekable() and file.seek(0, 2) <= self.table.max_decompressed_bytes
            batch = Batch(self.table, FileLines(name, [None], timestamp))
            batch.add_whole(reader.transform, 0, file.read() if whole and not file.seek(0) else b"", error.fault)
            yield from batch.transformed(self._scope(file=name))

    def process_rejects(self, rejects: list[Reject], transform: str | None = None) -> Iterator[Batch]:
        """Carrier i is `rejects[i]`. Each goes through `transform`, or else the one that refused it."""
        source = StoredOrigins([reject.origin for reject in rejects])

        default = self.reader(transform)
        # Each one's place and reader, and whether it looks like a row of JSON that needs nothing else.
        ways = [
            (
                (at.topic, at.file),
                self._reader_of(reject, headers) if not transform and (reject.transform_id or headers) else default,
                at.row is not None and not at.context and reject.raw[:1] == "{",
            )
            for reject, at, headers in zip(rejects, source.origins, source.headers, strict=True)
        ]
        for (topic, file), indexes in itertools.groupby(range(len(rejects)), [way[0] for way in ways].__getitem__):
            filler = Filler(self.table, source, source.headers, self._scope(topic=topic, file=file))
            for (_, reader, is_plain), alike in itertools.groupby(indexes, ways.__getitem__):
                run = list(alike)
                raws: list[Any] = [
                    each.raw.encode() if is_plain else to_bytes(each.raw, each.raw_encoding)  # Base64 has no braces.
                    for each in rejects[run[0] : run[-1] + 1]
                ]
                if is_plain and isinstance(reader, Reader) and reader.transform.document.type == "json":
                    singles, reading = _singles(reader, raws, [None] * len(raws))
                    if all(singles):
                        filler.batch.add_singles(run[0], raws, singles, [reading] * len(run))
                        filler.batch.numbers[-len(run) :] = [rejects[index].origin.row for index in run]
                        continue
                for index, raw in zip(run, raws, strict=True):
                    origin = rejects[index].origin
                    if origin.row is None or isinstance(reader, Fault):
                        yield from filler.add_messages(index, [raw], reader)
                    elif (records := _restore(reader, raw, origin.context)).raws:
                        filler.batch.add_records(reader.transform, records, index, origin.row)
                    else:
                        filler.batch.add_whole(reader.transform, index, raw, None)
            yield from filler.flush()

    def _reader_of(self, reject: Reject, headers: Headers | None) -> Reader | Fault:
        return self.reader(reject.transform) if reject.transform_id and reject.transform else self._choose(headers)

    def reader(self, name: str | None) -> Reader | Fault:
        """The named transform, or with None the default one."""
        if reader := self._default if name is None else self.readers.get(name):
            return reader
        if name is None:
            hint = f"send the {TRANSFORM_HEADER} header, or make one transform is_default"
            return whole_fault("transform", "UNKNOWN_TRANSFORM", "no transform named, and no default", hint)
        hint = f"the table has {', '.join(self.readers)}{suggest(name[:100], self.readers)}"
        return whole_fault("transform", "UNKNOWN_TRANSFORM", f'unknown transform "{name[:100]}"', hint)

    def _scope(self, topic: str | None = None, file: str | None = None) -> Scope:
        table = self.table
        return Scope(
            now=self._now(),
            max_age_days=table.cold_data_max_age_days,
            max_future_days=table.max_future_days,
            project=table.project,
            project_id=table.project_id or "",
            table=table.name,
            table_id=table.table_id or "",
            topic=topic,
            file=file,
        )

    def _without_dropped(self, headers: Headers | None) -> Headers | None:
        return headers and [header for header in headers if header[0] not in self.table.drop_headers]

    def _choose(self, headers: Headers | None) -> Reader | Fault:
        if headers is UNREADABLE_HEADERS:
            hint = "fix the producer; replay publishes the rows without the message's headers"
            return whole_fault("parse", "MALFORMED_RECORD", "a header's name is not UTF-8", hint)
        name = dict(headers).get(TRANSFORM_HEADER) if headers else None
        return self.reader(name.decode(errors="replace") if name else None)

    def _read_singles(
        self, payloads: list[bytes | None], headers: list[Headers | None]
    ) -> tuple[list[Any], list[Reading]]:
        """For each message that plainly is one row, its record and how to read it; otherwise the record is None."""
        names = {name for pairs in filter(None, headers) for name, _ in pairs}
        if self._default and names.isdisjoint((TRANSFORM_HEADER, UNREADABLE_HEADERS[0][0])):
            records, reading = _singles(self._default, payloads, headers)
            return records, [reading] * len(records)
        chosen = defaultdict(list)
        for index, pairs in enumerate(headers):
            if pairs is not UNREADABLE_HEADERS:
                chosen[dict(pairs).get(TRANSFORM_HEADER) if pairs else None].append(index)
        records, readings = [None] * len(payloads), [Reading(None)] * len(payloads)
        for indexes in chosen.values():
            if isinstance(reader := self._choose(headers[indexes[0]]), Reader):
                found, reading = _singles(reader, [payloads[i] for i in indexes], [headers[i] for i in indexes])
                for index, record in zip(indexes, found, strict=True):
                    records[index], readings[index] = record, reading
        return records, readings


def _singles(reader: Reader, payloads: list[bytes | None], headers: list[Headers | None]) -> tuple[list[Any], Reading]:
    records = reader.decoder.singles(payloads, headers)
    form = next((record.__class__ for record in records if record is not None), None)
    return records, Reading(reader.transform, form)


def _restore(reader: Reader, raw: bytes, context: dict[str, str]) -> Records:
    try:
        return reader.decoder.restore(raw, context)
    except BadMessage as error:
        return Records([raw], [None], {0: error.fault}, context=context)
