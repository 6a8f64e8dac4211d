"""Kafka clients with this product's defaults and the deployment's properties."""

import logging
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from stream_ingest.config import Config
from stream_ingest.errors import SetupError

_log = logging.getLogger("librdkafka")

_COMMON_DEFAULTS = {"client.id": "stream-ingest", "reconnect.backoff.max.ms": 2000}
_CONSUMER_DEFAULTS = {
    "group.protocol": "classic",
    # The stock queue holds 100,000 messages and then idles for a second. A short one is as fast and far smaller.
    "queued.min.messages": 10_000,
    "queued.max.messages.kbytes": 16_384,
    "fetch.queue.backoff.ms": 5,
}
_CLASSIC_PROTOCOL_DEFAULTS = {"partition.assignment.strategy": "cooperative-sticky", "heartbeat.interval.ms": 1000}
_CONSUMER_RULES = {"enable.auto.commit": False, "enable.auto.offset.store": False, "isolation.level": "read_committed"}
_PRODUCER_DEFAULTS = {
    "compression.type": "lz4",
    "partitioner": "murmur2_random",
    "linger.ms": 20,
    "queue.buffering.max.kbytes": 32_768,
    "allow.auto.create.topics": False,
}
_PRODUCER_RULES = {"enable.idempotence": True, "delivery.report.only.error": True}


def _shared_properties(config: Config) -> dict[str, Any]:
    given = {name: value for name, value in config.kafka.items() if name not in ("consumer", "producer")}
    return _COMMON_DEFAULTS | given | {"logger": _log}


def consumer_properties(config: Config) -> dict[str, Any]:
    given = _shared_properties(config) | config.kafka["consumer"]
    classic = _CLASSIC_PROTOCOL_DEFAULTS if given.get("group.protocol", "classic") == "classic" else {}
    return {**_CONSUMER_DEFAULTS, **classic, **given, **_CONSUMER_RULES}


def producer_properties(config: Config) -> dict[str, Any]:
    return {**_PRODUCER_DEFAULTS, **_shared_properties(config), **config.kafka["producer"], **_PRODUCER_RULES}


def _create(kind: type, properties: dict[str, Any]) -> Any:
    try:
        return kind(properties)
    except KafkaException as error:
        raise SetupError(f"[kafka]: {error.args[0].str()}") from error


def new_consumer(config: Config, group: str, member: str | None = None, **properties: Any) -> Consumer:
    """A read-committed consumer that commits only when told to. Underscores in `properties` stand for dots.

    A restarted process that gives the same `member` takes its partitions back at once.
    """
    merged = {"auto.offset.reset": "earliest", **consumer_properties(config), **_dotted(properties), "group.id": group}
    # Under Kafka 4's consumer protocol, a static id is refused for as long as its dead owner's session lasts.
    if member and merged["group.protocol"] == "classic":
        merged["group.instance.id"] = member
    consumer: Consumer = _create(Consumer, merged)
    return consumer


def new_producer(config: Config, transactional_id: str | None = None) -> Producer:
    identity = {"transactional.id": transactional_id} if transactional_id else {}
    producer: Producer = _create(Producer, producer_properties(config) | identity)
    return producer


def new_admin(config: Config, **properties: Any) -> AdminClient:
    admin: AdminClient = _create(AdminClient, _shared_properties(config) | _dotted(properties))
    return admin


def _dotted(properties: dict[str, Any]) -> dict[str, Any]:
    return {name if name.endswith("_cb") else name.replace("_", "."): value for name, value in properties.items()}
