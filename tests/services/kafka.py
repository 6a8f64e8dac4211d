"""Apache Kafka: one node in KRaft mode, run from its own jars."""

import signal
import subprocess
import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from tests.services.java import KAFKA_POM, PARENT_POM, fetch_jars, java
from tests.services.process import built, free_port, listening, wait_until
from tests.services.server import Server

_SETTINGS = {
    "node.id": 1,
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "OPEN",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    # Tests send messages with old timestamps, which retention by time would remove under them.
    "log.retention.ms": -1,
    "log.cleaner.dedupe.buffer.size": 4 * 2**20,
    # The rest shortens what tests of failure wait for.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 5000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "group.coordinator.append.linger.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.min.session.timeout.ms": 1000,
    "group.consumer.session.timeout.ms": 6000,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "group.consumer.heartbeat.interval.ms": 500,
}


class Kafka(Server):
    """`full_jit` makes the broker slower to start and faster to run, for benchmarks. `settings` are the broker's."""

    stop_signal = signal.SIGTERM
    format_options = ()

    def __init__(self, full_jit=False, settings=None):
        super().__init__()
        self.brokers = f"127.0.0.1:{self.port}"
        self.client_properties = {
            "bootstrap.servers": self.brokers,
            "log_level": 0,
            "reconnect.backoff.max.ms": 200,
            "retry.backoff.ms": 20,
        }
        self.listeners = {"OPEN": ("PLAINTEXT", self.port)}
        self.settings = _SETTINGS | (settings or {})
        self._jvm_flags = ["-Xms1g", "-Xmx1g"] if full_jit else ["-Xms256m", "-Xmx1g", "-XX:TieredStopAtLevel=1"]
        self._controller_port = free_port()

    def _properties(self, bind):
        listeners = self.listeners | {"CONTROLLER": ("PLAINTEXT", self._controller_port)}
        return self.settings | {
            "controller.quorum.voters": f"1@127.0.0.1:{self._controller_port}",
            "listeners": ",".join(f"{name}://{bind}:{port}" for name, (_, port) in listeners.items()),
            "advertised.listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, (_, port) in listeners.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, (kind, _) in listeners.items()),
        }

    def prepare(self):
        jars = built("kafka", lambda folder: fetch_jars(KAFKA_POM, folder), KAFKA_POM, PARENT_POM)
        jvm = java(*self._jvm_flags, "-XX:+UseSerialGC", "-cp", jars / "*")
        properties = self._properties("127.0.0.1") | {"log.dirs": self.folder / "data"}
        file = self.folder / "server.properties"
        file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        storage = ["kafka.tools.StorageTool", "format", "--cluster-id", "stream-ingest", "--config", file]
        subprocess.run([*jvm, *storage, *self.format_options], check=True, stdout=subprocess.DEVNULL)
        return [*jvm, "kafka.Kafka", file], {}

    def container(self):
        properties = self._properties("0.0.0.0").items()
        environment = {"KAFKA_" + name.upper().replace(".", "_"): str(value) for name, value in properties}
        return "apache/kafka:4.4.0", self.port, environment, None

    def ready(self):
        if not listening(self.port):
            return False
        self.admin = AdminClient(self.client_properties)
        try:
            return bool(self.admin.list_topics(timeout=5).brokers)
        except KafkaException:
            return False

    def topic(self, prefix, partitions=1, config=None):
        """Create a topic with a name of its own."""
        return self.topics([prefix], partitions, config)[0]

    def topics(self, prefixes, partitions=1, config=None):
        return self.create([f"{prefix}-{uuid.uuid4().hex[:8]}" for prefix in prefixes], partitions, config)

    def create(self, names, partitions=1, config=None):
        """Create topics with exactly these names, and wait until their leaders answer."""
        config = {name: str(value) for name, value in (config or {}).items()}
        for future in self.admin.create_topics([NewTopic(name, partitions, config=config) for name in names]).values():
            future.result()

        def leaders_answer():
            for name in names:  # Or the client would go on trusting an early answer that had no leaders.
                self.admin.list_topics(name, timeout=5)
            ends = {TopicPartition(name, n): OffsetSpec.latest() for name in names for n in range(partitions)}
            return not any(future.exception() for future in self.admin.list_offsets(ends, request_timeout=5).values())

        wait_until(leaders_answer, interval=0.02)
        return names

    def produce(self, topic, messages):
        """Each message is bytes, None, or a dict of `Producer.produce` arguments."""
        failures = []
        producer = Producer(
            self.client_properties
            | {"message.max.bytes": 100 * 2**20, "batch.size": 500_000, "partitioner": "murmur2_random"}
            # One request at a time keeps the order without waiting for an idempotent producer's id.
            | {"max.in.flight": 1, "delivery.report.only.error": True}
            | {"on_delivery": lambda error, _: failures.append(error)}
        )
        for count, message in enumerate(messages, 1):
            producer.produce(topic, **(message if isinstance(message, dict) else {"value": message}))
            if count % 50_000 == 0:
                producer.flush(120)
        if producer.flush(120) or failures:
            raise RuntimeError(f"not every message reached {topic}: {failures[:1]}")

    def read(self, topic):
        """Every committed message, in order within each partition."""
        return list(self.stream(topic))

    def stream(self, topic):
        """Like `read`, for topics too large to hold."""
        unfinished = set(self.admin.list_topics(topic, timeout=30).topics[topic].partitions)
        consumer = Consumer(
            self.client_properties
            | {"group.id": "test-reader", "enable.auto.commit": False, "isolation.level": "read_committed"}
            | {"enable.partition.eof": True, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 5}
        )
        try:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unfinished])
            while unfinished:
                for message in wait_until(lambda: consumer.consume(10_000, 0.02), what=topic, interval=0):
                    if message.error() is None:
                        yield message
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(message.partition())
                    else:
                        raise KafkaException(message.error())
        finally:
            consumer.close()
