"""Puts a batch's rows in the table: by COPY, or through the sieve while the table is refusing some."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import compress

import psycopg
from psycopg import sql

from stream_ingest.errors import SetupError
from stream_ingest.model import Fault, Row
from stream_ingest.outputs.postgres.catalog import Target
from stream_ingest.outputs.postgres.database import Connection, is_rows_fault
from stream_ingest.outputs.postgres.layout import Cells, Layout
from stream_ingest.outputs.postgres.sieve import Sieve
from stream_ingest.pipeline import Batch
from stream_ingest.transform.document import Document

UNDO = "ROLLBACK TO SAVEPOINT batch"


class Loader:
    def __init__(self, target: Target) -> None:
        self.target = target
        self._layouts: dict[type, Layout] = {}
        self._expects_refusals = False

    def check(self, documents: Sequence[Document]) -> None:
        problems: list[str] = []
        for document in documents:
            try:
                Layout(document, self.target)
            except SetupError as error:
                problems += error.problems
        if problems:
            raise SetupError(*problems)

    def load(self, connection: Connection, batch: Batch) -> None:
        """Called just after the savepoint that UNDO returns to."""
        indexes, rows = list(compress(range(len(batch)), batch.rows)), list(filter(None, batch.rows))
        layouts, kinds, cells, faults = self._spell(rows)
        if faults:
            for at, fault in faults.items():
                batch.refuse(indexes[at], fault)
            kept = [at not in faults for at in range(len(rows))]
            indexes, kinds = list(compress(indexes, kept)), list(compress(kinds, kept))
            cells = list(compress(cells, kept))
        faults = self._insert(connection, layouts, kinds, cells)
        self._expects_refusals = bool(faults)
        for at, fault in faults.items():
            batch.refuse(indexes[at], fault)

    def _spell(self, rows: list[Row]) -> tuple[list[Layout], list[int], list[Cells], dict[int, Fault]]:
        """The layouts in use; each row's index among them, and its cells; and the faults of rows that have none."""
        types = list(map(type, rows))
        distinct = list(dict.fromkeys(types))
        for row_type in distinct:
            if row_type not in self._layouts:
                self._layouts[row_type] = Layout(rows[types.index(row_type)].document, self.target)
        layouts = [self._layouts[row_type] for row_type in distinct]
        if len(layouts) == 1:
            return layouts, [0] * len(rows), *layouts[0].cells(rows)
        kinds = list(map(distinct.index, types))
        streams = []
        faults: dict[int, Fault] = {}
        for kind, layout in enumerate(layouts):
            places = list(compress(range(len(rows)), map(kind.__eq__, kinds)))
            cells, found = layout.cells([rows[at] for at in places])
            streams.append(iter(cells))
            faults |= {places[at]: fault for at, fault in found.items()}
        return layouts, kinds, [next(streams[kind]) for kind in kinds], faults

    def _insert(
        self, connection: Connection, layouts: list[Layout], kinds: list[int], cells: list[Cells]
    ) -> dict[int, Fault]:
        if not self._expects_refusals:
            try:
                for kind, layout in enumerate(layouts):
                    self._copy(connection, layout, compress(cells, map(kind.__eq__, kinds)))
                return {}
            except psycopg.Error as error:
                _undo_refusal(connection, error)
        try:
            return Sieve(self.target, layouts, one_by_one=False).load(connection, kinds, cells)
        except psycopg.Error as error:  # Rows that had passed were refused when inserted again.
            _undo_refusal(connection, error)
        return Sieve(self.target, layouts, one_by_one=True).load(connection, kinds, cells)

    def _copy(self, connection: Connection, layout: Layout, rows: Iterable[Cells]) -> None:
        names = sql.SQL(", ").join(map(sql.Identifier, layout.names))
        with connection.cursor().copy(sql.SQL("COPY {} ({}) FROM STDIN").format(self.target.identifier, names)) as copy:
            deque(map(copy.write_row, rows), 0)


def _undo_refusal(connection: Connection, error: psycopg.Error) -> None:
    if not is_rows_fault(error):
        raise error
    connection.execute(UNDO)
