"""A few thousand consecutive input rows, and what became of each."""

import bisect
import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, compress, repeat
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from stream_ingest import jsontext
from stream_ingest.config import Table
from stream_ingest.decode.records import Records
from stream_ingest.model import RECORD_VERSION, Fault, Origin, Reject, Row, to_text
from stream_ingest.moments import format_time
from stream_ingest.pipeline.sources import Carriers
from stream_ingest.transform.automatic import Scope
from stream_ingest.transform.transform import Results, Transform

DELETE: Row = msgspec.Raw(b"null")  # Stands in `rows` for a tombstone that is passed on.

_FULL_ROWS = 4096
_FULL_BYTES = 4 * 2**20
_COLUMN_BYTES = 16  # So that a batch in which every value fails stays within a few hundred MiB.


class Stamp(NamedTuple):
    """Who rejects. A run keeps its name through restarts, and each start is an instance of it."""

    group: str
    run: str
    instance: str = ""


class Reading(msgspec.Struct, eq=False, gc=False):
    """How some records are to be read."""

    transform: Transform | None
    form: type | None = None
    names: tuple[str, ...] = ()
    context: dict[str, str] = {}


class Batch:
    """Its lists run side by side, an entry per input row. A message that gave no rows has an entry too."""

    def __init__(self, table: Table, source: Carriers) -> None:
        self.table, self.source = table, source
        self.carriers: list[int] = []  # Indexes into `source`, ascending.
        self.numbers: list[int | None] = []  # The row's place in its message or file; None for a whole message.
        self.raws: list[bytes] = []
        self.rows: list[Row] = []  # None where the row is not published.
        self.faults: dict[int, Fault | None] = {}  # Why not. None for a row that is skipped.
        self.warnings: dict[int, Fault] = {}
        self._readings: list[Reading] = []
        self._kinds: set[tuple[Any, ...]] = set()
        self._bytes = 0
        self._most_repeated = 0  # The most bytes that a reject would copy from its message, beside its own row.
        self._now = 0.0

    def __len__(self) -> int:
        return len(self.raws)

    @property
    def is_full(self) -> bool:
        return len(self.raws) >= _FULL_ROWS or self._bytes >= _FULL_BYTES

    def add_singles(self, first: int, payloads: list[Any], records: list[Any], readings: list[Reading]) -> None:
        """Consecutive messages of one row each."""
        self.carriers += range(first, first + len(records))
        self.numbers += [0] * len(records)
        self.raws += payloads
        self.rows += records
        self._readings += readings
        uniform = readings.count(readings[0]) == len(readings)
        self._kinds.update((r.transform, r.form, r.names) for r in (readings[:1] if uniform else set(readings)))

    def add_records(
        self, transform: Transform, records: Records, carrier: int | None, first_number: int, baggage: int = 0
    ) -> None:
        """Rows of one carrier or, where that is None, of one carrier each. `baggage` is its key's and headers' size."""
        start, count = len(self.raws), len(records.raws)
        self.carriers += range(start, start + count) if carrier is None else repeat(carrier, count)
        self.numbers += range(first_number, first_number + count)
        self._add(transform, records, baggage)

    def add_gathered(self, transform: Transform, records: Records, first: int, counts: list[int], baggage: int) -> None:
        """All the rows of consecutive carriers, and how many each has."""
        self.carriers += chain.from_iterable(map(repeat, range(first, first + len(counts)), counts, strict=True))
        self.numbers += chain.from_iterable(map(range, counts))
        self._add(transform, records, baggage)

    def _add(self, transform: Transform, records: Records, baggage: int) -> None:
        start, count = len(self.raws), len(records.raws)
        form = next((value.__class__ for value in records.values if value is not None), None)
        self.raws += records.raws
        self.rows += records.values
        contexts = records.contexts or [records.context]
        readings = [Reading(transform, form, records.names, context) for context in contexts]
        self._readings += readings if records.contexts else readings * count
        self._kinds.add((transform, form, records.names))
        self._bytes += sum(map(len, records.raws))
        self._most_repeated = max(self._most_repeated, baggage + max(map(_size, contexts)))
        for index, fault in records.faults.items():
            self.faults[start + index] = fault

    def add_whole(self, transform: Transform | None, carrier: int, raw: bytes, fate: Fault | Row | None) -> None:
        """A message that gave no rows: it is rejected, skipped (None) or a DELETE."""
        if fate is not DELETE:
            self.faults[len(self.raws)] = fate
        self.carriers.append(carrier)
        self.numbers.append(None)
        self.raws.append(raw)
        self.rows.append(DELETE if fate is DELETE else None)
        self._readings.append(Reading(transform))
        self._kinds.add((transform, None, ()))

    def transformed(self, scope: Scope) -> Iterator[Batch]:
        """With rows in place of its records. It comes in parts if its rejects could be far larger than its input."""
        columns = max(len(transform.document.columns) if transform else 1 for transform, _, _ in self._kinds)
        step = _FULL_BYTES // (self._most_repeated + columns * _COLUMN_BYTES) + 1
        for start in range(0, len(self), step):
            yield (self if len(self) <= step else self._part(slice(start, start + step)))._transform(scope)

    def _part(self, place: slice) -> Batch:
        part = Batch(self.table, self.source)
        part.carriers, part.numbers, part.raws = self.carriers[place], self.numbers[place], self.raws[place]
        part.rows, part._readings, part._kinds = self.rows[place], self._readings[place], self._kinds
        part.faults = {at: self.faults[place.start + at] for at in range(len(part)) if place.start + at in self.faults}
        return part

    def _transform(self, scope: Scope) -> Batch:
        self._now = scope.now
        if len(self._kinds) == 1 and not self.faults and (only := self._readings[0]).transform and only.form:
            self.rows, self.faults, self.warnings = only.transform.apply(self.rows, only.names, scope)
            return self
        groups = defaultdict(list)
        for index, reading in enumerate(self._readings):
            if reading.form and index not in self.faults:
                groups[reading.transform, reading.form, reading.names].append(index)
        for (transform, _, names), indexes in groups.items():
            assert transform
            self._scatter(indexes, transform.apply([self.rows[index] for index in indexes], names, scope))
        return self

    def _scatter(self, indexes: list[int], results: Results) -> None:
        for index, row in zip(indexes, results.rows, strict=True):
            self.rows[index] = row
        self.faults.update({indexes[at]: fault for at, fault in results.faults.items()})
        self.warnings.update({indexes[at]: fault for at, fault in results.warnings.items()})

    def per_published_row(self, entries: list[Any]) -> list[Any]:
        """From a list with an entry for each carrier, each published row's entry."""
        first, count = self.carriers[0] if self.carriers else 0, len(self.carriers)
        if count and self.carriers[-1] - first + 1 == count:  # Every carrier has an entry, so none has two.
            return list(compress(entries[first : first + count], self.rows))
        return [entries[carrier] for carrier in compress(self.carriers, self.rows)]

    def last_published(self) -> tuple[Transform, Row] | None:
        pairs = zip(reversed(self._readings), reversed(self.rows), strict=True)
        return next(((reading.transform, row) for reading, row in pairs if row and reading.transform), None)

    def refuse(self, index: int, fault: Fault | None) -> None:
        """Reject a row that a later step cannot take or, with None, skip it."""
        self.rows[index] = None
        self.faults[index] = fault
        self.warnings.pop(index, None)

    def cut_after(self, carrier: int) -> None:
        """Forget every row of later carriers."""
        end = bisect.bisect_right(self.carriers, carrier)
        for entries in (self.carriers, self.numbers, self.raws, self.rows, self._readings):
            del entries[end:]
        self.faults = {index: fault for index, fault in self.faults.items() if index < end}
        self.warnings = {index: fault for index, fault in self.warnings.items() if index < end}

    def origin(self, index: int) -> Origin:
        origin = self.source.origin(self.carriers[index])
        origin.row, origin.context = self.numbers[index], self._readings[index].context
        return origin

    def rejects(self, stamp: Stamp) -> list[Reject]:
        """The records of its rejects and warnings, in input order."""
        blanks = functools.cache(functools.partial(self._blank, stamp))
        records = []
        for index, fault in sorted((self.faults | self.warnings).items()):
            if fault:
                record = replace(blanks(self._readings[index].transform))
                record.outcome = "nulled" if index in self.warnings else "rejected"
                record.stage, record.code = fault.stage, fault.code
                record.reason, record.errors = fault.reason, fault.errors
                record.origin = self.origin(index)
                record.raw, record.raw_encoding = to_text(self.raws[index])
                record.id = _identify(record, self.raws[index])
                records.append(record)
        return records

    def _blank(self, stamp: Stamp, transform: Transform | None) -> Reject:
        """What the records of one transform have in common."""
        table, document = self.table, transform and transform.document
        return Reject(
            version=RECORD_VERSION,
            id="",
            time=format_time(self._now),
            group=stamp.group,
            run=stamp.run,
            instance=stamp.instance,
            project=table.project,
            table=table.name,
            project_id=table.project_id or "",
            table_id=table.table_id or "",
            transform=document.name if document else "",
            transform_id=document.id if document and not document.is_default else "",
            transform_hash=document.hash if document else "",
            outcome="rejected",
            stage="transform",
            code="UNHANDLED_ERROR",
            reason="",
            errors=[],
            origin=Origin(),
            raw="",
            raw_encoding="utf-8",
        )


def _size(context: dict[str, str]) -> int:
    return sum(map(len, context.values()))


def _identify(record: Reject, raw: bytes) -> str:
    """The outcome counts, because a replayed reject may leave a warning about the very same bytes."""
    at = record.origin
    place = (at.topic, at.partition, at.offset, at.file, at.row, at.timestamp)
    prefix = jsontext.encode((record.group, record.project, record.table, record.outcome, place))
    return hashlib.sha256(prefix + raw).hexdigest()[:24]
