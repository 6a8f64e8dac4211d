"""Counts that wait for their commit before they reach the metrics."""

import time
from collections import Counter

from stream_ingest import metrics
from stream_ingest.config import Table
from stream_ingest.model import Row
from stream_ingest.pipeline import Batch, Tally
from stream_ingest.transform import times
from stream_ingest.transform.transform import Transform


class Usage:
    def __init__(self) -> None:
        self.tally = Tally()
        self.messages = 0
        self.bytes = 0
        self._rejects: Counter[tuple[str, str]] = Counter()
        self._nulled: Counter[str] = Counter()
        self._last: tuple[Transform, Row] | None = None

    def count(self, batch: Batch) -> None:
        self.tally.count(batch)
        if batch.faults:
            self._rejects.update([(fault.stage, fault.code) for fault in batch.faults.values() if fault])
        if batch.warnings:
            self._nulled.update([error.column for fault in batch.warnings.values() for error in fault.errors])
        self._last = batch.last_published() or self._last

    def publish(self, table: Table) -> None:
        labels = table.project, table.name
        metrics.MESSAGES.labels(*labels).inc(self.messages)
        metrics.BYTES.labels(*labels).inc(self.bytes)
        for outcome in ("published", "rejected", "skipped"):
            metrics.ROWS.labels(*labels, outcome).inc(getattr(self.tally, outcome))
        for (stage, code), count in self._rejects.items():
            metrics.REJECTS.labels(*labels, stage, code).inc(count)
        for column, count in self._nulled.items():
            metrics.NULLED_COLUMNS.labels(*labels, column).inc(count)
        if self._last and (moment := Transform.primary_of(*self._last)):
            metrics.EVENT_AGE.labels(*labels).observe(max(0.0, time.time() - times.to_nanoseconds(moment) / 1e9))
