"""Removes every stored record that holds a text.

A record goes whole, since half a row could only be replayed as garbage. Its file is rewritten, and stays even when
empty, so that a late archiver's create-only write of the old content fails. A run that is cut short can be repeated.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from stream_ingest.config import Config
from stream_ingest.model import Reject
from stream_ingest.rejects import layout
from stream_ingest.rejects.files import RejectFile, encode_file, parse
from stream_ingest.rejects.filter import Filter
from stream_ingest.rejects.hydrolix import read_hydrolix_files
from stream_ingest.rejects.index import FileInfo, describe, encode_entry
from stream_ingest.rejects.marks import mark_key
from stream_ingest.rejects.needle import Needle
from stream_ingest.rejects.search import Search
from stream_ingest.rejects.store import Store, concurrently
from stream_ingest.rejects.topic import encode, resolve


@dataclass
class Erasure:
    records: Counter[tuple[str, str]] = field(default_factory=Counter)  # By table and outcome.
    files: int = 0
    hydrolix_files: list[str] = field(default_factory=list)  # These hold the text, and are not ours to change.


def needle_for(config: Config, text: str) -> Needle:
    return Needle(text, max(table.max_decompressed_bytes for table in config.tables))


def erase(store: Store, config: Config, text: str, table: str | None = None, dry_run: bool = False) -> Erasure:
    eraser = _Eraser(store, config.group, needle_for(config, text), dry_run)
    search = Search(config, store)
    tables = [known for known in config.tables if table in (None, known.full_name)]
    folders = {known.folder for known in tables}
    indexed: set[str] = set()
    for names in search.days(Filter(table=table)):
        # Marks last: a reject that outlived its mark would be replayed again.
        for name, files in search.entries(sorted(names, key=lambda name: name.shelf == "replayed")):
            sizes = {file.key: file.size for file in files}
            indexed.update(sizes)
            if name.shelf != layout.HYDROLIX_RUN and (cleaned := list(eraser.clean(sizes))) != files and not dry_run:
                store.put(name.key, encode_entry(cleaned))
    for folder in sorted(folders | set(map(layout.folder_of, indexed))):
        for part in layout.OUTCOME_FOLDERS:
            # Files that an archiver has written and not yet indexed.
            sizes = store.sizes(f"{folder}/{part}")
            list(eraser.clean({key: sizes[key] for key in sizes.keys() - indexed if layout.is_our_name(key)}))
        eraser.clean_oversize(store.sizes(layout.oversize_prefix(folder, config.group)))
    for known in tables:
        for rejects in read_hydrolix_files(store, config.group, known):
            if any(map(eraser.needle.is_in, rejects)):
                eraser.result.hydrolix_files.append(store.url(rejects[0].origin.file or ""))
    if not dry_run:
        store.discard_staged(older_than_seconds=0)
    return eraser.result


class _Eraser:
    def __init__(self, store: Store, group: str, needle: Needle, dry_run: bool) -> None:
        self._store, self._group, self._dry_run = store, group, dry_run
        self.needle = needle
        self.result = Erasure()
        self._erased: set[str] = set()
        self._pointed_to: set[str] = set()

    def _fetch(self, sizes: dict[str, int]) -> Iterable[tuple[str, bytes]]:
        fetched = zip(sizes, concurrently(self._store.get, sizes, sizes.__getitem__), strict=True)
        return ((key, data) for key, data in fetched if data is not None)

    def clean(self, sizes: dict[str, int]) -> Iterator[FileInfo]:
        """Clean these files, and describe what is left of each."""
        for key, data in self._fetch(sizes):
            file = parse(data, RejectFile, self._store.url(key))
            if file.group != self._group:
                continue
            kept = [reject for reject in file.records if not self._condemn(reject)]
            if len(kept) < len(file.records):
                self.result.files += 1
                data = encode_file(file.records[0], kept, list(map(encode, kept)))
                if not self._dry_run:
                    self._store.put(key, data)
            yield describe(key, len(data), kept)

    def _condemn(self, reject: Reject) -> bool:
        if layout.shelf(reject) == layout.HYDROLIX_RUN:
            return False
        self._pointed_to.add(reject.stored_at)
        whole = resolve(reject, self._store)
        is_orphan = reject.outcome == "replayed" and mark_key(reject) in self._erased
        if whole and not is_orphan and not self.needle.is_in(whole):
            return False
        if reject.outcome == "rejected":
            self._erased.add(mark_key(reject))
        self._count(reject)
        return True

    def clean_oversize(self, sizes: dict[str, int]) -> None:
        """Also those that nothing points to, as an aborted transaction leaves."""
        for key, data in self._fetch(sizes):
            if self.needle.is_in(reject := parse(data, Reject, self._store.url(key))):
                self.result.files += 1
                if key not in self._pointed_to:
                    self._count(reject)
                if not self._dry_run:
                    self._store.delete(key)

    def _count(self, reject: Reject) -> None:
        self.result.records[f"{reject.project}.{reject.table}", reject.outcome] += 1
