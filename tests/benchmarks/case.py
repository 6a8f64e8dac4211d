"""A case: one kind of input with its transform, which can be sent as messages or saved as a file."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from tests.benchmarks import workload

FULL_ROWS = 300_000
NO_SLOW_CORNER = 0.33  # "Not several times slower", where the case has no target of its own.


def json_lines(rows):
    return b"\n".join(map(orjson.dumps, rows))


def groups(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


class Counts(NamedTuple):
    """`nulled` rows are among the published."""

    published: int = 0
    rejected: int = 0
    nulled: int = 0

    @property
    def rows(self):
        return self.published + self.rejected

    def times(self, factor):
        return Counts(*(count * factor for count in self))

    def plus(self, other):
        return Counts(*map(sum, zip(self, other, strict=True)))


@dataclass(frozen=True)
class Case:
    name: str
    about: str
    transforms: list = field(default_factory=lambda: [workload.transform()])
    target: float | None = NO_SLOW_CORNER  # The least ratio to plain JSON.
    reshape: Callable = list  # From standard rows to this case's rows.
    encode: Callable = json_lines  # From rows to a message.
    encode_file: Callable | None = None  # Where a file differs from one large message.
    per_message: int = 1
    label: Callable | None = None  # From a message's number to its key and headers.
    bad: float = 0.01
    faults: tuple = workload.FAULTS
    nulls_bad_values: bool = False
    distinct: bool = False  # No row may come twice.
    values: int = 20  # In a row. Ratios are per value.
    size: float = 1  # Fewer rows for a costly case, so that each takes about as long.
    tables: int = 1
    avro_schema: dict | None = None
    needs_kafka: bool = False

    def plan(self, scale):
        """The rows in the pool, and how many times it is repeated."""
        step = max(200, self.per_message)
        wanted = max(step, round(FULL_ROWS * self.size * scale / step) * step)
        pool = wanted if self.distinct else min(wanted, workload.POOL_ROWS)
        if self.values > 20:
            pool = min(pool, 2000)
        return pool, round(wanted / pool)

    def rows(self, count):
        pool = workload.clean_rows(min(count, workload.POOL_ROWS))
        rows = (pool * -(-count // len(pool)))[:count]
        return self.reshape(workload.spoil(rows, self.bad, self.faults))

    def counts(self, count):
        """What must become of the first `count` rows."""
        bad = workload.spoiled_count(count, self.bad)
        return Counts(count, 0, bad) if self.nulls_bad_values else Counts(count - bad, bad)

    def messages(self, rows):
        return list(map(self.encode, groups(rows, self.per_message)))

    def file(self, rows):
        return (self.encode_file or self.encode)(rows)

    def write_transforms(self, folder):
        files = [folder / f"{document['name']}.json" for document in self.transforms]
        for file, document in zip(files, self.transforms, strict=True):
            file.write_text(json.dumps(document, indent=1))
        return files


BASELINE = Case("json", "plain JSON, one row a message, 1% bad: the baseline", target=None)
