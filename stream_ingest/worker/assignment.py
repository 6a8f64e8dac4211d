"""The partitions that the group has given this worker, and where the consumer stands in each.

A partition is paused from its assignment until it has a lane, and again once that lane is dropped or closed.
"""

import logging
from collections.abc import Callable, Iterable

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from stream_ingest import clients, metrics
from stream_ingest.errors import Outage
from stream_ingest.outputs import Position
from stream_ingest.worker.course import Services
from stream_ingest.worker.history import History
from stream_ingest.worker.lane import Lane
from stream_ingest.worker.route import Route
from stream_ingest.worker.span import QUERY_SECONDS, Place, Span

_log = logging.getLogger(__name__)


def partitions(places: Iterable[Place]) -> list[TopicPartition]:
    return [TopicPartition(*place) for place in places]


def committed_positions(consumer: Consumer, places: Iterable[Place]) -> list[Position]:
    """Waits for any transaction that is committing these offsets."""
    asked = partitions(places)
    try:
        found = consumer.committed(asked, QUERY_SECONDS) if asked else []
    except KafkaException as error:
        if error.args[0].code() != KafkaError._TIMED_OUT:
            raise
        advice = "if this lasts while the brokers are up, run kafka-transactions.sh find-hanging"
        raise Outage(
            "broker", f"no answer about the group's offsets, which an open transaction can hold; {advice}"
        ) from error
    if refusal := next((partition.error for partition in found if partition.error), None):
        raise KafkaException(refusal)
    return [Position(p.topic, p.partition, p.offset, p.metadata or "") for p in found]


class Assignment:
    def __init__(
        self,
        services: Services,
        history: History,
        consumer: Consumer,
        span: Span,
        route_of: Callable[[str], Route | None],
    ) -> None:
        self._services, self._history, self._consumer, self._span = services, history, consumer, span
        self._route_of = route_of
        properties = clients.consumer_properties(services.config)
        self._eager = "cooperative" not in properties.get("partition.assignment.strategy", "cooperative")
        self._first_offsets: dict[Place, int] = {}
        self.owned: dict[Place, Route] = {}
        self.lanes: dict[Place, Lane] = {}
        self.resumed: set[str] = set()
        self.ends: dict[Place, int] | None = None
        self.has_joined = False

    def gain(self, assigned: list[TopicPartition]) -> None:
        # Any explicit offset keeps the client from looking one up. The lane seeks to the real one.
        held = [TopicPartition(partition.topic, partition.partition, 0) for partition in assigned]
        (self._consumer.assign if self._eager else self._consumer.incremental_assign)(held)
        self._consumer.pause(held)
        self.has_joined = True
        for partition in assigned:
            if route := self._route_of(partition.topic):
                self.owned[partition.topic, partition.partition] = route
        if assigned:
            _log.info("assigned %s", ", ".join(f"{p.topic}/{p.partition}" for p in assigned))

    def lose(self, revoked: list[TopicPartition]) -> None:
        for partition in revoked:
            place = partition.topic, partition.partition
            for kept in (self.owned, self.lanes, self._first_offsets):
                kept.pop(place, None)
            metrics.CONSUMER_LAG.labels(*place).set(0)
        if revoked:
            _log.info("gave up %s", ", ".join(f"{p.topic}/{p.partition}" for p in revoked))

    def drop(self, places: Iterable[Place]) -> None:
        """Forget these lanes. They start again from their committed positions."""
        self.hold([place for place in list(places) if self.lanes.pop(place, None)])

    def hold(self, places: list[Place]) -> None:
        if places:
            self._consumer.pause(partitions(places))

    def without_lane(self) -> list[Place]:
        if len(self.lanes) == len(self.owned):
            return []
        return [place for place, route in self.owned.items() if place not in self.lanes and route.backoff.is_over]

    def open_lane(self, committed: Position) -> Lane:
        place = committed.topic, committed.partition
        route = self.owned[place]
        position = route.output.recover(committed)
        if position.offset < 0:
            if place not in self._first_offsets:  # Kept, because "latest" must not move on after an abort.
                self._first_offsets |= self._span.starts(self._services.config, self._consumer, [place])
            position = position._replace(offset=self._first_offsets[place])
        lane = Lane(self._services, self._history, route, position, self.resumed)
        lane.must_commit |= position != committed
        if self.ends is not None:
            lane.end = self.ends.get(place, 0)
        if lane.is_open:
            self._consumer.resume(partitions([place]))
            self._consumer.seek(TopicPartition(*place, lane.reading))
        self.lanes[place] = lane
        lane.announce_pause()
        return lane

    def check_continuity(self, lane: Lane, offset: int) -> None:
        """The consumer has reached `offset`. Where the broker lacked the one we asked for, it went to the earliest."""
        if offset == lane.reading or not lane.is_open:
            return
        partition = TopicPartition(lane.topic, lane.partition)
        if offset > lane.reading:  # Usually just a transaction's marker, or compaction.
            low, _ = self._consumer.get_watermark_offsets(partition, cached=True)
            if (lost := min(low, offset) - lane.next) > 0:
                metrics.LOST_OFFSETS.labels(lane.topic).inc(lost)
                first, last = lane.next, lane.next + lost - 1
                _log.error("input lost: retention removed offsets %d to %d of %s unread", first, last, lane.name)
        else:
            _log.error("%s went back from offset %d to %d: it was recreated or cut", lane.name, lane.reading, offset)
            lane.start_over(offset)
