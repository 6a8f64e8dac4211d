"""Which rejects a command or a page is about."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from stream_ingest.model import Reject
from stream_ingest.moments import format_time
from stream_ingest.rejects.index import Tally
from stream_ingest.rejects.layout import EntryName


@dataclass(frozen=True, kw_only=True)
class Filter:
    """An empty field lets everything through. A reject that has been replayed has the outcome `replayed`."""

    table: str | None = None  # project.table
    since: datetime | None = None  # Included.
    until: datetime | None = None  # Not included.
    codes: tuple[str, ...] = ()
    stages: tuple[str, ...] = ()
    column: str | None = None  # Any of the bad columns.
    outcomes: tuple[str, ...] = ("rejected", "nulled")
    run: str | None = None

    @cached_property
    def start(self) -> str:
        """`since` as text that compares with records' times."""
        return format_time(self.since) if self.since else ""

    @cached_property
    def end(self) -> str:
        return format_time(self.until) if self.until else "~"

    def has_outcome(self, outcome: str) -> bool:
        return not self.outcomes or outcome in self.outcomes

    def has_day(self, day: str) -> bool:
        return self.start[:10] <= day <= self.end[:10]

    def overlaps(self, span: EntryName | Tally) -> bool:
        return span.last >= self.start and span.first < self.end

    def contains(self, span: Tally) -> bool:
        return span.first >= self.start and span.last < self.end

    def touches(self, tally: Tally) -> bool:
        """Whether some of its records may match, outcome and table aside."""
        return (
            self.overlaps(tally)
            and self._has_kind(tally.code, tally.stage, tally.run)
            and (not self.column or self.column in tally.columns)
        )

    def matches(self, reject: Reject) -> bool:
        return self.has_outcome(reject.outcome) and self.matches_any_outcome(reject)

    def matches_any_outcome(self, reject: Reject) -> bool:
        return (
            self.start <= reject.time < self.end
            and (not self.table or self.table == f"{reject.project}.{reject.table}")
            and self._has_kind(reject.code, reject.stage, reject.run)
            and (not self.column or any(error.column == self.column for error in reject.errors))
        )

    def _has_kind(self, code: str, stage: str, run: str) -> bool:
        return (
            (not self.codes or code in self.codes)
            and (not self.stages or stage in self.stages)
            and (not self.run or run == self.run)
        )
