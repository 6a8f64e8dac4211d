"""Files the rejects topic up to its end, now, whether or not workers are running.

It does not join the archivers' group, where it would wait for a live worker's next flush or a dead one's session.
To them it is a stale archiver, and cuts make that safe.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from time import monotonic

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from stream_ingest import clients
from stream_ingest.config import Config
from stream_ingest.errors import Outage
from stream_ingest.rejects.broker import TopicState, archiver_group, broker_outages, topic_state
from stream_ingest.rejects.cuts import Filer
from stream_ingest.rejects.lane import Lane
from stream_ingest.rejects.store import Store
from stream_ingest.worker.assignment import committed_positions

_log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1
_NOTICE_SECONDS = 3
_PATIENCE_SECONDS = 90  # Longer than a transaction may stay open by default.
_BYTES_PER_READ = 4 * 2**20
_MESSAGES_PER_READ = 2000


@contextmanager
def filing_meanwhile(config: Config, store: Store) -> Iterator[None]:
    """Files in the background, so that little is left to wait for at the end."""
    done = threading.Event()

    def keep_filing() -> None:
        with suppress(Outage):  # The last filing reports it, if it lasts.
            while not done.wait(_PAUSE_SECONDS):
                file_now(config, store)

    with ThreadPoolExecutor(1, "filing") as background:
        filing = background.submit(keep_filing)
        try:
            yield
        finally:
            done.set()
    filing.result()


def file_now(config: Config, store: Store) -> None:
    """On return the store has every record committed before the call, also those behind an open transaction."""
    topic, admin = config.rejects.topic, clients.new_admin(config)

    def ask(known: TopicState | None = None) -> TopicState:
        admin.poll(0)  # Serves the renewal of OAuth tokens.
        if (state := topic_state(admin, topic)) is None or (known and state.id != known.id):
            raise Outage("broker", f"the rejects topic {topic} was deleted")
        return state

    first = ask()
    consumer = clients.new_consumer(config, archiver_group(config), enable_partition_eof=True, fetch_wait_max_ms=20)
    with closing(consumer), broker_outages():
        positions = committed_positions(consumer, [(topic, n) for n in first.high])
        state, moved = ask(first), []  # Asked again, so that no offset lies past its partition's end.
        for _, partition, committed, _ in positions:
            low, high = state.low[partition], state.high[partition]
            if high in (committed, low):
                continue
            lane = Lane(Filer(store, config.group, state.id, partition), config.group)
            lane.begin(committed, low, high)
            if lost := lane.lost_below(low):
                _log.error("%s partition %d dropped %d offsets before they were filed", topic, partition, lost)
            lane.position = committed if low <= committed <= high else low
            consumer.assign([TopicPartition(topic, partition, lane.position)])
            _file_lane(config, consumer, lane, high, lambda: ask(first))
            moved.append(TopicPartition(topic, partition, lane.filed))
        if moved:
            with suppress(KafkaException):  # Refused while the group has members. They obey the cuts, and commit.
                consumer.commit(offsets=moved, asynchronous=False)


def _file_lane(config: Config, consumer: Consumer, lane: Lane, end: int, verify: Callable[[], object]) -> None:
    topic, count, heard, noticed = config.rejects.topic, 16, monotonic(), False
    while lane.filed < end:
        position, size = lane.position, lane.size
        messages = consumer.consume(count, 0.02)
        for message in messages:
            if not (problem := message.error()):
                lane.hold(message.offset() or 0, message.value() or b"")
            elif problem.code() == KafkaError._PARTITION_EOF:
                lane.position = max(lane.position, message.offset() or 0)
            else:
                raise Outage("broker", problem.str())
        if lane.size > size:
            count = max(4, min(_MESSAGES_PER_READ, _BYTES_PER_READ * len(messages) // (lane.size - size)))
        if lane.position > position:
            if lane.position >= end or lane.size >= config.rejects.flush_bytes:
                verify()  # What was read must come from the topic that the cuts are for.
                lane.verified = lane.position
                lane.file()
            heard = monotonic()
        elif monotonic() - heard > _PATIENCE_SECONDS:
            raise Outage("broker", f"the end of {topic} cannot be read; a transaction may be stuck open")
        elif monotonic() - heard > _NOTICE_SECONDS and not noticed:
            noticed = True
            _log.warning("waiting for an open transaction on %s, which may hide replay marks", topic)
