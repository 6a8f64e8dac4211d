"""Reads the rejects topic into lanes, a bounded number of bytes at a time."""

from itertools import groupby
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message

from stream_ingest.rejects.lane import Lane

# Records are alike, so they compress very well, and a fetch of the usual size would unpack to tens of megabytes.
CONSUMER_SETTINGS: dict[str, Any] = {
    "enable_partition_eof": True,  # The one report of having passed transaction markers that comes in order.
    "max_partition_fetch_bytes": 128 * 1024,
    "queued_min_messages": 4000,
}

_BYTES_PER_READ = 4 * 2**20
_MESSAGES_PER_READ = 2000


class WentBack(Exception):
    """A partition's offsets started again, as when its topic is replaced."""


class Intake:
    def __init__(self, consumer: Consumer, lanes: dict[int, Lane]) -> None:
        self._consumer, self._lanes = consumer, lanes
        self._count = 16

    def read(self, seconds: float) -> list[KafkaError]:
        """Returns the errors that came among the messages. Raises KafkaException or WentBack."""
        messages: list[Any] = self._consumer.consume(self._count, seconds)
        problems, size = [], 0
        for code, alike in groupby(messages, lambda message: (error := message.error()) and error.code()):
            if code not in (None, KafkaError._PARTITION_EOF):
                problems += [message.error() for message in alike]
                continue
            for partition, neighbours in groupby(alike, Message.partition):
                if lane := self._lanes.get(partition):  # type: ignore[arg-type]
                    size += _give(lane, list(neighbours), are_ends=bool(code))
        if size:
            self._count = max(4, min(_MESSAGES_PER_READ, _BYTES_PER_READ * len(messages) // size))
        return problems


def _give(lane: Lane, messages: list[Any], are_ends: bool) -> int:
    """Returns how much the lane grew."""
    offsets: list[Any] = list(map(Message.offset, messages))
    if offsets[0] < lane.position or offsets != sorted(offsets):
        raise WentBack
    before = lane.size
    if are_ends:
        lane.position = offsets[-1]
    else:
        lane.hold(offsets, [value or b"" for value in map(Message.value, messages)])
    return lane.size - before
