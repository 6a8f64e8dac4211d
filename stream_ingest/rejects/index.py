"""The index: for each file, enough counts to answer a summary under any filter without opening it.

An entry covers the files of one cut, table, shelf and day. It is written after them, so what it lists exists.
"""

from collections import Counter, defaultdict
from operator import attrgetter
from zlib import crc32

import msgspec

from stream_ingest.model import FieldError, Reject
from stream_ingest.rejects import layout
from stream_ingest.rejects.files import load
from stream_ingest.rejects.store import Store
from stream_ingest.rejects.topic import encode

COMMONEST = 5
_EXCERPT = 200
_NO_ERROR = FieldError("", None, "")
_column = attrgetter("column")


class Sample(msgspec.Struct, gc=False):
    """One of the commonest values of a cause, and how it was explained. `value` is None where the row had none."""

    value: str | None
    count: int
    reason: str
    message: str
    hint: str


class Tally(msgspec.Struct, gc=False):
    """Records that every filter but time treats alike."""

    run: str
    stage: str
    code: str
    columns: tuple[str, ...]
    first: str
    last: str
    minutes: dict[str, int]  # By the first 16 characters of the time.
    checksums: dict[str, int]  # Of the ids in each minute. A minute whose marks match it need not be read.
    samples: list[Sample]

    @property
    def count(self) -> int:
        return sum(self.minutes.values())


class FileInfo(msgspec.Struct, gc=False):
    key: str
    size: int
    tallies: list[Tally]
    oversize: list[str]  # The keys that its records point to.


class Entry(msgspec.Struct, gc=False):
    version: int
    files: list[FileInfo]


def encode_entry(files: list[FileInfo]) -> bytes:
    return encode(Entry(layout.FORMAT_VERSION, files))


def read_entry(store: Store, key: str) -> list[FileInfo]:
    entry = load(store, key, Entry)
    return entry.files if entry else []


def list_days(store: Store, group: str) -> list[str]:
    return store.folders(layout.index_prefix(group))


def list_entries(store: Store, group: str, day: str) -> list[layout.EntryName]:
    keys = store.list(f"{layout.index_prefix(group)}/{day}")
    return list(filter(None, map(layout.parse_entry_key, keys)))


def describe(key: str, size: int, rejects: list[Reject]) -> FileInfo:
    return FileInfo(key, size, tally(rejects), [reject.stored_at for reject in rejects if reject.stored_at])


def tally(rejects: list[Reject]) -> list[Tally]:
    alike: defaultdict[tuple[str, ...], list[Reject]] = defaultdict(list)
    for reject in rejects:
        if len(errors := reject.errors) == 1:  # As nearly all have. It saves unpacking a map.
            alike[reject.run, reject.stage, reject.code, errors[0].column].append(reject)
        else:
            alike[(reject.run, reject.stage, reject.code, *map(_column, errors))].append(reject)
    tallies = []
    for (run, stage, code, *columns), members in alike.items():
        ids: defaultdict[str, list[str]] = defaultdict(list)
        for reject in members:
            ids[reject.time[:16]].append(reject.id)
        minutes = {minute: len(found) for minute, found in ids.items()}
        checksums = {minute: sum(map(crc32, map(str.encode, found))) for minute, found in ids.items()}
        times = [reject.time for reject in members]
        span = min(times), max(times)
        tallies.append(Tally(run, stage, code, tuple(columns), *span, minutes, checksums, _samples(members)))
    return tallies


def _samples(rejects: list[Reject]) -> list[Sample]:
    values = [r.reason if not r.errors or r.errors[0].value is None else r.errors[0].value for r in rejects]
    samples = []
    for value, count in Counter(values).most_common(COMMONEST):
        reject = rejects[values.index(value)]
        error = reject.errors[0] if reject.errors else _NO_ERROR
        reason, message, hint = reject.reason[:_EXCERPT], error.message[: 2 * _EXCERPT], error.hint[: 2 * _EXCERPT]
        samples.append(Sample(error.value and error.value[:_EXCERPT], count, reason, message, hint))
    return samples
