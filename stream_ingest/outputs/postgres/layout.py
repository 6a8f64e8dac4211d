"""One transform's columns matched with the table's, and its rows turned into cells."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import astuple

from stream_ingest import jsontext
from stream_ingest.errors import SetupError, suggest
from stream_ingest.model import Fault, FieldError, Row
from stream_ingest.outputs.postgres.catalog import Target
from stream_ingest.outputs.postgres.cells import Inexact, Spelling, advice, spelling
from stream_ingest.transform.document import Document

Cells = tuple[Any, ...]

REPLAY_HINT = "change the table or the transform, then replay"


class Layout:
    def __init__(self, document: Document, target: Target) -> None:
        """Raises SetupError with every mismatch."""
        self.names = [column.name for column in document.output_columns]
        self._spellings: dict[int, Spelling] = {}
        table, problems = f"{target.schema}.{target.name}", []
        for position, column in enumerate(document.output_columns):
            where = f'{document.file}: column "{column.name}"'
            if (found := target.columns.get(column.name)) is None:
                problems.append(f"{where} is not in {table}; add or suppress it{suggest(column.name, target.columns)}")
            elif found.generated:
                problems.append(f"{where} is a generated column of {table}; suppress it")
            elif (how := spelling(column.datatype, found.type)) is None:
                problems.append(
                    f"{where} is {found.declared} in {table}, which cannot hold every {column.datatype.type} of the "
                    f"transform exactly; change the transform's type, or make the column {advice(column.datatype)}"
                )
            elif how != Spelling():
                self._spellings[position] = how
        problems += [
            f'{document.file}: no column "{name}", which is NOT NULL in {table}; add it, or give the table a default'
            for name, column in target.columns.items()
            if column.needs_value and name not in self.names
        ]
        if problems:
            raise SetupError(*problems)

    def cells(self, rows: Sequence[Row]) -> tuple[list[Cells], dict[int, Fault]]:
        """Each row's cells, and by index the faults of rows that must not be sent."""
        tuples = list(map(astuple, rows))
        faults: dict[int, Fault] = {}
        if not self._spellings:
            return tuples, faults
        columns: list[Sequence[Any]] = list(zip(*tuples, strict=True))
        for position, how in self._spellings.items():
            values = columns[position]
            if how.spell or max(map(len, filter(None, values)), default=0) > (how.max_length or 0):
                columns[position] = self._spell(position, values, faults)
        return list(zip(*columns, strict=True)), faults

    def _spell(self, position: int, values: Sequence[Any], faults: dict[int, Fault]) -> list[Any]:
        how = self._spellings[position]
        cell, cells = how.spell if how.spell and how.max_length is None else how.cell, list(values)
        for index, value in enumerate(values):
            if value is not None:
                try:
                    cells[index] = cell(value)
                except Inexact as error:
                    faults.setdefault(index, self._fault(position, value, str(error), REPLAY_HINT))
        return cells

    def nul_fault(self, cells: Cells) -> Fault | None:
        for position, cell in enumerate(cells):
            if cell.__class__ is str and "\0" in cell:
                hint = "remove it with a calculated field, then replay"
                return self._fault(position, cell, "PostgreSQL cannot store the NUL character", hint)
        return None

    def _fault(self, position: int, value: Any, reason: str, hint: str) -> Fault:
        error = FieldError(self.names[position], jsontext.as_text(value), reason, hint)
        return Fault("load", "CONSTRAINT_VIOLATION", reason, [error])
