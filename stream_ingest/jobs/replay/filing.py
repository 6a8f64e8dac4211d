"""Files the rejects topic up to its end, now, whether or not workers are running.

It does not join the archivers' group, where it would wait for a live worker's next flush or a dead one's session.
To them it is a stale archiver, and cuts make that safe.
"""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from time import monotonic

from confluent_kafka import KafkaException, TopicPartition

from stream_ingest import clients, runtime
from stream_ingest.config import Config
from stream_ingest.errors import Outage, RunError
from stream_ingest.logs import configure_logging
from stream_ingest.rejects.broker import TopicState, archiver_group, broker_outages, topic_state
from stream_ingest.rejects.cuts import Filer
from stream_ingest.rejects.intake import CONSUMER_SETTINGS, Intake, WentBack
from stream_ingest.rejects.lane import Lane
from stream_ingest.rejects.store import Store
from stream_ingest.worker.assignment import committed_positions

_log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1  # So that its files are large.
_NOTICE_SECONDS = 3
_PATIENCE_SECONDS = 90  # Longer than a transaction may stay open by default.


class BackgroundFiling:
    """Files a long replay's marks as it goes, so that little is left to wait for at the end.

    That is a third of the work, so it has a process of its own. Killing it at any moment is safe.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._process: BaseProcess | None = None

    def start(self) -> None:
        if self._process is None:
            processes = multiprocessing.get_context("spawn")
            theirs, self._lifeline = processes.Pipe(duplex=False)
            self._process = processes.Process(target=_keep_filing, args=(self._config, theirs), daemon=True)
            self._process.start()

    def finish(self) -> None:
        if self._process:
            self._lifeline.close()
            self._process.join()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self.finish()


def _keep_filing(config: Config, lifeline: Connection) -> None:
    """Until the other end of `lifeline` is closed, as it also is when the replay is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(5)  # Where cores are few, rows come first.
    logging.disable(logging.WARNING)
    configure_logging()
    runtime.tune()
    store = Store(config.rejects)
    with suppress(Outage, RunError):  # The last filing reports it, if it lasts.
        while not lifeline.poll(_PAUSE_SECONDS):
            file_now(config, store)


def file_now(config: Config, store: Store) -> None:
    """On return the store has every record committed before the call, also those behind an open transaction."""
    topic, admin = config.rejects.topic, clients.new_admin(config)

    def ask(known: TopicState | None = None) -> TopicState:
        admin.poll(0)  # Serves the renewal of OAuth tokens.
        if (state := topic_state(admin, topic)) is None or (known and state.id != known.id):
            raise Outage("broker", f"the rejects topic {topic} was deleted")
        return state

    first = ask()
    consumer = clients.new_consumer(config, archiver_group(config), **CONSUMER_SETTINGS, fetch_wait_max_ms=20)
    with closing(consumer), broker_outages():
        positions = committed_positions(consumer, [(topic, n) for n in first.high])
        state, lanes = ask(first), {}  # Asked again, so that no offset lies past its partition's end.
        for _, partition, committed, _ in positions:
            low, high = state.low[partition], state.high[partition]
            if high in (committed, low):
                continue
            lane = lanes[partition] = Lane(Filer(store, config.group, state.id, partition), config.group)
            lane.begin(committed, low, high)
            if lost := lane.lost_below(low):
                _log.error("%s partition %d dropped %d offsets before they were filed", topic, partition, lost)
            lane.position = committed if low <= committed <= high else low
        if lanes:
            clients.assign(consumer, topic, {partition: lane.position for partition, lane in lanes.items()})
            _file_lanes(config, Intake(consumer, lanes), lanes, state.high, lambda: ask(first))
            moved = [TopicPartition(topic, partition, lane.filed) for partition, lane in lanes.items()]
            with suppress(KafkaException):  # Refused while the group has members. They obey the cuts, and commit.
                consumer.commit(offsets=moved, asynchronous=False)


def _file_lanes(
    config: Config, intake: Intake, lanes: dict[int, Lane], ends: dict[int, int], verify: Callable[[], object]
) -> None:
    topic, heard, noticed = config.rejects.topic, monotonic(), False
    while behind := {partition: lane.position for partition, lane in lanes.items() if lane.filed < ends[partition]}:
        try:
            if problems := intake.read(0.02):
                raise Outage("broker", problems[0].str())
        except WentBack as error:
            raise Outage("broker", f"the offsets of {topic} went back") from error
        due = {lanes[partition] for partition in behind if lanes[partition].position >= ends[partition]}
        if sum(lane.size for lane in lanes.values()) >= config.rejects.flush_bytes:
            due.add(max(lanes.values(), key=lambda lane: lane.size))
        if due := {lane for lane in due if lane.position > lane.verified}:
            verify()  # What was read must come from the topic that the cuts are for.
        for lane in due:
            lane.verified = lane.position
            lane.file()
        if any(lanes[partition].position > position for partition, position in behind.items()):
            heard = monotonic()
        elif monotonic() - heard > _PATIENCE_SECONDS:
            raise Outage("broker", f"the end of {topic} cannot be read; a transaction may be stuck open")
        elif monotonic() - heard > _NOTICE_SECONDS and not noticed:
            noticed = True
            _log.warning("waiting for an open transaction on %s, which may hide replay marks", topic)
