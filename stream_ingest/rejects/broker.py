"""Questions to the broker about the rejects topic."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from stream_ingest.config import Config
from stream_ingest.errors import Outage
from stream_ingest.rejects.cuts import NO_TOPIC_ID
from stream_ingest.rejects.layout import token

TIMEOUT = 5


class TopicState(NamedTuple):
    id: str
    low: dict[int, int]
    high: dict[int, int]  # Past open transactions too, since committed records can lie behind one.


def archiver_group(config: Config) -> str:
    return f"{config.group}.archiver"


@contextmanager
def broker_outages() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise Outage("broker", error.args[0].str()) from error


def topic_state(admin: AdminClient, topic: str) -> TopicState | None:
    """None where the topic does not exist."""
    with broker_outages():
        try:
            found = admin.describe_topics(TopicCollection([topic]), request_timeout=TIMEOUT)[topic].result()
        except KafkaException as error:
            if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            raise
        answers = [
            admin.list_offsets(
                {TopicPartition(topic, partition.id): spec for partition in found.partitions},
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=TIMEOUT,
            )
            for spec in (OffsetSpec.earliest(), OffsetSpec.latest())  # type: ignore[no-untyped-call]
        ]
        low, high = ({at.partition: future.result().offset for at, future in answer.items()} for answer in answers)
    has_id = found.topic_id.get_most_significant_bits() or found.topic_id.get_least_significant_bits()
    return TopicState(token(topic, found.topic_id, length=12) if has_id else NO_TOPIC_ID, low, high)
