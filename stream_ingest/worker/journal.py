"""The commits of an `ingest`, numbered so that it can tell after a failure whether the last one went through.

The number is kept like any position. Kafka takes offsets only for topics that exist, so it is an offset of the rejects
topic, in a group of its own for each ingest identity and table.
"""

import logging
import time
from contextlib import closing

import msgspec
from confluent_kafka import KafkaError

from stream_ingest import clients
from stream_ingest.config import Config, Table
from stream_ingest.outputs import Position, Sender, new_output, postgres_output
from stream_ingest.rejects.broker import broker_outages
from stream_ingest.worker.assignment import committed_positions
from stream_ingest.worker.history import new_instance

_log = logging.getLogger(__name__)

ROLE = "ingest"
_ABANDONED_SECONDS = 2  # A live ingest empties its outbox within moments.


class Journal:
    def __init__(self, config: Config, table: Table, name: str) -> None:
        """`name` is the identity's. Methods raise Outage or KafkaException, after which `abort` and `open` follow."""
        self._config = msgspec.structs.replace(config, group=f"{name}.{table.full_name}", tables=[table])
        self.sender = Sender(self._config, name if config.delivery == "exactly-once" else None)
        self.output = new_output(self._config, table, self.sender)
        self._consumer = clients.new_consumer(config, self._config.group)
        self._token = new_instance()
        self.position: Position | None = None  # The last one committed; None unless open.

    def open(self) -> None:
        """Find out what is committed, and finish a commit that reached the database but not Kafka."""
        if not self.sender.is_connected:
            self.sender.connect()
        [in_kafka] = committed_positions(self._consumer, [(self._config.rejects.topic, 0)])
        if (position := self.output.recover(in_kafka)) != in_kafka:
            self.commit(position._replace(offset=max(position.offset, 0)))
        self.position = position

    def next_position(self) -> Position:
        assert self.position
        return self.position._replace(offset=max(self.position.offset, 0) + 1, metadata=self._token)

    def commit(self, position: Position) -> None:
        self.output.commit([position])
        self.sender.commit([position], self._consumer, self._consumer.consumer_group_metadata())
        self.output.settle()
        self.position = position

    def abort(self) -> KafkaError | None:
        """Returns the first failed delivery, if any."""
        self.position = None
        self.output.abort()
        failure = self.sender.abort()
        self.sender.close()  # Connecting again settles a transaction whose fate we did not learn.
        return failure

    def close(self) -> None:
        self.abort()
        self.output.close()
        self._consumer.close()


def relay_abandoned(config: Config, table: Table) -> None:
    """Put on the topic the rejects that killed ingests left in a database's outbox. Raises Outage or SetupError.

    Taking the id of one that is only slow is safe: it is fenced, and starts again from what is committed.
    """
    if not table.postgres:
        return
    if _waiting_ingests(config, table, 0):
        time.sleep(_ABANDONED_SECONDS)
        for name in _waiting_ingests(config, table, _ABANDONED_SECONDS):
            _log.info("relaying the rejects that %s left in the outbox of %s", name, table.full_name)
            with closing(Journal(config, table, name)) as journal, broker_outages():
                journal.open()


def _waiting_ingests(config: Config, table: Table, seconds: float) -> list[str]:
    with closing(postgres_output(config, table, Sender(config, None))) as output:
        names = [group.removesuffix(f".{table.full_name}") for group in output.waiting_groups(seconds)]
    return [name for name in names if name.startswith(f"{config.group}.{ROLE}.")]
