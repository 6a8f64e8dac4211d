"""Which stored rejects have been replayed. A mark has its reject's id and time, so the two are filed on one day."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from stream_ingest.model import Reject
from stream_ingest.rejects.files import load
from stream_ingest.rejects.index import FileInfo, read_entry
from stream_ingest.rejects.layout import EntryName
from stream_ingest.rejects.store import Store, concurrently


class _Mark(msgspec.Struct, gc=False):
    id: str
    time: str


class _MarkFile(msgspec.Struct):
    records: list[_Mark]


def mark_key(record: Reject | _Mark) -> str:
    """What a reject and its mark share."""
    return record.time + record.id


class Marks:
    """The marks of one day, of which only those near the time being read are in memory."""

    def __init__(self, store: Store, names: list[EntryName]) -> None:
        self._store, self._names = store, names
        self._loaded: dict[EntryName, list[str]] = {}
        self._keys: set[str] = set()

    def between(self, first: str, last: str) -> set[str]:
        """The `mark_key` of at least every mark from `first` to `last`."""
        needed = {name for name in self._names if name.first <= last and name.last >= first}
        if passed := self._loaded.keys() - needed:
            for name in passed:
                del self._loaded[name]
            # Made anew, because another entry may hold the same mark.
            self._keys = set().union(*self._loaded.values())
        missing = list(needed - self._loaded.keys())
        entries = concurrently(lambda name: read_entry(self._store, name.key), missing)
        files = [(name, file) for name, entry in zip(missing, entries, strict=True) for file in entry]
        self._loaded |= {name: [] for name in missing}
        fetched = concurrently(lambda pair: self._read(pair[1]), files, lambda pair: pair[1].size)
        for (name, _), keys in zip(files, fetched, strict=True):
            self._loaded[name] += keys
            self._keys.update(keys)
        return self._keys

    def _read(self, file: FileInfo) -> list[str]:
        found = load(self._store, file.key, _MarkFile)
        return list(map(mark_key, found.records)) if found else []


def wholly_replayed(entries: Iterable[tuple[EntryName, list[FileInfo]]]) -> set[str]:
    """The keys of the files whose every reject has a mark, given all entries that reach into the marks' minutes."""
    counts: Counter[object] = Counter()
    checksums: Counter[object] = Counter()
    cells: dict[str, list[object]] = {}
    for name, files in entries:
        sign = -1 if name.shelf == "replayed" else 1
        for file in files:
            for tally in file.tallies:
                for minute, count in tally.minutes.items():
                    cell = (name.table, tally.code, tally.columns[:1], minute)
                    counts[cell] += sign * count
                    checksums[cell] += sign * tally.checksums[minute]
                    if sign > 0:
                        cells.setdefault(file.key, []).append(cell)
    return {key for key, own in cells.items() if not any(counts[cell] or checksums[cell] for cell in own)}
