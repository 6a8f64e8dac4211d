"""Deleting old rejects. Only what the group's index lists is deleted, so never a file of Hydrolix or another group.

Files go whole and are never rewritten. Rejects and their marks go together, the marks last.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from stream_ingest.config import Config
from stream_ingest.moments import format_time
from stream_ingest.rejects import layout
from stream_ingest.rejects.cuts import Cut
from stream_ingest.rejects.files import load
from stream_ingest.rejects.filter import Filter
from stream_ingest.rejects.layout import EntryName
from stream_ingest.rejects.search import Search
from stream_ingest.rejects.store import Store, concurrently
from stream_ingest.rejects.topic import encode

# A cut is what stops a stalled archiver from filing its range again, so it outlives any likely stall.
_CUTS_KEPT = timedelta(days=7)
# An oversize record that no file points to may only be waiting for the archiver.
_UNCLAIMED_KEPT = timedelta(days=1)


@dataclass
class PrunePlan:
    store: Store
    files: int = 0
    size: int = 0
    records: Counter[tuple[str, str]] = field(default_factory=Counter)  # By table and outcome.
    steps: list[list[str]] = field(default_factory=list)  # Keys. Each step is complete before the next begins.
    shortened_cuts: dict[str, Cut] = field(default_factory=dict)

    def carry_out(self) -> None:
        for key, cut in self.shortened_cuts.items():
            self.store.put(key, encode(cut))
        for keys in self.steps:
            list(concurrently(self.store.delete, keys))
        self.store.discard_staged(older_than_seconds=3600)


def plan_prune(store: Store, config: Config, before: datetime | None, table: str | None = None) -> PrunePlan:
    """What to delete of the records older than `before`, or of all records."""
    search, wanted, plan = Search(config, store), Filter(table=table, until=before), PrunePlan(store)
    folders = {known.folder for known in config.tables if table in (None, known.full_name)}
    # An index entry goes after its files, so that a prune that was cut short finds them again.
    reject_files, reject_entries, mark_files, mark_entries = plan.steps = [[], [], [], []]
    for names in search.days(wanted):
        by_table = defaultdict(list)
        for name in names:
            by_table[name.table].append(name)
        for name, files in search.entries(name for own in by_table.values() for name in _expired(own, wanted.end)):
            keys, entries = (mark_files, mark_entries) if name.shelf == "replayed" else (reject_files, reject_entries)
            entries.append(name.key)
            for file in files:
                keys += (file.key, *file.oversize)
                folders.add(layout.folder_of(file.key))
                plan.files += 1
                plan.size += file.size
                plan.records[name.table, name.shelf] += sum(tally.count for tally in file.tallies)
    now = datetime.now(UTC)
    last_day = layout.digits(min(wanted.end, format_time(now - _UNCLAIMED_KEPT)))[:8]
    for folder in folders:
        oversize = store.list(layout.oversize_prefix(folder, config.group))
        reject_files += (key for key in oversize if key.rpartition("/")[2] < last_day)
    partitions = defaultdict(list)
    for key in store.list(layout.cuts_prefix(config.group)):
        partitions[key.rpartition("/")[0]].append(key)
    doomed = {*reject_entries, *mark_entries}
    for *earlier, newest in partitions.values():
        # The newest cut stays, to say where filing had come to should the offsets be lost. It would then be
        # finished again, so it must no longer list what is deleted here.
        if (cut := load(store, newest, Cut)) and doomed & cut.entries.keys():
            cut.entries = {key: files for key, files in cut.entries.items() if key not in doomed}
            plan.shortened_cuts[newest] = cut
        if table is None:
            plan.steps.append(_old_cuts(store, earlier, min(wanted.end, format_time(now - _CUTS_KEPT))))
    return plan


def _expired(names: list[EntryName], cutoff: str) -> list[EntryName]:
    """Of one table's day. A mark file that stays keeps the rejects it may be about, and the other way round."""
    limits = {"rejected": cutoff, "replayed": cutoff, "nulled": cutoff, layout.HYDROLIX_RUN: ""}
    while True:
        before = dict(limits)
        for shelf, other in (("rejected", "replayed"), ("replayed", "rejected")):
            kept = [name.first for name in names if name.shelf == shelf and name.last >= limits[shelf]]
            limits[other] = min([limits[other], *kept])
        if limits == before:
            return [name for name in names if name.last < limits.get(name.shelf, "")]


def _old_cuts(store: Store, keys: list[str], cutoff: str) -> list[str]:
    cuts = concurrently(lambda key: load(store, key, Cut), keys)
    return keys[: sum(1 for _ in takewhile(lambda cut: not cut or cut.last < cutoff, cuts))]
