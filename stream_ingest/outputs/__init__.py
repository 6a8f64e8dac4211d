"""Where good rows go: a Kafka topic or a PostgreSQL table."""

from stream_ingest.config import Config, Table
from stream_ingest.errors import import_extra
from stream_ingest.outputs.kafka import KafkaOutput
from stream_ingest.outputs.output import Output, Position
from stream_ingest.outputs.sender import Sender

__all__ = ["Output", "Position", "Sender", "new_output"]


def new_output(config: Config, table: Table, sender: Sender) -> Output:
    """Touches no network."""
    if not table.postgres:
        return KafkaOutput(table, sender)
    import_extra("psycopg", "postgres")
    from stream_ingest.outputs.postgres import PostgresOutput

    return PostgresOutput(config, table, sender)
