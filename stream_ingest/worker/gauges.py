"""Keeps the gauges of lag and pauses true."""

import contextlib
import time
from collections import Counter

from confluent_kafka import Consumer, KafkaException, TopicPartition

from stream_ingest import metrics
from stream_ingest.config import Table
from stream_ingest.worker.assignment import Assignment, partitions
from stream_ingest.worker.span import Place

_ASK_EVERY_SECONDS = 5


class Gauges:
    def __init__(self, consumer: Consumer, assignment: Assignment, tables: list[Table]) -> None:
        self._consumer, self._assignment, self._tables = consumer, assignment, tables
        self._committed: dict[Place, int] = {}
        self._highs: dict[Place, int] = {}
        self._ask_at = 0.0

    def update(self) -> None:
        lanes, owned = self._assignment.lanes, self._assignment.owned
        self._committed = {place: offset for place, offset in self._committed.items() if place in owned}
        self._committed |= {place: lane.committed for place, lane in lanes.items()}
        self._ask_for_ends([place for place in owned if place not in lanes or not lanes[place].is_open])
        for place, committed in self._committed.items():
            _, high = self._consumer.get_watermark_offsets(TopicPartition(*place), cached=True)
            metrics.CONSUMER_LAG.labels(*place).set(max(0, max(high, self._highs.get(place, 0)) - committed))
        paused = Counter(lane.route.table.full_name for lane in lanes.values() if lane.pause)
        for table in self._tables:
            metrics.PAUSED.labels(table.project, table.name).set(paused[table.full_name])

    def _ask_for_ends(self, waiting: list[Place]) -> None:
        """The client learns a partition's end only by fetching, which it does not do for one that waits."""
        if not waiting:
            self._highs.clear()
        elif time.monotonic() >= self._ask_at:
            self._ask_at = time.monotonic() + _ASK_EVERY_SECONDS
            latest = [TopicPartition(partition.topic, partition.partition, -1) for partition in partitions(waiting)]
            with contextlib.suppress(KafkaException):
                self._highs = {(p.topic, p.partition): p.offset for p in self._consumer.offsets_for_times(latest, 1)}
