"""What the topics we write to will accept. One message that a broker refuses would abort its transaction for ever."""

from collections.abc import Collection
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType  # type: ignore[attr-defined]

from stream_ingest.clients import Cluster
from stream_ingest.config import Config
from stream_ingest.errors import Outage

_NO_LIMIT = 2**63 - 1
_OUTAGES = (KafkaError._TIMED_OUT, KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN)


class TopicRules(NamedTuple):
    max_bytes: int = 1_000_000
    compacted: bool = False
    retention_ms: int = -1
    # How far a message's timestamp may lie from the broker's clock.
    max_past_ms: int = _NO_LIMIT
    max_future_ms: int = 3_600_000


def written_topics(config: Config) -> list[str]:
    return sorted({config.rejects.topic, *(table.output_topic for table in config.tables if table.output_topic)})


def describe(cluster: Cluster, kind: Any, names: Collection[str]) -> dict[str, dict[str, str]]:
    """The settings of topics or brokers. They are empty where the cluster will not tell us."""
    settings: dict[str, dict[str, str]] = {}
    resources = [ConfigResource(kind, name) for name in names]
    # Left to itself the client would wait for a controller, which some brokers never name.
    answers = cluster.admin.describe_configs(resources, request_timeout=10, broker=min(cluster.brokers))
    for resource, answer in answers.items():
        try:
            settings[resource.name] = {name: entry.value for name, entry in answer.result().items() if entry.value}
        except KafkaException as error:
            if error.args[0].code() in _OUTAGES:
                raise Outage("broker", error.args[0].str()) from error
            settings[resource.name] = {}
    return settings


def topic_rules(cluster: Cluster, topics: Collection[str]) -> dict[str, TopicRules]:
    return {topic: _rules(settings) for topic, settings in describe(cluster, ResourceType.TOPIC, topics).items()}


def _rules(settings: dict[str, str]) -> TopicRules:
    if not settings:
        return TopicRules()
    either_way = settings.get("message.timestamp.difference.max.ms", _NO_LIMIT)
    return TopicRules(
        max_bytes=int(settings.get("max.message.bytes", TopicRules().max_bytes)),
        compacted="compact" in settings.get("cleanup.policy", ""),
        retention_ms=int(settings.get("retention.ms", -1)),
        max_past_ms=min(int(either_way), int(settings.get("message.timestamp.before.max.ms", _NO_LIMIT))),
        max_future_ms=min(int(either_way), int(settings.get("message.timestamp.after.max.ms", _NO_LIMIT))),
    )
