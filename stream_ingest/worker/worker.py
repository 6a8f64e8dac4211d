"""A worker's life: start up, turn the loop, do the chores between turns, and shut down."""

import contextlib
import logging
import time

from confluent_kafka import KafkaException

from stream_ingest import clients, metrics
from stream_ingest.backoff import Backoff
from stream_ingest.config import Config
from stream_ingest.errors import Outage, SetupError
from stream_ingest.outputs import Sender, new_output
from stream_ingest.pipeline import Stamp
from stream_ingest.registry import Registry
from stream_ingest.rejects.archiver import Archiver
from stream_ingest.rejects.store import Store
from stream_ingest.worker.assignment import committed_positions
from stream_ingest.worker.checkpoint import read_checkpoint
from stream_ingest.worker.course import Services
from stream_ingest.worker.failures import ConsumerFailed
from stream_ingest.worker.gauges import Gauges
from stream_ingest.worker.health import Pulse
from stream_ingest.worker.history import HEARTBEAT_SECONDS, History, Status, new_instance
from stream_ingest.worker.journal import relay_abandoned
from stream_ingest.worker.loop import Loop
from stream_ingest.worker.pauses import ResumeWatch
from stream_ingest.worker.preflight import check_topics, input_partitions
from stream_ingest.worker.route import Route
from stream_ingest.worker.signals import Controls
from stream_ingest.worker.span import Span

_log = logging.getLogger(__name__)

_CHORE_SECONDS = 1.0
_CONSUMER_FAILURES_PER_MINUTE = 4


class Worker:
    def __init__(self, config: Config, name: str, span: Span, controls: Controls, pulse: Pulse) -> None:
        """Loads the transforms, and touches no network. Raises SetupError."""
        self._config, self._span, self._controls, self._pulse = config, span, controls, pulse
        sender = Sender(config, name if config.delivery == "exactly-once" else None)
        self._services = Services(config, Stamp(config.group, name, new_instance()), sender, Store(config.rejects))
        self._routes = _load_routes(config, sender)
        self._paused: set[str] = set()  # The tables that a threshold kept from draining.

    def run(self, heartbeat: float = HEARTBEAT_SECONDS) -> bool:
        """Work until told to stop or drained. Says whether a threshold cut the drain short."""
        if not self._start_up():
            return False
        config, stamp, sender, store = self._services
        with contextlib.ExitStack() as cleanup:
            status: Status = "failed"
            history = History(store, stamp, config.tables, heartbeat)
            cleanup.callback(lambda: history.close(status, [config.table(name) for name in self._paused]))
            self._archiver = Archiver(config, store, stamp.run)
            self._archiver.start()
            cleanup.callback(self._archiver.stop)
            cleanup.callback(sender.close)
            for route in self._routes:
                cleanup.callback(route.output.close)
            self._resumes = ResumeWatch(store, config.group)
            cleanup.callback(self._resumes.close)
            self._work_through_failures(history)
            status = "finished"
        _log.info("stopped")
        return bool(self._paused)

    def _start_up(self) -> bool:
        backoff = Backoff()
        while not self._controls.stop.is_set():
            self._pulse.beat(ready=False)
            try:
                cluster = clients.connect(self._config)
                for warning in check_topics(self._config, cluster=cluster):
                    _log.warning("%s", warning)
                self._services.sender.connect(cluster)
                self._relay_for_ingests()
                return True
            except Outage as outage:
                metrics.RETRIES.labels(outage.dependency).inc()
                _log.warning("%s; trying again", outage)
                self._controls.stop.wait(backoff.fail())
        return False

    def _relay_for_ingests(self) -> None:
        for table in self._config.tables:
            try:
                relay_abandoned(self._config, table)
            except Outage as outage:  # One database that is down must not hold up the other tables.
                _log.warning("%s", outage)

    def _work_through_failures(self, history: History) -> None:
        """A consumer that fails is replaced, unless that keeps happening."""
        failed_at: list[float] = []
        while not self._controls.stop.is_set():
            self._loop = Loop(self._services, history, self._routes, self._span)
            self._gauges = Gauges(self._loop.consumer, self._loop.assignment, self._config.tables)
            try:
                return self._work()
            except ConsumerFailed as failure:
                failed_at = [*(at for at in failed_at if at > time.monotonic() - 60), time.monotonic()]
                if len(failed_at) > _CONSUMER_FAILURES_PER_MINUTE:
                    raise
                _log.warning("%s; starting another", failure)
            finally:
                self._loop.close()
        return None

    def _work(self) -> None:
        loop, stop, rate = self._loop, self._controls.stop, self._span.max_rows_per_second
        while self._span.drain and loop.assignment.ends is None and not stop.is_set():
            with loop.recovering():
                loop.assignment.ends = self._span.ends(loop.consumer, input_partitions(self._config))
        loop.subscribe()
        _log.info("worker %s started, %s", self._services.stamp.run, self._config.delivery)
        chores_at = allowed_at = time.monotonic()
        while not stop.is_set() and not self._is_drained():
            rows = loop.turn()
            if time.monotonic() >= chores_at:
                with loop.recovering():
                    self._do_chores()
                chores_at = time.monotonic() + _CHORE_SECONDS
            if rate:
                allowed_at = max(allowed_at, time.monotonic() - 0.2) + rows / rate
                self._hold_back(allowed_at)
        self._pulse.beat(ready=False)
        with loop.recovering():
            loop.commit()

    def _hold_back(self, until: float) -> None:
        if until - time.monotonic() > 0.2:
            with self._loop.recovering():
                self._loop.commit()  # An open transaction would hold up the output's readers.
        # The wait is capped so that the consumer stays in its group. What remains is waited out after the next turn.
        self._controls.stop.wait(min(until - time.monotonic(), 60))

    def _do_chores(self) -> None:
        loop, assignment = self._loop, self._loop.assignment
        if self._archiver.failure:
            raise self._archiver.failure
        if loop.broker_is_down:
            with contextlib.suppress(KafkaException):
                loop.consumer.list_topics(self._config.rejects.topic, timeout=0.5)
                loop.broker_is_down = False
        self._pulse.beat(assignment.has_joined and self._services.sender.is_connected and not loop.broker_is_down)
        self._reload()
        for lane in self._resumes.ended(list(assignment.lanes.values())):
            assert lane.pause
            _log.info("%s resumes %s", lane.route.table.full_name, lane.name)
            assignment.resumed.add(lane.pause.id)
            loop.commit()
            assignment.drop([(lane.topic, lane.partition)])
        self._gauges.update()

    def _reload(self) -> None:
        asked, lanes = self._controls.reload.is_set(), self._loop.assignment.lanes
        for route in self._routes:
            if asked or (self._config.watch_transforms and route.files_changed()):
                self._loop.commit()
                if route.reload():
                    self._loop.assignment.drop([place for place, lane in lanes.items() if lane.route is route])
        if asked:
            self._controls.reload.clear()

    def _is_drained(self) -> bool:
        """Whether the whole group has reached the ends or a pause, and its rejects are filed."""
        assignment = self._loop.assignment
        if assignment.ends is None or not assignment.has_joined or len(assignment.lanes) < len(assignment.owned):
            return False
        for lane in assignment.lanes.values():
            if lane.is_open or lane.is_dirty or (lane.pause and lane.pause.id not in self._resumes.standing):
                return False
        with self._loop.recovering():
            paused = set()
            for position in committed_positions(self._loop.consumer, assignment.ends):
                route = next(route for route in self._routes if route.table.reads(position.topic))
                saved = read_checkpoint(position.metadata)
                if saved.pause and saved.transforms == route.pipeline.hash:
                    paused.add(route.table.full_name)
                elif position.offset < assignment.ends[position.topic, position.partition]:
                    return False
            self._paused = paused
            return self._archiver.drain()
        return False


def _load_routes(config: Config, sender: Sender) -> list[Route]:
    schemas = Registry(config.schema_registry) if config.schema_registry else None
    routes: list[Route] = []
    problems: list[str] = []
    for table in config.tables:
        try:
            routes.append(Route(table, schemas, new_output(config, table, sender)))
        except SetupError as error:
            problems += error.problems
    if not any(table.topics for table in config.tables):
        problems.append('no table has "topics" to read')
    if problems:
        raise SetupError(*problems)
    return routes
