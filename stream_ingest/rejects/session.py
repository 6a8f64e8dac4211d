"""One consumer's turn at the rejects topic: it ends at shutdown, on a fatal error, or when the topic is replaced."""

import logging
import time
from contextlib import suppress

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from stream_ingest import clients, metrics
from stream_ingest.config import Config
from stream_ingest.errors import Outage
from stream_ingest.rejects.broker import TIMEOUT, TopicState, archiver_group, broker_outages
from stream_ingest.rejects.cuts import Filer
from stream_ingest.rejects.intake import CONSUMER_SETTINGS, Intake, WentBack
from stream_ingest.rejects.lane import Lane
from stream_ingest.rejects.store import Store

_log = logging.getLogger(__name__)


class SessionOver(Exception):
    """This consumer cannot go on, and a new one can."""


class Session:
    def __init__(self, config: Config, store: Store, member: str, topic_id: str) -> None:
        self._config, self._store, self._topic = config, store, config.rejects.topic
        self.topic_id = topic_id
        self.lanes: dict[int, Lane] = {}
        # Kept until the topic is seen to be there still: if it was deleted, nobody else can file what they hold.
        self.revoked: list[Lane] = []
        self.has_joined = False
        self._paused: set[int] = set()
        self._consumer = clients.new_consumer(
            config,
            archiver_group(config),
            member,
            **CONSUMER_SETTINGS,
            fetch_wait_max_ms=200,
            max_poll_interval_ms=max(300_000, int(clients.consumer_properties(config).get("max.poll.interval.ms", 0))),
        )
        self._intake = Intake(self._consumer, self.lanes)
        self._consumer.subscribe([self._topic], on_assign=self._on_assign, on_revoke=self._on_revoke)

    @property
    def size(self) -> int:
        return sum(lane.size for lane in (*self.lanes.values(), *self.revoked))

    def _on_assign(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self.has_joined = True
        for at in partitions:
            filer = Filer(self._store, self._config.group, self.topic_id, at.partition)
            self.lanes[at.partition] = Lane(filer, self._config.group)

    def _on_revoke(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self.revoked += [self.lanes.pop(at.partition) for at in partitions if at.partition in self.lanes]

    def read(self, seconds: float, paused: bool) -> None:
        """Also while paused, this is what keeps the archiver in its group."""
        try:
            self._set_paused(paused)
            problems = self._intake.read(seconds)
        except KafkaException as error:
            raise SessionOver(error.args[0].str()) from error
        except WentBack as error:
            raise SessionOver(f"the offsets of {self._topic} went back") from error
        for problem in problems:
            if problem.fatal() or problem.code() == KafkaError._FATAL:
                raise SessionOver(problem.str())
            _log.warning("reading %s: %s", self._topic, problem.str())

    def _set_paused(self, paused: bool) -> None:
        """A pause outlives a rebalance, so it is remembered for partitions that are away."""
        if paused and (running := self.lanes.keys() - self._paused):
            self._consumer.pause([TopicPartition(self._topic, partition) for partition in running])
            self._paused |= running
        elif not paused and (waiting := self._paused & self.lanes.keys()):
            self._consumer.resume([TopicPartition(self._topic, partition) for partition in waiting])
            self._paused -= waiting

    def observe(self, state: TopicState) -> None:
        """Take in the topic's state, which was asked for after the last read."""
        self.revoked.clear()
        if self.lanes.keys() - state.high.keys():
            raise Outage("broker", f"it does not list every partition of {self._topic} yet")
        new = [partition for partition, lane in self.lanes.items() if lane.committed is None]
        for partition, offset in self.group_offsets(new).items():
            self.lanes[partition].begin(offset, state.low[partition], state.high[partition])
        for partition, lane in self.lanes.items():
            lane.verified = lane.position
            low = state.low[partition]
            # Until reading has got there, what lies below may still be on its way from the client's queue.
            if lane.position >= low and (lost := lane.lost_below(low)):
                metrics.LOST_OFFSETS.labels(self._topic).inc(lost)
                _log.error(
                    "%s partition %d dropped %d offsets below %d before their rejects were filed; raise its retention",
                    *(self._topic, partition, lost, low),
                )
        self.report_lag(state)

    def report_lag(self, state: TopicState) -> None:
        done = {n: max(state.low[n], lane.filed, lane.committed or 0) for n, lane in self.lanes.items()}
        metrics.ARCHIVER_LAG.set(sum(max(0, state.high[n] - offset) for n, offset in done.items()))

    def group_offsets(self, partitions: list[int]) -> dict[int, int]:
        if not partitions:
            return {}
        with broker_outages():
            found = self._consumer.committed([TopicPartition(self._topic, number) for number in partitions], TIMEOUT)
            _raise_first(found)
        return {at.partition: at.offset for at in found}

    def commit(self) -> None:
        moved = {
            n: lane for n, lane in self.lanes.items() if lane.committed is not None and lane.filed > lane.committed
        }
        if not moved:
            return
        offsets = [TopicPartition(self._topic, partition, lane.filed) for partition, lane in moved.items()]
        with broker_outages():
            try:
                _raise_first(self._consumer.commit(offsets=offsets, asynchronous=False))
            except KafkaException as error:
                if error.args[0].code() in (KafkaError.REBALANCE_IN_PROGRESS, KafkaError.ILLEGAL_GENERATION):
                    return  # Routine while workers join and leave. The next round commits.
                raise
        for lane in moved.values():
            lane.committed_at(lane.filed)

    def close(self) -> None:
        with suppress(KafkaException):
            # A static member that only closes keeps its partitions until its session times out.
            self._consumer.unsubscribe()
            deadline = time.monotonic() + 1
            self._consumer.consume(1, 0.05)
            while self.lanes and time.monotonic() < deadline:
                self._consumer.consume(1, 0.05)
            self._consumer.consume(1, 0.05)
        with suppress(KafkaException):
            self._consumer.close()
        metrics.ARCHIVER_LAG.set(0)


def _raise_first(partitions: list[TopicPartition]) -> None:
    for at in partitions:
        if at.error:
            raise KafkaException(at.error)
