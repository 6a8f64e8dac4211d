"""Our two tables beside the target: each partition's position, and the outbox of reject records.

Every commit raises a position's version, by compare-and-swap. An outbox entry has the version and position of its
commit, so Kafka's committed position tells which entries reached the rejects topic.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import lz4.frame  # type: ignore[import-untyped]
import psycopg
from psycopg import sql

from stream_ingest.errors import Outage
from stream_ingest.outputs.output import Position
from stream_ingest.outputs.postgres.database import Connection

_CREATE = """
SELECT pg_advisory_xact_lock(hashtext('stream_ingest_offsets'));
CREATE TABLE IF NOT EXISTS {offsets} (
  group_name text, table_name text, topic text, partition int,
  version bigint NOT NULL, next_offset bigint NOT NULL, metadata text NOT NULL, topic_id text NOT NULL,
  set_offset bigint,
  PRIMARY KEY (group_name, table_name, topic, partition));
CREATE TABLE IF NOT EXISTS {outbox} (
  group_name text, table_name text, topic text, partition int,
  version bigint, next_offset bigint NOT NULL, metadata text NOT NULL, parcels bytea[] NOT NULL,
  written timestamptz NOT NULL DEFAULT clock_timestamp(),
  PRIMARY KEY (group_name, table_name, topic, partition, version))
"""
_TRY_RIGHTS = """
INSERT INTO {offsets} SELECT * FROM {offsets} WHERE false; UPDATE {offsets} SET version = 0 WHERE false;
INSERT INTO {outbox} SELECT * FROM {outbox} WHERE false; DELETE FROM {outbox} WHERE false
"""
_KEY = "(group_name, table_name, topic, partition) = (%s, %s, %s, %s)"
_SWAP = """
INSERT INTO {offsets} AS old VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s)
ON CONFLICT (group_name, table_name, topic, partition) DO UPDATE
SET (version, next_offset, metadata, topic_id, set_offset) =
    (excluded.version, excluded.next_offset, excluded.metadata, excluded.topic_id, excluded.set_offset)
WHERE old.version = excluded.version - 1
"""


@dataclass
class Entry:
    """A row of the offsets table."""

    position: Position
    version: int = 0  # 0 while there is no row.
    topic_id: str = ""
    # An offset that another tool set in Kafka and that we started from, until our first commit replaces it there.
    set_offset: int | None = None
    in_outbox: bool = False


def pack(records: list[bytes]) -> bytes:
    parcel: bytes = lz4.frame.compress(b"\n".join(records))
    return parcel


class Ledger:
    def __init__(self, schema: str, group: str, table: str) -> None:
        self._group, self._table = group, table
        self._names = {
            name: sql.Identifier(schema, f"stream_ingest_{name}").as_string() for name in ("offsets", "outbox")
        }

    def create(self, connection: Connection) -> None:
        """Fails where this user may neither create the tables nor use them."""
        query = "SELECT to_regclass(%s) IS NULL OR to_regclass(%s) IS NULL"
        [(missing,)] = connection.execute(query, list(self._names.values()))
        # IF NOT EXISTS alone would still need the right to create.
        connection.execute((_CREATE if missing else _TRY_RIGHTS).format(**self._names))

    def read(self, connection: Connection, place: Position) -> Entry:
        query = "SELECT next_offset, metadata, version, topic_id, set_offset FROM {offsets} WHERE " + _KEY
        if (row := self._run(connection, query, place).fetchone()) is None:
            return Entry(place)
        return Entry(Position(place.topic, place.partition, *row[:2]), *row[2:])

    def advance(self, connection: Connection, entry: Entry, position: Position, parcels: list[bytes]) -> None:
        entry.position, entry.version = position, entry.version + 1
        stamp = (entry.version, position.offset, position.metadata)
        if not self._run(connection, _SWAP, position, *stamp, entry.topic_id, entry.set_offset).rowcount:
            raise Outage("database", f"another worker has loaded {position.topic}/{position.partition} meanwhile")
        # Even an empty entry counts: Kafka's being at its position will show that the earlier ones were relayed.
        if parcels or entry.in_outbox:
            entry.in_outbox = True
            insert = "INSERT INTO {outbox} VALUES (%s, %s, %s, %s, %s, %s, %s, %b)"
            self._run(connection, insert, position, *stamp, parcels)

    def unrelayed(self, connection: Connection, entry: Entry, in_kafka: Position) -> Iterator[list[bytes]]:
        """The records committed after Kafka's position. Those up to it are deleted."""
        query = "SELECT version, next_offset, metadata FROM {outbox} WHERE " + _KEY + " AND version <= %s ORDER BY 1"
        commits = self._run(connection, query, in_kafka, entry.version).fetchall()
        relayed = max((version for version, *position in commits if tuple(position) == in_kafka[2:]), default=0)
        if relayed:
            self._delete(connection, in_kafka, relayed)
        for version in (version for version, *_ in commits if version > relayed):
            entry.in_outbox = True
            query = "SELECT unnest(parcels) FROM {outbox} WHERE " + _KEY + " AND version = %s"
            for (parcel,) in self._run(connection, query, in_kafka, version):
                yield lz4.frame.decompress(parcel).split(b"\n")

    def settle(self, connection: Connection, entry: Entry) -> None:
        """Kafka has committed the entry's position."""
        self._delete(connection, entry.position, entry.version)
        if entry.set_offset is not None:
            update = "UPDATE {offsets} SET set_offset = NULL WHERE " + _KEY + " AND version = %s"
            self._run(connection, update, entry.position, entry.version)

    def waiting_groups(self, connection: Connection, seconds: float) -> list[str]:
        """Every group that has had records of this table in the outbox for so long."""
        query = (
            "SELECT DISTINCT group_name FROM {outbox} WHERE table_name = %s AND now() - written > %s * interval '1s'"
        )
        return [group for (group,) in connection.execute(self._fill(query), [self._table, seconds])]

    def _delete(self, connection: Connection, place: Position, version: int) -> None:
        self._run(connection, "DELETE FROM {outbox} WHERE " + _KEY + " AND version <= %s", place, version)

    def _run(self, connection: Connection, query: str, place: Position, *more: Any) -> psycopg.Cursor[tuple[Any, ...]]:
        return connection.execute(self._fill(query), [self._group, self._table, place.topic, place.partition, *more])

    def _fill(self, query: str) -> str:
        return query.format(**{key: name.replace("%", "%%") for key, name in self._names.items()})
