"""Kafka clients with this product's defaults and the deployment's properties."""

import contextlib
import logging
import re
import time
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from stream_ingest.config import Config
from stream_ingest.errors import Outage, SetupError
from stream_ingest.oauth import fetch_token, refresher

_log = logging.getLogger("librdkafka")

_COMMON_DEFAULTS = {"client.id": "stream-ingest", "reconnect.backoff.max.ms": 2000}
_CONSUMER_DEFAULTS = {
    "group.protocol": "classic",
    # The stock queue holds 100,000 messages and then idles for a second. A short one is as fast and far smaller.
    "queued.min.messages": 10_000,
    "queued.max.messages.kbytes": 16_384,
    "fetch.queue.backoff.ms": 5,
}
_FETCH_BYTES = 4 * 2**20  # From all partitions together. It is unpacked whole, whatever room the queue has.
_CLASSIC_PROTOCOL_DEFAULTS = {"partition.assignment.strategy": "cooperative-sticky", "heartbeat.interval.ms": 1000}
_CONSUMER_RULES = {"enable.auto.commit": False, "enable.auto.offset.store": False, "isolation.level": "read_committed"}
_PRODUCER_DEFAULTS = {
    "compression.type": "lz4",
    "partitioner": "murmur2_random",
    "linger.ms": 20,
    "queue.buffering.max.kbytes": 32_768,
    "allow.auto.create.topics": False,
    # When every broker is down, librdkafka 2.16 bootstraps anew and loses its transaction coordinator for good.
    # A producer that fails is replaced anyway, and the new one starts from bootstrap.servers.
    "metadata.recovery.strategy": "none",
}
_PRODUCER_RULES = {"enable.idempotence": True, "delivery.report.only.error": True}

_CONNECT_SECONDS = 6
_SIGN_IN_PROPERTIES = ("security.", "ssl.", "sasl.")
# Only the text of an error tells these apart. The first match wins.
_REFUSALS = {
    "certificate verify failed": (
        "has a certificate that is not trusted, has expired or names another host; "
        'set "ssl.ca.location" to the authority that signed it'
    ),
    "alert.*(certificate|unknown ca)": (
        'wants a client certificate that it trusts; check "ssl.certificate.location" and "ssl.key.location"'
    ),
    "not valid in current SASL state": 'does not use SASL; check the port and "security.protocol"',
    r"Unsupported SASL mechanism.*mechanisms: (\S+)": r'does not offer this "sasl.mechanism"; it offers \1',
    "SASL authentication error.*invalid_token": "refused the OAuth token; check its issuer, audience and expiry",
    "SASL authentication error": "refused the credentials; check the user name and password, or the token's rights",
    "Failed to (acquire|retrieve).*token": 'needs a token, and none was issued; check "sasl.oauthbearer.*"',
}
_HUNG_UP = re.compile("Disconnected|SSL handshake failed|Invalid response size")


def _shared_properties(config: Config) -> dict[str, Any]:
    given = {name: value for name, value in config.kafka.items() if name not in ("consumer", "producer")}
    return _COMMON_DEFAULTS | _oauth_properties(config) | given | {"logger": _log}


def _oauth_properties(config: Config) -> dict[str, Any]:
    if not config.oauth:
        return {}
    given = {name: str(value).upper() for name, value in config.kafka.items()}
    mechanism = given.get("sasl.mechanism", given.get("sasl.mechanisms", "OAUTHBEARER"))
    if mechanism != "OAUTHBEARER" or not given.get("security.protocol", "SASL_SSL").startswith("SASL"):
        raise SetupError('[oauth] signs in by SASL OAUTHBEARER; remove "security.protocol" and "sasl.mechanism"')
    return {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER", "oauth_cb": refresher(config.oauth)}


def consumer_properties(config: Config) -> dict[str, Any]:
    given = _shared_properties(config) | config.kafka["consumer"]
    classic = _CLASSIC_PROTOCOL_DEFAULTS if given.get("group.protocol", "classic") == "classic" else {}
    fetch = {"fetch.max.bytes": max(_FETCH_BYTES, int(given.get("message.max.bytes", 0)))}
    return {**_CONSUMER_DEFAULTS, **classic, **fetch, **given, **_CONSUMER_RULES}


def producer_properties(config: Config) -> dict[str, Any]:
    return {**_PRODUCER_DEFAULTS, **_shared_properties(config), **config.kafka["producer"], **_PRODUCER_RULES}


def _create(kind: type, properties: dict[str, Any]) -> Any:
    try:
        return kind(properties)
    except KafkaException as error:
        if error.args[0].code() == KafkaError._AUTHENTICATION:  # A new client waits for its first OAuth token.
            raise Outage("broker", "no OAuth token to sign in with") from error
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


def assign(consumer: Consumer, topic: str, offsets: dict[int, int]) -> None:
    """Read these partitions from these offsets, outside any group."""
    with contextlib.suppress(KafkaException):
        consumer.list_topics(topic, 1)  # Or else the consumer looks for their leaders only at its next one-second tick.
    consumer.assign([TopicPartition(topic, partition, offset) for partition, offset in offsets.items()])


def new_producer(config: Config, transactional_id: str | None = None) -> Producer:
    identity = {"transactional.id": transactional_id} if transactional_id else {}
    producer: Producer = _create(Producer, producer_properties(config) | identity)
    return producer


def new_admin(config: Config, **properties: Any) -> AdminClient:
    admin: AdminClient = _create(AdminClient, _shared_properties(config) | _dotted(properties))
    return admin


class Cluster(NamedTuple):
    """A cluster that has just answered. Passing it on saves signing in again, which can take a second."""

    admin: AdminClient
    brokers: dict[int, Any]
    topics: dict[str, Any]


def connect(config: Config) -> Cluster:
    """The cluster's brokers and topics. Raises SetupError if it will not let us in, and Outage if it is silent."""
    if config.oauth:
        fetch_token(config.oauth)
    shared = _shared_properties(config)
    for side in ("consumer", "producer"):
        own = {name: value for name, value in config.kafka[side].items() if name.startswith(_SIGN_IN_PROPERTIES)}
        if own:
            _fetch_metadata(shared | own, f"[kafka.{side}]")
    return _fetch_metadata(shared, "[kafka]")


class _Failures(logging.Handler):
    """Keeps what a client says of its failures, some of which it logs and others it only reports."""

    def __init__(self) -> None:
        super().__init__()
        self.causes: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        _log.debug("%s", line)
        if line.startswith("FAIL"):
            self.causes.append(line.partition("]: ")[2])

    def report(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.causes.append(error.str())


def _fetch_metadata(properties: dict[str, Any], section: str) -> Cluster:
    failures, logger = _Failures(), logging.Logger("connect")
    logger.addHandler(failures)
    listening = {"logger": logger, "log_level": 7, "log.connection.close": True, "error_cb": failures.report}
    admin: AdminClient = _create(AdminClient, properties | listening)
    brokers, causes, started = properties["bootstrap.servers"], failures.causes, time.monotonic()
    # librdkafka retries a refusal as it does an outage, so its failures are looked at between ever longer waits.
    while (waited := time.monotonic() - started) < _CONNECT_SECONDS:
        try:
            found = admin.list_topics(timeout=min(0.25 + 2 * waited, _CONNECT_SECONDS + 0.25 - waited))
            return Cluster(admin, found.brokers, found.topics)
        except KafkaException:
            admin.poll(0.05)
        for pattern, advice in _REFUSALS.items():
            if match := re.search(pattern, "\n".join(causes)):
                raise SetupError(f"{section}: the broker at {brokers} {match.expand(advice)}")
    if always_hangs_up(causes):
        protocol = properties.get("security.protocol", "PLAINTEXT")
        raise SetupError(
            f"{section}: the broker at {brokers} hangs up on every {protocol} connection; "
            'check the port and "security.protocol" (PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL)'
        )
    raise Outage("broker", f"no answer from {brokers}" + (f" ({causes[-1]})" if causes else ""))


def always_hangs_up(causes: list[str]) -> bool:
    """A broker on its way down hangs up too, but then refuses connections. The odd try may fail in other words."""
    hung_up = [bool(_HUNG_UP.search(cause)) for cause in causes]
    return bool(hung_up) and hung_up[-1] and sum(hung_up) > 0.9 * len(causes)


def _dotted(properties: dict[str, Any]) -> dict[str, Any]:
    return {name if name.endswith("_cb") else name.replace("_", "."): value for name, value in properties.items()}
