"""The archiver: a thread that turns the rejects topic into few, large files. `cuts` has the exactly-once argument."""

import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cached_property
from time import monotonic

from confluent_kafka.admin import AdminClient

from stream_ingest import metrics
from stream_ingest.backoff import Backoff
from stream_ingest.config import Config
from stream_ingest.errors import Outage, RunError
from stream_ingest.rejects.broker import TopicState, new_surveyor, topic_state
from stream_ingest.rejects.lane import Lane
from stream_ingest.rejects.prune import plan_prune
from stream_ingest.rejects.session import Session, SessionOver
from stream_ingest.rejects.store import Store

_log = logging.getLogger(__name__)

# All in seconds.
_BUSY_ROUND, _IDLE_ROUND, _HURRIED_ROUND = 1.0, 10.0, 0.1
_CATCH_UP, _STOP_LIMIT = 3.0, 10.0
_PRUNE_EVERY = 3600.0


class Archiver:
    def __init__(self, config: Config, store: Store, member: str) -> None:
        self._config, self._store, self._member = config, store, member
        self.failure: BaseException | None = None
        self._thread = threading.Thread(target=self._guarded, args=(self._run,), name="archiver", daemon=True)
        self._stopping = threading.Event()
        self._drain_wanted = self._drained = False
        self._drain_ends: dict[int, int] | None = None
        self._stranded: list[Lane] = []  # Read from a topic that has since been deleted.
        self._backoff = Backoff()
        self._last_round = self._prune_at = 0.0

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """File what can be filed and leave the group. Whatever is left stays on the topic for the next archiver."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(_STOP_LIMIT)

    def drain(self) -> bool:
        """Hurry, and say whether all that was on the topic at the first call is filed, by any worker."""
        self._drain_wanted = True
        return self._drained

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:
            self.failure = error

    def _run(self) -> None:
        while not self._stopping.wait(self._backoff.seconds):
            try:
                self._file_stranded()
                if (state := self._state()) is None:
                    raise Outage("broker", f"the rejects topic {self._config.rejects.topic} does not exist")
                self._serve(Session(self._config, self._store, self._member, state.id))
            except SessionOver as reason:
                self._failed(Outage("broker", str(reason)))
            except Outage as outage:
                self._failed(outage)

    def _file_stranded(self) -> None:
        while self._stranded:
            self._stranded[-1].file()
            self._stranded.pop()

    @cached_property
    def _admin(self) -> AdminClient:
        return new_surveyor(self._config)

    def _state(self) -> TopicState | None:
        return topic_state(self._admin, self._config.rejects.topic)

    def _serve(self, session: Session) -> None:
        try:
            while not self._stopping.is_set():
                full = session.size >= self._config.rejects.flush_bytes
                session.read(0.05 if self._is_draining else 0.2, paused=full and self._backoff.seconds > 0)
                if self._is_round_due(session):
                    try:
                        self._round(session)
                    except Outage as outage:
                        self._failed(outage)
            self._finish(session)
        except SessionOver:
            # Filing these is safe even if the topic is still there: it is what any stale archiver does.
            self._stranded += [lane for lane in (*session.lanes.values(), *session.revoked) if lane.can_file]
            self._drain_ends = None
            raise
        finally:
            session.close()

    @property
    def _is_draining(self) -> bool:
        return self._drain_wanted and not self._drained

    def _is_round_due(self, session: Session) -> bool:
        now, settings = monotonic(), self._config.rejects
        if self._backoff.seconds:
            return self._backoff.is_over
        if session.size >= settings.flush_bytes:
            return True
        if self._is_draining:
            return now - self._last_round >= _HURRIED_ROUND
        busy = session.revoked or any(lane.position > (lane.committed or 0) for lane in session.lanes.values())
        return now - self._last_round >= (min(_BUSY_ROUND, settings.flush_seconds) if busy else _IDLE_ROUND)

    def _round(self, session: Session, everything: bool = False) -> TopicState:
        """Check on the topic, file what is due, and move the offsets."""
        draining = self._is_draining  # Read first, so that the topic's ends are no older than the request.
        state = self._state()
        if state is None or state.id != session.topic_id:
            raise SessionOver(f"the rejects topic {self._config.rejects.topic} was deleted")
        session.observe(state)
        if draining and self._drain_ends is None:
            self._drain_ends = state.high
        session.commit()  # Also while the store is down, for lanes that hold nothing.
        ends = (draining and self._drain_ends) or {}
        for partition, lane in sorted(session.lanes.items(), key=lambda item: -item[1].size):
            full = session.size >= self._config.rejects.flush_bytes
            lane.orient()
            if lane.size or lane.is_obeying:
                age = monotonic() - lane.held_since
                hurried = partition in ends and (lane.verified >= ends[partition] or age >= _BUSY_ROUND)
                if everything or full or hurried or lane.is_obeying or age >= self._config.rejects.flush_seconds:
                    lane.file()
        session.commit()
        session.report_lag(state)
        if draining:
            self._drained = _are_filed(session, ends, state)
        if 0 in session.lanes:  # So that one worker of the group prunes.
            self._prune_if_due()
        self._backoff.succeed()
        self._last_round = monotonic()
        return state

    def _finish(self, session: Session) -> None:
        """Read on for a moment, since the worker's last rejects were committed just now."""
        deadline = monotonic() + _CATCH_UP
        try:
            state = self._round(session)
            while monotonic() < deadline and not _has_caught_up(session, state):
                session.read(0.05, paused=False)
                if session.size >= self._config.rejects.flush_bytes:
                    self._round(session)
            self._round(session, everything=True)
        except Outage as outage:
            _log.warning("%s; rejects not yet filed stay on the topic for the next run", outage)

    def _failed(self, outage: Outage) -> None:
        self._backoff.fail()
        metrics.RETRIES.labels(outage.dependency).inc()
        _log.warning("cannot file rejects yet, and will try again: %s", outage)

    def _prune_if_due(self) -> None:
        if self._config.rejects.retention_days and monotonic() >= self._prune_at and not self._stopping.is_set():
            self._prune_at = monotonic() + _PRUNE_EVERY
            threading.Thread(target=self._guarded, args=(self._prune,), name="prune", daemon=True).start()

    def _prune(self) -> None:
        age = timedelta(days=min(self._config.rejects.retention_days or 0, 365_000))
        try:
            plan = plan_prune(self._store, self._config, datetime.now(UTC) - age)
            plan.carry_out()
        except (Outage, RunError) as error:
            self._prune_at = monotonic() + 60
            _log.warning("cannot prune old rejects yet, and will try again: %s", error)
        else:
            if plan.files:
                _log.info("pruned %d reject files past retention_days", plan.files)


def _are_filed(session: Session, ends: dict[int, int], state: TopicState) -> bool:
    offsets = session.group_offsets([partition for partition, end in ends.items() if end > 0])
    # An empty partition with no offset has nothing to file, but one with an old offset has a loss to report.
    return all(at >= ends[n] or (at < 0 and state.low[n] >= ends[n]) for n, at in offsets.items())


def _has_caught_up(session: Session, state: TopicState) -> bool:
    if not session.has_joined:
        return state.low == state.high
    return all(max(lane.position, lane.committed or 0) >= state.high.get(n, 0) for n, lane in session.lanes.items())
