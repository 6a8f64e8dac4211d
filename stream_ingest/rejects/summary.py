"""Rejects counted by cause and over time. Replay marks carry their rejects' causes and times, and so subtract."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from stream_ingest.rejects.index import COMMONEST, Sample, Tally

type _CauseKey = tuple[str, str, str, str, str]
_SAMPLES_KEPT = 100


class Cause(msgspec.Struct, kw_only=True):
    table: str
    outcome: str
    stage: str
    code: str
    column: str  # The first bad column, or empty where the row as a whole is at fault.
    count: int = 0
    first_seen: str = "~"
    last_seen: str = ""
    reason: str = ""  # With `message` and `hint`, that of the commonest value.
    message: str = ""
    hint: str = ""
    values: list[Sample] = []  # Counted from each file's commonest, so rare values are undercounted.
    other_columns: dict[str, int] = {}  # Columns that were bad in the same rows.
    timeline: dict[str, int] = {}  # By the start of each step, such as 2027-01-31T09:00. Empty steps are left out.


class Summary(msgspec.Struct):
    causes: list[Cause]  # The largest first.

    @property
    def total(self) -> int:
        return sum(cause.count for cause in self.causes)

    def timeline(self, table: str | None = None) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for cause in self.causes:
            if table in (None, cause.table):
                counts.update(cause.timeline)
        return dict(sorted(counts.items()))


class _Sum:
    """One cause, while it is being added up."""

    def __init__(self, key: _CauseKey) -> None:
        self.cause = Cause(table=key[0], outcome=key[1], stage=key[2], code=key[3], column=key[4])
        self.columns: Counter[str] = Counter()
        self.values: Counter[str] = Counter()
        self.samples: dict[str, Sample] = {}
        self.minutes: Counter[str] = Counter()  # These two cover only the day in hand.
        self.edges: list[str] = []

    def add(self, tally: Tally, sign: int) -> None:
        if sign > 0:
            self.minutes.update(tally.minutes)
            self.edges += (tally.first, tally.last)
        else:
            self.minutes.subtract(tally.minutes)
        for column in set(tally.columns) - {self.cause.column}:
            self.columns[column] += sign * tally.count
        for sample in tally.samples:
            value = sample.reason if sample.value is None else sample.value
            self.values[value] += sign * sample.count
            if sign > 0 or value not in self.samples:  # A mark has no hint.
                self.samples[value] = sample

    def close_day(self, step_minutes: int) -> None:
        cause, minutes = self.cause, +self.minutes
        for minute, count in minutes.items():
            of_day = (int(minute[11:13]) * 60 + int(minute[14:])) // step_minutes * step_minutes
            step = f"{minute[:11]}{of_day // 60:02d}:{of_day % 60:02d}"
            cause.timeline[step] = cause.timeline.get(step, 0) + count
        if minutes:
            cause.count += minutes.total()
            # Where replay has taken a file's first or last records, the index knows the others to the minute.
            first, last = min(minutes), max(minutes)
            first = min((edge for edge in self.edges if edge.startswith(first)), default=f"{first}:00.000Z")
            last = max((edge for edge in self.edges if edge.startswith(last)), default=f"{last}:59.999Z")
            cause.first_seen, cause.last_seen = min(cause.first_seen, first), max(cause.last_seen, last)
        self.minutes, self.edges = Counter(), []
        self.values = Counter(dict(self.values.most_common(_SAMPLES_KEPT)))
        self.samples = {value: self.samples[value] for value in self.values}

    def result(self) -> Cause:
        cause, ranked = self.cause, self.values.most_common(COMMONEST)
        if ranked:
            commonest = self.samples[ranked[0][0]]
            cause.reason, cause.message, cause.hint = commonest.reason, commonest.message, commonest.hint
        cause.values = [
            msgspec.structs.replace(self.samples[value], count=min(count, cause.count))
            for value, count in ranked
            if count > 0 and self.samples[value].value is not None
        ]
        cause.other_columns = dict((+self.columns).most_common())
        cause.timeline = dict(sorted(cause.timeline.items()))
        return cause


def add_up(days: Iterable[Iterable[tuple[str, str, Tally, int]]], step_minutes: int) -> Summary:
    """Each day gives (table, outcome, tally, 1 or -1)."""
    sums: dict[_CauseKey, _Sum] = {}
    for day in days:
        for table, outcome, tally, sign in day:
            key = (table, outcome, tally.stage, tally.code, tally.columns[0] if tally.columns else "")
            if key not in sums:
                sums[key] = _Sum(key)
            sums[key].add(tally, sign)
        for total in sums.values():
            total.close_day(step_minutes)
    causes = [total.result() for _, total in sorted(sums.items()) if total.cause.count]
    return Summary(sorted(causes, key=lambda cause: -cause.count))
