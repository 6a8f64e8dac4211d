"""What a replay did, or would do."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_ingest.model import Fault, Reject
from stream_ingest.pipeline import Tally

type CauseKey = tuple[str, str]  # A code, and the first bad column.

SAMPLES = 3


def cause_of(failure: Reject | Fault) -> CauseKey:
    return failure.code, failure.errors[0].column if failure.errors else ""


class Prospect(NamedTuple):
    """What came of the rejects that were stored under one cause."""

    code: str
    column: str
    tried: int
    replayed: int


@dataclass
class Report:
    table: str
    tried: Counter[CauseKey] = field(default_factory=Counter)  # These two go by the stored cause.
    replayed: Counter[CauseKey] = field(default_factory=Counter)
    failing: Counter[CauseKey] = field(default_factory=Counter)  # By the present cause.
    examples: dict[CauseKey, Fault] = field(default_factory=dict)
    rows: Tally = field(default_factory=Tally)  # Of the replayed rejects alone, so its rejected rows are new ones.
    refused_before: int = 0  # Replayed rejects that the output had refused.
    samples: list[bytes] = field(default_factory=list)

    def add(self, other: Report) -> None:
        self.tried += other.tried
        self.replayed += other.replayed
        self.failing += other.failing
        self.examples = other.examples | self.examples
        self.rows += other.rows
        self.refused_before += other.refused_before
        self.samples = (self.samples + other.samples)[:SAMPLES]

    def prospects(self) -> list[Prospect]:
        return [Prospect(*cause, count, self.replayed[cause]) for cause, count in self.tried.most_common()]

    def failures(self) -> list[tuple[int, Fault]]:
        """Each present cause's count and first example, the largest first."""
        return [(count, self.examples[cause]) for cause, count in self.failing.most_common()]
