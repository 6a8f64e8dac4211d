"""Rows to a PostgreSQL table. Importing this needs the `postgres` extra."""

from stream_ingest.outputs.postgres.output import PostgresOutput

__all__ = ["PostgresOutput"]
