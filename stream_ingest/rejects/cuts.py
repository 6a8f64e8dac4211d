"""Filing a range of the rejects topic so that each record lands in exactly one file, whoever else is at it.

1. A *cut* names an offset range of one partition, and its files. It is written create-only, under the offset of its
   first record. Archivers that start from the same place therefore race for one key, and all obey the winner.
2. The files are written create-only, so that a late archiver cannot bring back what has since been erased.
3. The index entries are written create-only, describing the files as they are.

The archiver moves its offset after that. Every step can be repeated, and none reads the clock.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from stream_ingest import metrics
from stream_ingest.model import Reject
from stream_ingest.rejects import layout
from stream_ingest.rejects.files import RejectFile, encode_file, load, parse
from stream_ingest.rejects.index import FileInfo, describe, encode_entry
from stream_ingest.rejects.store import Store, concurrently
from stream_ingest.rejects.topic import encode

_log = logging.getLogger(__name__)

NO_TOPIC_ID = "unknown"

type Record = tuple[int, bytes, Reject]  # Offset, value, and the value decoded.


class Cut(msgspec.Struct):
    """It holds no part of any row, so erasing never has to change it."""

    version: int
    name: str
    start: int
    end: int  # The first offset after it.
    last: str  # The time of its newest record.
    entries: dict[str, dict[str, str]]  # Index entry's key → file's token → file's key.


class Filer:
    """Files one partition of one topic. A topic that is deleted and made again has a new id, and starts afresh."""

    def __init__(self, store: Store, group: str, topic_id: str, partition: int) -> None:
        self._store = store
        self._topic_has_id = topic_id != NO_TOPIC_ID
        self._prefix = f"{layout.cuts_prefix(group)}/{topic_id}/{partition}"

    def newest_cut(self) -> Cut | None:
        """Everything before it is filed, as a cut is only made once the one before is complete."""
        keys = self._store.list(self._prefix) if self._topic_has_id else []
        return load(self._store, keys[-1], Cut) if keys else None

    def claim(self, records: Sequence[Record]) -> tuple[Cut, dict[str, list[Record]] | None]:
        """The cut that starts at the first record. If it is the one proposed here, also its files' records."""
        start, value, _ = records[0]
        # The hash tells a topic from its successor on brokers that give topics no id.
        name = layout.token(self._prefix, start, value, length=16)
        files = self.sort(name, records)
        proposal = self._plan(Cut(layout.FORMAT_VERSION, name, start, records[-1][0] + 1, "", {}), files)
        key = f"{self._prefix}/{start:020d}-{name}.json"
        while not self._store.create(key, encode(proposal)):
            if winner := load(self._store, key, Cut):
                return winner, None
        return proposal, files

    def sort(self, cut_name: str, records: Sequence[Record]) -> dict[str, list[Record]]:
        """The records of each file of a cut, by the file's token."""
        kinds: defaultdict[tuple[object, ...], list[Record]] = defaultdict(list)
        for record in records:
            r = record[2]
            kinds[
                r.time[:10],
                r.project,
                r.table,
                r.project_id,
                r.table_id,
                r.outcome,
                r.transform,
                r.transform_id,
                r.code,
                r.errors[0].column if r.errors else "",
                r.origin.file is None,
                r.run == layout.HYDROLIX_RUN,
            ].append(record)
        return {layout.token(cut_name, *kind): members for kind, members in kinds.items()}

    def _plan(self, cut: Cut, files: dict[str, list[Record]]) -> Cut:
        shelves: defaultdict[tuple[object, ...], list[str]] = defaultdict(list)
        for name, records in files.items():
            r = records[0][2]
            shelves[r.time[:10], r.project, r.table, layout.shelf(r)].append(name)
        for names in shelves.values():
            times = {record[2].time for name in names for record in files[name]}
            key = layout.entry_key(files[names[0]][0][2], min(times), max(times), names[0])
            cut.entries[key] = {name: layout.file_key(files[name][0][2], name) for name in names}
            cut.last = max(cut.last, *times)
        return cut

    def write(self, cut: Cut, files: dict[str, list[Record]]) -> None:
        keys = {name: key for listed in cut.entries.values() for name, key in listed.items()}
        written = concurrently(lambda name: self._write_file(keys[name], files.get(name, [])), keys)
        infos = dict(zip(keys, written, strict=True))

        def write_entry(key: str) -> None:
            self._store.create(key, encode_entry([info for name in cut.entries[key] if (info := infos[name])]))

        list(concurrently(write_entry, cut.entries))

    def _write_file(self, key: str, records: list[Record]) -> FileInfo | None:
        """`records` is empty where retention took them while the cut was unfinished."""
        if records:
            rejects = [record[2] for record in records]
            first = rejects[0]
            data = encode_file(first, rejects, [record[1] for record in records])
            if self._store.create(key, data):
                metrics.REJECT_FILES.labels(first.project, first.table).inc()
                _log.info("filed %d %s in %s", len(rejects), first.outcome, self._store.url(key))
                return describe(key, len(data), rejects)
        if (found := self._store.get(key)) is None:
            return None
        return describe(key, len(found), parse(found, RejectFile, self._store.url(key)).records)
