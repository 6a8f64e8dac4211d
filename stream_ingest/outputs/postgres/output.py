"""Rows, positions and reject records in one database transaction, which commits just before Kafka's."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import psycopg

from stream_ingest.config import Config, Table
from stream_ingest.errors import Outage, SetupError
from stream_ingest.model import Messages
from stream_ingest.outputs.output import Position
from stream_ingest.outputs.postgres.catalog import read_target
from stream_ingest.outputs.postgres.database import Connection, Database
from stream_ingest.outputs.postgres.ledger import Entry, Ledger, pack
from stream_ingest.outputs.postgres.loader import UNDO, Loader
from stream_ingest.outputs.postgres.referee import Referee
from stream_ingest.outputs.sender import Sender
from stream_ingest.pipeline import Batch
from stream_ingest.transform.document import Document
from stream_ingest.transform.loader import read_document

_log = logging.getLogger(__name__)


class PostgresOutput:
    def __init__(self, config: Config, table: Table, sender: Sender) -> None:
        assert table.postgres
        self._group, self._table, self._target_name, self._sender = config.group, table, table.postgres.table, sender
        self._subject = f"table {table.full_name}"
        self._database = Database(table.postgres.url, self._subject)
        self._referee = Referee(config, table)
        self._has_started = False
        # All of these are forgotten at an abort.
        self._loader: Loader | None = None
        self._entries: dict[tuple[str, int], Entry] = {}
        self._parcels: defaultdict[tuple[str, int] | None, list[bytes]] = defaultdict(list)
        self._unsettled: list[Entry] = []
        self._has_savepoint = self._can_unload = False

    def check(self) -> None:
        """Compare the transforms with the table, and try the right to keep our own tables. Changes nothing."""
        with contextlib.closing(self), self._explained():
            self._prepare(self._database.begin())

    def vet(self, documents: list[Document]) -> None:
        with self._explained(), self._database.briefly() as connection:
            target = read_target(connection, self._target_name, self._subject)
        Loader(target).check(documents)

    def waiting_groups(self, seconds: float) -> list[str]:
        with self._explained(), self._database.briefly() as connection:
            self._prepare(connection)
            return self._ledger.waiting_groups(connection, seconds)

    def load(self, batch: Batch) -> None:
        self._can_unload = any(batch.rows)
        if not self._can_unload:
            return
        with self._explained():
            connection = self._database.begin()
            loader = self._prepare(connection)
            connection.execute("RELEASE SAVEPOINT batch; SAVEPOINT batch" if self._has_savepoint else "SAVEPOINT batch")
            self._has_savepoint = True
            loader.load(connection, batch)

    def unload(self) -> None:
        if self._can_unload:
            with self._explained():
                self._database.begin().execute(UNDO)

    def send(self, batch: Batch, records: list[bytes]) -> None:
        self._can_unload = False
        if records:
            source = batch.source
            place = (source.topic, source.partition) if isinstance(source, Messages) else None
            self._parcels[place].append(pack(records))
            self._sender.send_rejects(records)

    def commit(self, positions: list[Position]) -> None:
        """Records go with their own partition's position if that is given, and otherwise with the first."""
        own = {position: self._parcels.pop(position[:2], []) for position in positions}
        for position in positions[:1]:
            own[position] += [parcel for parcels in self._parcels.values() for parcel in parcels]
        self._referee.forget()
        with self._explained():
            connection = self._database.begin()
            # Asked last, when our rows lock the table. A narrowed column would have rounded them.
            if self._prepare(connection).target.is_altered(connection) and self._has_savepoint:
                raise Outage("database", f"{self._subject}: its PostgreSQL table was altered")
            entries = [self._advance(connection, position, own[position]) for position in sorted(own)]
            self._database.commit()
        self._unsettled = [entry for entry in entries if entry.in_outbox or entry.set_offset is not None]
        self._parcels.clear()
        self._has_savepoint = False

    def _advance(self, connection: Connection, position: Position, parcels: list[bytes]) -> Entry:
        entry = self._entries.setdefault(position[:2], Entry(position))
        if position.offset < entry.position.offset:  # The topic may have been recreated under us.
            entry.topic_id = self._referee.topic_id(position.topic)
        self._ledger.advance(connection, entry, position, parcels)
        return entry

    def settle(self) -> None:
        entries, self._unsettled = self._unsettled, []
        if not entries:
            return
        try:
            with self._database.briefly() as connection:
                for entry in entries:
                    self._ledger.settle(connection, entry)
        except psycopg.Error as error:
            self._database.close()
            _log.warning("relayed rejects stay in the outbox until the next commit: %s", self._database.explain(error))
        else:
            for entry in entries:
                entry.in_outbox, entry.set_offset = False, None

    def abort(self) -> None:
        self._database.close()
        self._referee.forget()
        self._loader, self._entries, self._unsettled = None, {}, []
        self._parcels.clear()
        self._has_savepoint = self._can_unload = False

    def recover(self, position: Position) -> Position:
        with self._explained(), self._database.briefly() as connection:
            self._prepare(connection)
            entry = self._entries[position[:2]] = self._ledger.read(connection, position)
            true_position = self._referee.decide(entry, position)
            for records in self._ledger.unrelayed(connection, entry, position):
                self._sender.send_rejects(records)
        if entry.in_outbox and true_position == position:
            # The records must commit with a position, and the caller commits only one that has changed.
            return position._replace(metadata="relayed")
        return true_position

    def close(self) -> None:
        self.abort()

    def _prepare(self, connection: Connection) -> Loader:
        if self._loader is None:
            loader = Loader(read_target(connection, self._target_name, self._subject))
            if not self._has_started:
                loader.check([read_document(Path(file))[0] for file in self._table.transforms])
            self._ledger = Ledger(loader.target.schema, self._group, self._table.full_name)
            self._ledger.create(connection)
            self._loader, self._has_started = loader, True
        return self._loader

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """Once started, a table that no longer fits is waited for like any outage: it may be in mid-migration."""
        try:
            yield
        except (psycopg.Error, SetupError) as error:
            problem = self._database.explain(error) if isinstance(error, psycopg.Error) else error
            if isinstance(problem, SetupError) and self._has_started:
                problem = Outage("database", "; ".join(problem.problems))
            raise problem from None  # The original may quote a row.
