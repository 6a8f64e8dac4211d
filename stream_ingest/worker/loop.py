"""The worker's loop: consume, transform, send, and every so often commit it all at once.

There is one answer to every failure: abort, forget the lanes, and start again from what is committed.
"""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from stream_ingest import clients, metrics
from stream_ingest.backoff import Backoff
from stream_ingest.errors import Outage
from stream_ingest.model import Messages
from stream_ingest.outputs import Position
from stream_ingest.worker import failures
from stream_ingest.worker.assignment import Assignment, committed_positions, partitions
from stream_ingest.worker.course import Services
from stream_ingest.worker.history import History
from stream_ingest.worker.intake import Appetite, sort_out
from stream_ingest.worker.route import Route
from stream_ingest.worker.span import Place, Span
from stream_ingest.worker.usage import Usage

_log = logging.getLogger(__name__)


class Loop:
    def __init__(self, services: Services, history: History, routes: list[Route], span: Span) -> None:
        config = services.config
        self._sender, self._routes = services.sender, routes
        self._topics = sorted({topic for route in routes for topic in route.table.topics})
        self._only_topic = self._topics[0] if len(self._topics) == 1 and not self._topics[0].startswith("^") else None
        self._interval = config.commit_ms / 1000
        self._commit_at = 0.0
        self._appetite = Appetite(span.max_rows_per_second)
        self._backoff = Backoff()
        self._member: Any = None
        self._in_doubt: dict[Place, tuple[Position, Usage]] = {}
        self._callback_failure: Exception | None = None
        self.broker_is_down = False
        self.consumer: Consumer = clients.new_consumer(
            config,
            config.group,
            services.stamp.run,
            enable_partition_eof=True,  # So that the position passes transaction markers, and lag reaches 0.
            error_cb=self._on_client_error,
        )
        self.assignment = Assignment(services, history, self.consumer, span, self._route_of)

    def subscribe(self) -> None:
        self.consumer.subscribe(
            self._topics,
            on_assign=self._callback(self.assignment.gain),
            on_revoke=self._callback(self._on_revoke),
            on_lost=self._callback(self._on_lost),
        )

    def turn(self) -> int:
        """Handle one poll's messages. Returns the number of rows in them."""
        rows = 0
        with self.recovering():
            self._prepare()
        with self.recovering():
            wait = self._commit_at - time.monotonic()
            polled = self.consumer.consume(self._appetite.messages, max(wait, 0.001))
            if failure := self._callback_failure:
                self._callback_failure = None
                raise failure
            rows = self._handle(polled) if polled else 0
            if time.monotonic() >= self._commit_at:
                self._commit_at = time.monotonic() + self._interval
                self.commit()
        return rows

    def _prepare(self) -> None:
        if not self._backoff.is_over:
            return
        if not self._sender.is_connected:
            self._sender.connect()
        if not (places := self.assignment.without_lane()):
            return
        self._note_membership()
        for position in committed_positions(self.consumer, places):
            place = position.topic, position.partition
            with self._waiting_on_outage(self.assignment.owned[place]):
                lane = self.assignment.open_lane(position)
            attempt, usage = self._in_doubt.pop(place, (None, None))
            if usage and attempt == (*place, lane.next, lane.metadata):
                usage.publish(lane.route.table)

    def _note_membership(self) -> None:
        """Taken when work starts. Were it taken at the commit, a worker that had been replaced could pass as new."""
        if self._member is None:
            self._member = self.consumer.consumer_group_metadata()

    def _handle(self, polled: list[Message]) -> int:
        started, rows, count, size = time.perf_counter(), 0, 0, 0
        self._note_membership()
        for item in sort_out(polled, self._only_topic):
            if not isinstance(item, Messages):
                self._on_event(item)
            elif lane := self.assignment.lanes.get((item.topic, item.partition)):
                self.assignment.check_continuity(lane, item.offsets[0])
                size_before = lane.usage.bytes
                with self._waiting_on_outage(lane.route):
                    rows += lane.take(item)
                count, size = count + len(item.values), size + lane.usage.bytes - size_before
                if not lane.is_open:
                    self.assignment.hold([(item.topic, item.partition)])
        if count:
            self.broker_is_down = False
            self._appetite.adjust(count, rows, size)
            metrics.BATCH_SECONDS.observe(time.perf_counter() - started)
        return rows

    def _on_event(self, event: Any) -> None:
        error, lane = event.error(), self.assignment.lanes.get((event.topic(), event.partition()))
        if error.code() == KafkaError._PARTITION_EOF:
            if lane:
                self.assignment.check_continuity(lane, event.offset())
                lane.skip_to(event.offset())
        else:
            failures.raise_if_final(error, consuming=True)
            _log.warning("consumer: %s", error.str())

    def commit(self) -> None:
        lanes = [lane for lane in self.assignment.lanes.values() if lane.is_dirty]
        if lanes:
            started = time.perf_counter()
            self._note_membership()
            positions = {lane: lane.position() for lane in lanes}
            self._in_doubt |= {(lane.topic, lane.partition): (positions[lane], lane.usage) for lane in lanes}
            for route in dict.fromkeys(lane.route for lane in lanes):
                with self._waiting_on_outage(route):
                    route.output.commit([position for lane, position in positions.items() if lane.route is route])
            self._sender.commit(list(positions.values()), self.consumer, self._member)
            for lane in lanes:
                del self._in_doubt[lane.topic, lane.partition]
                if lane.usage.messages:
                    lane.route.backoff.succeed()
                lane.settle()
                lane.route.output.settle()
            self._backoff.succeed()
            metrics.COMMIT_SECONDS.observe(time.perf_counter() - started)
        self._member = None

    def abort(self) -> KafkaError | None:
        had_work = any(lane.is_dirty for lane in self.assignment.lanes.values())
        for route in self._routes:
            route.output.abort()
        failure = self._sender.abort()
        metrics.ABORTS.inc(had_work)
        self.assignment.drop(self.assignment.lanes)
        self._appetite.reset()
        self._member = None
        return failure

    @contextlib.contextmanager
    def recovering(self) -> Iterator[None]:
        try:
            yield
        except (KafkaException, Outage) as error:
            if isinstance(error, KafkaException):
                failures.raise_if_final(error.args[0], consuming=False)
            problem = failures.classify(error, self.abort())
            if problem is None:
                _log.info("the group changed during a transaction; its input is read again")
                return
            metrics.RETRIES.labels(problem.dependency).inc()
            if problem.dependency == "broker":
                self._backoff.fail()
            _log.warning("%s; trying again from the last commit", problem)

    @contextlib.contextmanager
    def _waiting_on_outage(self, route: Route) -> Iterator[None]:
        try:
            yield
        except Outage as outage:
            if outage.dependency != "broker":
                route.backoff.fail()
            raise

    def _route_of(self, topic: str) -> Route | None:
        return next((route for route in self._routes if route.table.reads(topic)), None)

    def _callback(self, handle: Callable[[list[TopicPartition]], None]) -> Callable[[Any, list[TopicPartition]], None]:
        """An exception in a callback would destroy the messages that the poll had gathered."""

        def guarded(_: Consumer, changed: list[TopicPartition]) -> None:
            try:
                handle(changed)
            except Exception as error:
                self._callback_failure = error
            self._member = None if not any(lane.is_dirty for lane in self.assignment.lanes.values()) else self._fresh()

        return guarded

    def _fresh(self) -> Any:
        """A rebalance has just confirmed which partitions are ours, under a new generation."""
        return self.consumer.consumer_group_metadata()

    def _on_revoke(self, revoked: list[TopicPartition]) -> None:
        try:
            with self.recovering():
                self._member = self._fresh()
                self.commit()
        finally:
            self.assignment.lose(revoked)

    def _on_lost(self, lost: list[TopicPartition]) -> None:
        _log.warning("the group took this worker's partitions away; its uncommitted work is dropped")
        try:
            self.abort()
        finally:
            self.assignment.lose(lost)

    def _on_client_error(self, error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self.broker_is_down = True
            metrics.RETRIES.labels("broker").inc()
        elif error.fatal():
            self._callback_failure = failures.ConsumerFailed(error)

    def close(self) -> None:
        """Drop what is not committed, and leave the group at once, which a static member does not do by itself."""
        with contextlib.suppress(KafkaException):
            self.abort()
            self.consumer.unsubscribe()
            deadline = time.monotonic() + 3
            while self.assignment.owned and time.monotonic() < deadline:
                self.consumer.poll(0.01)
        self.assignment.lose(partitions(self.assignment.owned))
        with contextlib.suppress(KafkaException):
            self.consumer.close()
