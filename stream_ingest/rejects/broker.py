"""Questions to the broker about the rejects topic."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from stream_ingest import clients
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


def new_surveyor(config: Config) -> AdminClient:
    """A client for `topic_state`, whose asking must not create the topic."""
    return clients.new_admin(config, allow_auto_create_topics=False)


def topic_state(admin: AdminClient, topic: str) -> TopicState | None:
    """None where the topic does not exist."""
    with broker_outages():
        admin.poll(0)  # Serves its log, and the renewal of OAuth tokens.
        cluster = admin.list_topics(topic, timeout=TIMEOUT)
        found = cluster.topics[topic]
        if found.error and found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            return None
        if found.error:
            raise KafkaException(found.error)
        answers = [
            admin.list_offsets(
                {TopicPartition(topic, partition): spec for partition in found.partitions},
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=TIMEOUT,
            )
            for spec in (OffsetSpec.earliest(), OffsetSpec.latest())  # type: ignore[no-untyped-call]
        ]
        low, high = ({at.partition: future.result().offset for at, future in answer.items()} for answer in answers)
        # The demo's built-in cluster has no controller to ask.
        is_built_in = (cluster.cluster_id or "").startswith("mockCluster")
        return TopicState(NO_TOPIC_ID if is_built_in else _topic_id(admin, topic), low, high)


def _topic_id(admin: AdminClient, topic: str) -> str:
    found = admin.describe_topics(TopicCollection([topic]), request_timeout=TIMEOUT)[topic].result().topic_id
    is_given = found.get_most_significant_bits() or found.get_least_significant_bits()  # Not before Kafka 2.8.
    return token(topic, found, length=12) if is_given else NO_TOPIC_ID
