"""Where good rows go: a Kafka topic or a PostgreSQL table."""

from typing import TYPE_CHECKING

from stream_ingest.config import Config, Table
from stream_ingest.errors import import_extra
from stream_ingest.outputs.kafka import KafkaOutput
from stream_ingest.outputs.output import Output, Position
from stream_ingest.outputs.sender import Sender

if TYPE_CHECKING:
    from stream_ingest.outputs.postgres import PostgresOutput

__all__ = ["Output", "Position", "Sender", "new_output", "postgres_output"]


def new_output(config: Config, table: Table, sender: Sender) -> Output:
    """Touches no network."""
    return postgres_output(config, table, sender) if table.postgres else KafkaOutput(table, sender)


def postgres_output(config: Config, table: Table, sender: Sender) -> PostgresOutput:
    import_extra("psycopg", "postgres")
    from stream_ingest.outputs.postgres import PostgresOutput

    return PostgresOutput(config, table, sender)
