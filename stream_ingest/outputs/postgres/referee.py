"""Decides between Kafka's position and the database's, where they differ.

The database's is the true one, since it commits with the rows. Kafka's wins only where the offsets have been given a
new meaning: an operator reset them, or the topic is another of the same name.
"""

import logging
from functools import cached_property

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from stream_ingest import clients
from stream_ingest.config import Config, Table
from stream_ingest.outputs.output import Position
from stream_ingest.outputs.postgres.ledger import Entry
from stream_ingest.rejects.broker import new_surveyor, topic_state

_log = logging.getLogger(__name__)

_QUERY_SECONDS = 5


class Referee:
    def __init__(self, config: Config, table: Table) -> None:
        self._config, self._table = config, table
        self._topic_ids: dict[str, str] = {}

    def decide(self, entry: Entry, in_kafka: Position) -> Position:
        """Also brings the entry's notes about Kafka up to date."""
        saved, topic_id = entry.position, self.topic_id(in_kafka.topic)
        set_by_hand = in_kafka.offset >= 0 and not in_kafka.metadata  # Tools commit no metadata, and we always do.
        name, position = f"{in_kafka.topic}/{in_kafka.partition}", saved
        if entry.topic_id and topic_id and entry.topic_id != topic_id:
            _log.warning("%s is a new topic, so its position in PostgreSQL no longer applies", name)
            position = in_kafka
        elif set_by_hand and saved.metadata and in_kafka.offset != entry.set_offset and self._still_holds(in_kafka):
            _log.warning("%s was reset from offset %d to %d", name, saved.offset, in_kafka.offset)
            position = in_kafka
        elif in_kafka.offset > saved.offset and self._table.reads(in_kafka.topic):
            _log.warning("PostgreSQL holds %s only up to offset %d, so it is read from there", name, saved.offset)
        entry.topic_id = topic_id or entry.topic_id
        entry.set_offset = in_kafka.offset if set_by_hand else None
        return position

    def topic_id(self, topic: str) -> str:
        """Empty where it is not an input, or the broker does not say."""
        if topic not in self._topic_ids and self._table.reads(topic):
            state = topic_state(self._admin, topic)
            self._topic_ids[topic] = state.id if state else ""
        return self._topic_ids.get(topic, "")

    def forget(self) -> None:
        self._topic_ids.clear()

    @cached_property
    def _admin(self) -> AdminClient:
        return new_surveyor(self._config)

    def _still_holds(self, position: Position) -> bool:
        """A worker that froze after reading a reset offset must not obey it a second time."""
        consumer = clients.new_consumer(self._config, self._config.group)
        try:
            [now] = consumer.committed([TopicPartition(position.topic, position.partition)], _QUERY_SECONDS)
        finally:
            consumer.close()
        if now.error:
            raise KafkaException(now.error)
        return now.offset == position.offset and not now.metadata
