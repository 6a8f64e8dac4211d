"""The numbers behind the overview's charts. Templates draw them as SVG."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from stream_ingest.pipeline import Tally
from stream_ingest.rejects.summary import Cause

_TOPS = (2, 4, 6, 10, 12, 16, 20, 30, 40, 50, 60, 80, 100)


class Span(NamedTuple):
    label: str
    minutes: int
    step: int  # Minutes per bar.
    tick: int  # Minutes per label.

    def starts(self, now: datetime) -> list[datetime]:
        """When each bar begins. The last one holds `now`."""
        last = int(now.timestamp()) // 60 // self.step * self.step
        return [datetime.fromtimestamp(at * 60, UTC) for at in range(last - self.minutes, last + 1, self.step)]


SPANS = {
    "15m": Span("15 minutes", 15, 1, 5),
    "1h": Span("hour", 60, 1, 15),
    "24h": Span("24 hours", 1440, 30, 240),
    "7d": Span("7 days", 7 * 1440, 180, 1440),
    "30d": Span("30 days", 30 * 1440, 720, 7 * 1440),
}


class Bar(NamedTuple):
    since: str
    until: str
    label: str  # Empty between the axis's ticks.
    rejected: int
    nulled: int
    replayed: int

    @property
    def total(self) -> int:
        return self.rejected + self.nulled + self.replayed


class Timeline(NamedTuple):
    bars: list[Bar]
    top: int  # An even, round number that no bar passes.


def timeline(causes: list[Cause], span: Span, starts: list[datetime]) -> Timeline:
    counts: dict[str, Counter[str]] = {outcome: Counter() for outcome in ("rejected", "nulled", "replayed")}
    for cause in causes:
        counts[cause.outcome].update(cause.timeline)
    clock = "%H:%M" if span.minutes <= 1440 else "%b %d"
    bars = []
    for start in starts:
        since, until = (f"{at:%Y-%m-%dT%H:%M}" for at in (start, start + timedelta(minutes=span.step)))
        label = f"{start:{clock}}" if start.timestamp() % (span.tick * 60) == 0 else ""
        bars.append(Bar(since, until, label, *(counted[since] for counted in counts.values())))
    tallest = max(2, *(bar.total for bar in bars))
    unit = 10 ** max(0, len(str(tallest)) - 2)
    return Timeline(bars, next(top for times in _TOPS if (top := unit * times) >= tallest))


class Step(NamedTuple):
    name: str
    rows: int
    lost: int  # Rejected on the way to this step.
    stage: str = ""


def funnel(tally: Tally) -> list[Step]:
    """Skipped rows are no loss, and leave at the last step."""
    steps = [Step("Processed", tally.processed, 0)]
    for name, stage in (("Decompressed", "decompress"), ("Parsed", "parse"), ("Transformed", "transform")):
        lost = getattr(tally, stage)
        steps.append(Step(name, steps[-1].rows - lost, lost, stage))
    return [*steps, Step("Loaded", tally.published, tally.load, "load")]
