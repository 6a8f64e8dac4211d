"""Deals batches of unkeyed messages out to a topic's partitions.

The client would spread them much the same way, but it reads the clock and takes locks for each message.
"""

import itertools
import random
import time
from collections.abc import Iterator

from confluent_kafka import KafkaException, Producer

ANY_PARTITION = -1

_REFRESH_SECONDS = 30  # Partitions are added, and lose their leaders.
_ASK_SECONDS = 1


class Turns:
    def __init__(self) -> None:
        self._orders: dict[str, tuple[float, Iterator[int]]] = {}

    def next_partition(self, producer: Producer, topic: str) -> int:
        known = self._orders.get(topic)
        if known is None or time.monotonic() > known[0]:
            order = itertools.cycle(_led_partitions(producer, topic) or [ANY_PARTITION])
            known = self._orders[topic] = time.monotonic() + _REFRESH_SECONDS, order
        return next(known[1])


def _led_partitions(producer: Producer, topic: str) -> list[int]:
    try:
        partitions = producer.list_topics(topic, _ASK_SECONDS).topics[topic].partitions
    except KafkaException:
        return []
    led = [number for number, partition in partitions.items() if partition.leader >= 0]
    return random.sample(led, len(led))
