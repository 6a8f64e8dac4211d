"""The producer, and the transaction in which rows, rejects and offsets commit together."""

import contextlib
import logging
import operator
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from itertools import islice, repeat, starmap
from typing import Any, NamedTuple

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import ResourceType  # type: ignore[attr-defined]

from stream_ingest import clients
from stream_ingest.config import Config
from stream_ingest.errors import Outage, SetupError
from stream_ingest.model import Headers
from stream_ingest.outputs.output import Position
from stream_ingest.outputs.topics import TopicRules, describe, topic_rules, written_topics
from stream_ingest.outputs.turns import ANY_PARTITION, Turns

_log = logging.getLogger(__name__)

_CALL_SECONDS = 10
_PATIENCE_SECONDS = 60
_LARGEST_MESSAGE = 16 * 2**20  # Half the producer's queue.
_USUAL_TIMEOUT_MS, _LONGEST_TIMEOUT_MS = 60_000, 900_000  # The defaults of the client, and of a broker's cap.
_USE_AT_LEAST_ONCE = 'or set delivery = "at-least-once", under which a crash can repeat rows'


class Outgoing(NamedTuple):
    """Messages, a list per part."""

    values: list[Any]
    timestamps: list[int]  # 0 for the present.
    keys: list[bytes | None] | None = None
    headers: list[Headers | None] | None = None


class Sender:
    """Without a transactional id it is at least once: the same calls, but an abort takes nothing back."""

    def __init__(self, config: Config, transactional_id: str | None) -> None:
        self._config, self._id = config, transactional_id
        self._producer: Producer | None = None
        self._turns = Turns()
        self._open = False
        self._cpu_at_start = 0.0
        self._timeout_ms = 0  # Until the first connection.
        self._failures: list[KafkaError] = []
        self.rules: dict[str, TopicRules] = {}

    @property
    def is_connected(self) -> bool:
        return self._producer is not None

    def connect(self, cluster: clients.Cluster | None = None) -> None:
        """Fences any earlier owner of the id, and settles its open transaction. Raises Outage or SetupError."""
        config = self._config
        given = clients.producer_properties(config)
        ceiling = int(given.get("message.max.bytes", _LARGEST_MESSAGE))
        self.rules = {
            topic: rules._replace(max_bytes=min(rules.max_bytes, ceiling))
            for topic, rules in topic_rules(cluster or clients.connect(config), written_topics(config)).items()
        }
        failures: list[KafkaError] = []
        self._failures = failures
        timeout = self._timeout_ms or given.get("transaction.timeout.ms", _USUAL_TIMEOUT_MS)
        own = {
            "message.max.bytes": max(1000, *(rules.max_bytes for rules in self.rules.values())),
            # A broker applies its limit to whole batches.
            "batch.size": min(int(given.get("batch.size", 1_000_000)), *map(self.room, self.rules)),
            "transaction.timeout.ms": timeout,
            "on_delivery": lambda error, _: failures.append(error) if not failures else None,
        }
        kafka = config.kafka | {"producer": config.kafka["producer"] | own}
        producer = clients.new_producer(msgspec.structs.replace(config, kafka=kafka), self._id)
        if self._id:
            try:
                producer.init_transactions(_CALL_SECONDS)
            except KafkaException as error:
                raise self._explain_refusal(error.args[0]) from error
        self._producer, self._turns, self._timeout_ms = producer, Turns(), int(timeout)

    def _explain_refusal(self, error: KafkaError) -> Exception:
        if error.code() in (KafkaError._UNSUPPORTED_FEATURE, KafkaError.UNSUPPORTED_VERSION):
            return SetupError(f"this broker has no transactions; use Apache Kafka 2.5 or later, {_USE_AT_LEAST_ONCE}")
        if error.code() in (KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED):
            return SetupError(f'not allowed to use the transactional id "{self._id}"; grant Write and Describe on it')
        if error.code() == KafkaError.INVALID_TRANSACTION_TIMEOUT:
            return SetupError('"transaction.timeout.ms" is above the broker\'s transaction.max.timeout.ms; lower it')
        cluster = clients.connect(self._config)
        [settings] = describe(cluster, ResourceType.BROKER, [str(min(cluster.brokers))]).values()
        copies = int(settings.get("transaction.state.log.replication.factor", 1))
        if "__transaction_state" not in cluster.topics and copies > len(cluster.brokers):
            return SetupError(
                f"this cluster cannot start transactions: their log needs {copies} brokers, and it has "
                f"{len(cluster.brokers)}; lower the brokers' transaction.state.log.replication.factor and "
                f"transaction.state.log.min.isr, {_USE_AT_LEAST_ONCE}"
            )
        return Outage("broker", f"transactions did not start: {error.str()}")

    def room(self, topic: str) -> int:
        """The most bytes of key, value and headers in one message, leaving some for framing and for compression."""
        limit = self.rules[topic].max_bytes
        return limit - 256 - limit // 500

    def send(self, topic: str, messages: Outgoing) -> None:
        values, timestamps, keys, headers = messages
        if not timestamps:
            return
        producer = self._begin()
        partition = ANY_PARTITION if keys else self._turns.next_partition(producer, topic)
        start, deadline = 0, time.monotonic() + _PATIENCE_SECONDS
        while True:
            unsent, nothing = iter(timestamps), repeat(None)
            arguments = [repeat(topic), values, keys or nothing, repeat(partition), nothing, nothing, unsent]
            calls = zip(*arguments, *filter(None, [headers]), strict=False)
            try:
                # Positional, and looped in C, for speed.
                deque(starmap(producer.produce, islice(calls, start, None) if start else calls), 0)
                break
            except BufferError:
                start = len(timestamps) - operator.length_hint(unsent) - 1
                producer.poll(0.005)
                if time.monotonic() > deadline:
                    raise Outage("broker", f"{topic} took no messages for {_PATIENCE_SECONDS} s") from None
        producer.poll(0)

    def send_rejects(self, records: list[bytes]) -> None:
        self.send(self._config.rejects.topic, Outgoing(records, [0] * len(records)))

    def commit(self, positions: Sequence[Position] = (), consumer: Consumer | None = None, member: Any = None) -> None:
        """`member` is the consumer's group metadata from when it still surely owned these partitions."""
        offsets = [TopicPartition(*position) for position in positions]
        producer = self._begin()
        if self._id:
            if offsets:
                self._until_answered(lambda: producer.send_offsets_to_transaction(offsets, member, _CALL_SECONDS))
            self._until_answered(lambda: producer.commit_transaction(_CALL_SECONDS))
        else:
            if producer.flush(_PATIENCE_SECONDS):
                raise Outage("broker", f"messages were not acknowledged in {_PATIENCE_SECONDS} s")
            if self._failures:
                raise KafkaException(self._failures[0])
            if consumer is not None and offsets:  # Last, so that a crash above repeats rows and loses none.
                for result in consumer.commit(offsets=offsets, asynchronous=False) or ():
                    if result.error:
                        raise KafkaException(result.error)
        self._open = False

    def abort(self) -> KafkaError | None:
        """Returns the fatal error or first failed delivery, if any. Afterwards `connect` may be needed again."""
        if (producer := self._producer) is None or not self._open:
            return None
        self._open = False
        try:
            producer.poll(0)
        except KafkaException as fatal:  # Such as being fenced. Other calls may only say that there was one.
            self._failures.insert(0, fatal.args[0])
        failure, needs_longer = next(iter(self._failures), None), self._allow_longer()
        try:
            if self._id:
                producer.abort_transaction(_CALL_SECONDS)
            if self._id and not failure and not needs_longer:
                self._failures.clear()  # An abort fails the messages that were still queued.
                return None
        except KafkaException:
            pass  # The next owner of the id aborts it.
        self.close()
        return failure

    def _allow_longer(self) -> bool:
        """A message commits whole, so one that outlasts the timeout would be tried for ever. Waiting does not count."""
        worked_ms = (time.process_time() - self._cpu_at_start) * 1000
        if not self._id or worked_ms < self._timeout_ms / 4 or self._timeout_ms >= _LONGEST_TIMEOUT_MS:
            return False
        self._timeout_ms = min(4 * self._timeout_ms, _LONGEST_TIMEOUT_MS)
        _log.warning("a transaction failed after much work; each may now take %d s", self._timeout_ms // 1000)
        return True

    def close(self) -> None:
        if (producer := self._producer) is not None:
            self._producer = None
            with contextlib.suppress(KafkaException):
                producer.purge(blocking=False)
                producer.poll(0)

    def _begin(self) -> Producer:
        if self._producer is None:
            raise Outage("broker", "not connected")
        if not self._open:
            self._open, self._cpu_at_start = True, time.process_time()
            if self._id:
                self._producer.begin_transaction()
        return self._producer

    def _until_answered(self, call: Callable[[], None]) -> None:
        """A call that timed out goes on in the background, so it is repeated and never taken to have failed."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            answer = _in_background(call)
            # When the group's coordinator dies, librdkafka 2.16 can ignore the timeout and never return.
            if not wait([answer], _CALL_SECONDS + 2).done:
                self._producer, self._open = None, False  # Its successor fences it, and settles its transaction.
                raise Outage("broker", "a transaction got no answer, so its producer is replaced")
            try:
                return answer.result()
            except KafkaException as error:
                if not error.args[0].retriable() or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)


def _in_background(call: Callable[[], None]) -> Future[None]:
    """Not in a pool, whose threads would be waited for at exit."""
    answer: Future[None] = Future()

    def run() -> None:
        try:
            call()
        except Exception as error:
            answer.set_exception(error)
        else:
            answer.set_result(None)

    threading.Thread(target=run, name="transaction", daemon=True).start()
    return answer
