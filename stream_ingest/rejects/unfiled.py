"""Reading the rejects topic itself, without joining or moving any group."""

from collections.abc import Iterator
from contextlib import closing
from heapq import nlargest
from itertools import chain
from time import monotonic

from confluent_kafka import Consumer, KafkaError, TopicPartition

from stream_ingest import clients
from stream_ingest.config import Config
from stream_ingest.errors import Outage, RunError
from stream_ingest.model import Reject
from stream_ingest.rejects.broker import TIMEOUT, TopicState, archiver_group, broker_outages, new_surveyor, topic_state
from stream_ingest.rejects.filter import Filter
from stream_ingest.rejects.topic import own_records

# Longer than a transaction may stay open by default, since a dead worker's hides all that follows it.
_PATIENCE_SECONDS = 90


def read_unfiled(config: Config) -> Iterator[Reject]:
    """The group's records that were committed before this call and may not be filed yet, in no special order.

    Call this BEFORE reading the store, or a record could be filed between the two and be seen in neither.
    Some may be seen in both. A record that points to the store is given as it is.
    """
    with closing(_consumer(config)) as consumer:
        state = current_state(config)
        with broker_outages():
            found = consumer.committed([TopicPartition(config.rejects.topic, n) for n in state.high], TIMEOUT)
        starts = {at.partition: at.offset if at.offset <= state.high[at.partition] else 0 for at in found}
        yield from _read(config, consumer, {n: max(start, state.low[n]) for n, start in starts.items()}, state.high)


def read_latest(config: Config, state: TopicState, wanted: Filter, count: int) -> list[Reject]:
    """The last so many matching records on the topic, oldest first. It reads back in ever longer stretches."""
    latest: list[Reject] = []
    ends, stretch = state.high, 2 * count
    with closing(_consumer(config)) as consumer:
        while len(latest) < count and ends != state.low:
            starts = {partition: max(low, ends[partition] - stretch) for partition, low in state.low.items()}
            matching = filter(wanted.matches, _read(config, consumer, starts, ends))
            latest = nlargest(count, chain(latest, matching), key=lambda r: (r.time, r.origin.offset or 0))
            ends, stretch = starts, stretch * 8
    return latest[::-1]


def follow(config: Config, state: TopicState) -> Iterator[Reject]:
    """Records as they are committed, from `state` on, for ever."""
    with closing(_consumer(config)) as consumer:
        yield from _read(config, consumer, state.high, None)


def current_state(config: Config) -> TopicState:
    if (state := topic_state(new_surveyor(config), config.rejects.topic)) is None:
        raise RunError(f"the rejects topic {config.rejects.topic} does not exist")
    return state


def _consumer(config: Config) -> Consumer:
    return clients.new_consumer(config, archiver_group(config), enable_partition_eof=True, fetch_wait_max_ms=100)


def _read(config: Config, consumer: Consumer, starts: dict[int, int], ends: dict[int, int] | None) -> Iterator[Reject]:
    unread = {partition for partition, start in starts.items() if ends is None or start < ends[partition]}
    clients.assign(consumer, config.rejects.topic, {partition: starts[partition] for partition in unread})
    last_heard = monotonic()
    while unread:
        with broker_outages():
            messages = consumer.consume(500, 0.1)
        values = []
        for message in messages:
            partition, offset, problem = message.partition() or 0, message.offset() or 0, message.error()
            if problem and problem.code() != KafkaError._PARTITION_EOF:
                raise Outage("broker", problem.str())
            if not problem and (ends is None or offset < ends[partition]):
                values.append((offset, message.value() or b""))
            if ends and offset + (0 if problem else 1) >= ends[partition]:
                unread.discard(partition)
        yield from (reject for _, _, reject in own_records(values, config.group))
        if messages:
            last_heard = monotonic()
        elif ends and monotonic() - last_heard > _PATIENCE_SECONDS:
            raise Outage("broker", f"the end of {config.rejects.topic} cannot be read; a transaction may be stuck open")
