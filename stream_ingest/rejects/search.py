"""Finding stored rejects. Days, then index keys, then tallies narrow a search before any file is fetched."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from stream_ingest.config import Config
from stream_ingest.errors import SetupError
from stream_ingest.model import Reject
from stream_ingest.moments import parse_time
from stream_ingest.rejects import index, layout
from stream_ingest.rejects.files import RejectFile, parse
from stream_ingest.rejects.filter import Filter
from stream_ingest.rejects.hydrolix import read_hydrolix_files
from stream_ingest.rejects.index import FileInfo, Tally
from stream_ingest.rejects.layout import EntryName
from stream_ingest.rejects.marks import Marks, mark_key, wholly_replayed
from stream_ingest.rejects.ordering import in_time_order
from stream_ingest.rejects.store import BYTES_AHEAD, Store, concurrently
from stream_ingest.rejects.summary import Summary, add_up
from stream_ingest.rejects.topic import encode, resolve

_stored_at = attrgetter("stored_at")
_CURSOR = re.compile(r"([\dT:.-]{23}Z)_(\d{1,9})")


class Page(NamedTuple):
    rejects: list[Reject]
    next: str | None  # The cursor of the page after, if there is one.


class Search:
    """One group's stored rejects. It keeps nothing between calls, and may be shared among threads."""

    def __init__(self, config: Config, store: Store | None = None) -> None:
        self.config = config
        self.store = store or Store(config.rejects)

    def check_table(self, table: str) -> None:
        """Refuse a name that is neither in the config nor, like a removed table's, in the store."""
        try:
            self.config.table(table)
        except SetupError:
            if not any(self.days(Filter(table=table))):
                raise

    def days(self, wanted: Filter, oldest_first: bool = True) -> Iterator[list[EntryName]]:
        """For each day in the filter's span, the index entries of its table."""
        group = self.config.group
        days = sorted(filter(wanted.has_day, index.list_days(self.store, group)), reverse=not oldest_first)
        for names in concurrently(lambda day: index.list_entries(self.store, group, day), days, _two_at_once):
            yield [name for name in names if not wanted.table or name.table == wanted.table]

    def entries(self, names: Iterable[EntryName]) -> Iterator[tuple[EntryName, list[FileInfo]]]:
        return concurrently(lambda name: (name, index.read_entry(self.store, name.key)), names)

    def summary(self, wanted: Filter, step_minutes: int = 60) -> Summary:
        """Exact counts by cause. Timelines go in steps of up to a day, counted from midnight UTC."""
        return add_up((self._tallies(names, wanted) for names in self.days(wanted)), step_minutes)

    def _tallies(self, names: list[EntryName], wanted: Filter) -> Iterator[tuple[str, str, Tally, int]]:
        effects = {shelf: [(shelf, 1)] for shelf in ("rejected", "nulled", "replayed") if wanted.has_outcome(shelf)}
        if wanted.has_outcome("rejected"):
            effects.setdefault("replayed", []).append(("rejected", -1))

        def counted(name: EntryName, tallies: list[Tally]) -> Iterator[tuple[str, str, Tally, int]]:
            return ((name.table, outcome, tally, sign) for tally in tallies for outcome, sign in effects[name.shelf])

        cut_by_time = []
        for name, files in self.entries(name for name in names if name.shelf in effects and wanted.overlaps(name)):
            for file in files:
                tallies = list(filter(wanted.touches, file.tallies))
                if all(map(wanted.contains, tallies)):
                    yield from counted(name, tallies)
                else:
                    cut_by_time.append((name, file))
        for name, records in self._read(cut_by_time, wanted):
            yield from counted(name, index.tally(records))

    def records(self, wanted: Filter, oldest_first: bool = False, marked: Collection[str] = ()) -> Iterator[Reject]:
        """Whole records in time order, streamed. `marked` adds marks that are not filed yet."""
        return self._records(wanted, oldest_first, marked)

    def page(self, wanted: Filter, size: int = 50, cursor: str | None = None, oldest_first: bool = False) -> Page:
        """A cursor keeps its place while new rejects arrive."""
        time, skip = "", 0
        if cursor:
            if not (match := _CURSOR.fullmatch(cursor)):
                raise SetupError("that is not a page cursor")
            time, skip = match[1], int(match[2])
            if oldest_first and time > wanted.start:
                wanted = replace(wanted, since=parse_time(time))
            elif not oldest_first and time < wanted.end:
                wanted = replace(wanted, until=parse_time(time) + timedelta(milliseconds=1))
        rejects = list(islice(self.records(wanted, oldest_first), skip, skip + size + 1))
        if len(rejects) <= size:
            return Page(rejects, None)
        following = rejects.pop().time
        seen = sum(reject.time == following for reject in rejects) + (skip if following == time else 0)
        return Page(rejects, f"{following}_{seen}")

    def find(self, id: str, time: str | None = None, table: str | None = None) -> Reject | None:
        """The reject of any outcome. Without its `time`, files are searched from the newest back."""
        wanted = Filter(table=table, outcomes=())
        if time:
            wanted = replace(wanted, since=parse_time(time), until=parse_time(time) + timedelta(milliseconds=1))
        return next(self._records(wanted, False, (), id), None)

    def hydrolix_records(self, wanted: Filter, marked: Collection[str] = ()) -> Iterator[Reject]:
        """Rejects in files that Hydrolix wrote to the tables' folders, oldest first, less those replayed."""
        for table in self.config.tables:
            if wanted.table and wanted.table != table.full_name:
                continue
            day, marks = "", Marks(self.store, [])
            for rejects in read_hydrolix_files(self.store, self.config.group, table):
                time = rejects[0].time
                if not wanted.matches(rejects[0]):
                    continue
                if day != time[:10]:
                    day = time[:10]
                    names = index.list_entries(self.store, self.config.group, day)
                    marks = Marks(self.store, [name for name in names if name.shelf == layout.HYDROLIX_RUN])
                filed = marks.between(time, time)
                yield from (r for r in rejects if (key := mark_key(r)) not in filed and key not in marked)

    def _records(self, wanted: Filter, oldest_first: bool, marked: Collection[str], id: str = "") -> Iterator[Reject]:
        shelves = {shelf for shelf in ("rejected", "nulled") if wanted.has_outcome(shelf)}
        for names in self.days(wanted, oldest_first):
            mark_names = [name for name in names if name.shelf == "replayed" and wanted.overlaps(name)]
            if wanted.has_outcome("replayed") and (mark_names or marked):
                shelves.add("rejected")
            chosen = [name for name in names if name.shelf in shelves and wanted.overlaps(name)]
            chosen.sort(key=lambda name: name.first if oldest_first else name.last, reverse=not oldest_first)
            files = self._files(chosen, names, [] if wanted.has_outcome("replayed") else mark_names, wanted)
            read = self._read(files, wanted, id)
            marks = Marks(self.store, mark_names)
            for rejects in in_time_order(((n.first if oldest_first else n.last, r) for n, r in read), oldest_first):
                filed = marks.between(*sorted((rejects[0].time, rejects[-1].time))) if mark_names else ()
                if not (filed or marked or wanted.has_outcome("replayed") or any(map(_stored_at, rejects))):
                    yield from rejects
                    continue
                for reject in rejects:
                    outcome = reject.outcome
                    if (filed or marked) and outcome == "rejected":
                        key = mark_key(reject)
                        outcome = "replayed" if key in filed or key in marked else outcome
                    if wanted.has_outcome(outcome) and (whole := resolve(reject, self.store)):
                        whole.outcome = outcome
                        yield whole

    def _files(
        self, chosen: list[EntryName], day: list[EntryName], marks: list[EntryName], wanted: Filter
    ) -> Iterator[tuple[EntryName, FileInfo]]:
        """The files of the chosen entries that may hold a match which these marks do not cover."""
        first = min((name.first[:16] for name in marks), default="~")
        last = max((name.last[:16] for name in marks), default="")
        near = {n for n in day if n.shelf in ("rejected", "replayed") and n.last[:16] >= first and n.first[:16] <= last}
        apart = self.entries(name for name in chosen if name not in near)
        known: dict[EntryName, list[FileInfo]] = {}
        settled: set[str] = set()
        for name in chosen:
            if name in near and not known:
                known = dict(self.entries(near))
                settled = wholly_replayed(known.items())
            for file in known[name] if name in near else next(apart)[1]:
                if file.key not in settled and any(map(wanted.touches, file.tallies)):
                    yield name, file

    def _read(
        self, files: Iterable[tuple[EntryName, FileInfo]], wanted: Filter, id: str = ""
    ) -> Iterator[tuple[EntryName, list[Reject]]]:
        """Each file's matching records, outcome aside. Files wait as bytes, which take the least room."""
        needle = encode(id) if id else b""
        fetched = concurrently(lambda pair: (*pair, self.store.get(pair[1].key)), files, lambda pair: pair[1].size)
        for name, file, data in fetched:
            if data is None or needle not in data:
                continue
            records = parse(data, RejectFile, self.store.url(file.key)).records
            if not all(wanted.touches(tally) and wanted.contains(tally) for tally in file.tallies):
                records = list(filter(wanted.matches_any_outcome, records))
            yield name, [reject for reject in records if reject.id == id] if id else records


def _two_at_once(_: object) -> int:
    return BYTES_AHEAD // 2
