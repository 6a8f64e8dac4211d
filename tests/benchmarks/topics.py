"""Filling topics, and watching them at little cost to the machine."""

import time
from contextlib import closing
from itertools import filterfalse

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec

from tests.services import wait_until

PARTITIONS = 4
LARGEST_MESSAGE = 32 * 2**20


class Feeder:
    """Writes input as a busy producer would: in large batches, under lz4."""

    def __init__(self, kafka, **properties):
        self._failures = []
        self._turn = 0
        usual = {"compression.type": "lz4", "linger.ms": 50, "enable.idempotence": True}
        usual |= {"message.max.bytes": LARGEST_MESSAGE, "queue.buffering.max.kbytes": 128 * 1024}
        usual |= {"delivery.report.only.error": True, "on_delivery": lambda error, _: self._failures.append(error)}
        self.producer = Producer(kafka.client_properties | usual | properties)

    def send(self, topic, values, partitions=PARTITIONS, labels=None):
        """Deal the values out to the partitions. Each label holds a message's key and headers."""
        produce = self.producer.produce
        for first in range(partitions):
            partition = (self._turn + first) % partitions
            for number in range(first, len(values), partitions):
                while True:
                    try:
                        if labels:
                            produce(topic, values[number], partition=partition, **labels[number])
                        else:
                            produce(topic, values[number], None, partition)
                        break
                    except BufferError:
                        self.producer.poll(0.02)
        self._turn += len(values)

    def flush(self):
        if self.producer.flush(300) or self._failures:
            raise RuntimeError(f"not all of the input reached Kafka: {self._failures[:1]}")


def _answers(ask):
    """A new leader or coordinator refuses requests for a moment."""
    deadline = time.monotonic() + 30
    while True:
        try:
            return [answer.result() for answer in ask().values()]
        except KafkaException:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def end_offsets(kafka, topics, partitions=PARTITIONS, committed=False):
    """Their sum. It counts the markers that end transactions, as well as messages."""
    ends = {TopicPartition(topic, number): OffsetSpec.latest() for topic in topics for number in range(partitions)}
    level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
    answers = _answers(lambda: kafka.admin.list_offsets(ends, isolation_level=level, request_timeout=30))
    return sum(answer.offset for answer in answers)


def group_offsets(kafka, group, topic):
    """The sum of what a group has committed."""
    asked = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, number) for number in range(PARTITIONS)])
    [answer] = _answers(lambda: kafka.admin.list_consumer_group_offsets([asked], request_timeout=30))
    return sum(max(0, partition.offset) for partition in answer.topic_partitions)


def read(kafka, topics):
    """The values that a `read_committed` reader sees, a list at a time. Quicker than `Kafka.stream`."""
    reading = {"group.id": "check", "enable.auto.commit": False, "isolation.level": "read_committed"}
    reading |= {"enable.partition.eof": True, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 5}
    with closing(Consumer(kafka.client_properties | reading | {"auto.offset.reset": "error"})) as consumer:
        known = consumer.list_topics(timeout=30).topics
        unfinished = {(topic, number) for topic in topics for number in known[topic].partitions}
        consumer.assign([TopicPartition(topic, number, 0) for topic, number in unfinished])
        while unfinished:
            messages = wait_until(lambda: consumer.consume(10_000, 0.02), what="the output", interval=0)
            for event in filter(Message.error, messages):
                if event.error().code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(event.error())
                unfinished.discard((event.topic(), event.partition()))
            yield list(map(Message.value, filterfalse(Message.error, messages)))


def count_messages(kafka, topics):
    return sum(map(len, read(kafka, topics)))


def delete(kafka, topics):
    for future in kafka.admin.delete_topics(list(topics)).values():
        future.result()
