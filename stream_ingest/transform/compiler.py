"""Compiles a plan into one straight-line loop over records.

The function is `transform(records, automatic, oldest, newest) -> (rows, doubts, declined)`. `rows` has an entry for
each record. `doubts` maps the index of each row that needs a verdict to its failed columns, or to the exception that
interrupted it; such a row has all its columns, suppressed ones too. `declined` lists the records left unread.
"""

import functools
from collections.abc import Callable
from typing import Any

from stream_ingest.model import Row
from stream_ingest.transform import phases
from stream_ingest.transform.access import MISSING, Access, Value, step_into
from stream_ingest.transform.document import DataType, Path
from stream_ingest.transform.plan import Plan
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.shortcuts import Shortcuts
from stream_ingest.transform.source import Source

type Failures = tuple[tuple[int, Any, BadValue], ...]  # Column position, source value, what was wrong.
type Doubts = dict[int, Failures | Exception]
type Compiled = Callable[[Any, dict[int, Any], str, str], tuple[list[Row], Doubts, list[int]]]

_HAS_NEWEST = "has_newest = newest != '~'"
_CALCULATION_ERRORS = (BadValue, ArithmeticError, TypeError, ValueError, LookupError)


def compile_plan(plan: Plan, access: Access) -> Compiled:
    return _Writer(plan, access).write()


def compile_screen(plan: Plan) -> Callable[[list[Row], str, str], list[int]]:
    """For use after SQL: a function that gives the indexes of the rows that need a verdict."""
    source = Source()
    with source.block("def screen(rows, oldest, newest)"):
        source.add(_HAS_NEWEST)
        source.add(f"return [index for index, row in enumerate(rows) if {' or '.join(_suspicions(plan, 'row.')) or 0}]")
    return source.build("screen", plan.document.name)


def _suspicions(plan: Plan, prefix: str) -> list[str]:
    missing = [f"{prefix}c{position} is None" for position in plan.required]
    primary = f"{prefix}c{plan.primary}"
    return missing + ([] if plan.primary is None else [f"{primary} < oldest", f"has_newest and {primary} > newest"])


def _as_bad_value(error: Exception) -> BadValue:
    if isinstance(error, BadValue):
        return error.with_traceback(None)
    return BadValue(f"expression failed: {error}", f"the expression failed: {error}", "check the types of its inputs")


class _Writer:
    def __init__(self, plan: Plan, access: Access) -> None:
        self.plan, self.access = plan, access
        self.source = Source()
        self.shortcuts = Shortcuts(self.source, plan.last_seconds)
        # A value that needs no work goes straight into the row, unless other code reads it.
        self._cells = [f"c{position}" for position in range(len(plan.columns))]
        self._variables = set(plan.required) | plan.calculation_inputs()

    def write(self) -> Compiled:
        source, columns = self.source, list(enumerate(self.plan.columns))
        source.add(f"BadValue = {source.bind(BadValue)}")
        with source.block("def transform(records, automatic, oldest, newest)"):
            source.add(_HAS_NEWEST)
            source.add("rows, doubts, doubted, declined, bad = [], {}, {}, [], ()", *self.shortcuts.opening())
            for position, column in columns:
                if column.automatic:
                    self._convert(position, Value(f"automatic[{position}]"))
            source.add("always_bad = bad")
            step = phases.rows_at_once(len(columns))
            with source.block(f"for start in range(0, len(records), {step})"):
                source.add(f"some = records[start : start + {step}]")
                with source.block(self.access.loop(source)):
                    self._write_row()
                if self.plan.encodes_at_once:
                    source.add(f"{source.bind(phases.encode_from, 'encode_from')}(start, rows, doubts)")
            with source.block("for index in (*declined, *doubts)"):
                source.add("rows[index] = doubted.get(index)")
            source.add("return rows, doubts, declined")
        return source.build("transform", self.plan.document.name)

    def _write_row(self) -> None:
        source, columns = self.source, list(enumerate(self.plan.columns))
        self.access.open(source)
        with source.block("try"):
            source.add("bad = always_bad")
            for position, column in columns:
                if not column.automatic and not column.calculated:
                    self._convert(position, self._input(position))
            for position, column in columns:
                if column.calculated and not column.automatic:
                    self._calculate(position)
            self._append_row()
        with source.block("except Exception as error"):
            source.add("doubts[len(rows)] = error", "rows.append(None)")

    def _input(self, position: int) -> Value:
        column = self.plan.columns[position]
        if column.catch_all:
            return self.access.unread(self.plan.columns, self.plan.input_paths)
        first, *others = [value for value in self.access.of_column(column) if value != MISSING] or [MISSING]
        if not others:
            return first
        self.source.add(f"found = {first.code}")
        for other in others:
            with self.source.block("if found is None"):
                self.source.add(f"found = {other.code}")
        return Value("found")

    def _convert(self, position: int, value: Value) -> None:
        column = self.plan.columns[position]
        lines = self.shortcuts.conversion(value, position, column.datatype, self.plan.readers[position])
        if lines or position in self._variables:
            self.source.add(f"c{position} = {value.code}  # {column.name!r}", *lines)
        else:
            self._cells[position] = value.code

    def _calculate(self, position: int) -> None:
        source = self.source
        if script := self.plan.scripts.get(position):
            code = f"{source.bind(script, 'script')}({', '.join(f'c{read}' for read in script.reads)})"
        else:
            reference = functools.partial(self._reference, position)
            code = self.plan.expressions[position].source(reference, source.bind, self.plan.now)
        with source.block("try"):
            source.add(f"result = {code}")
            with source.block("if result.__class__ is str and not result.isascii()"):
                source.add("result.encode()  # Raises for half of a surrogate pair.")
        with source.block(f"except {source.bind(_CALCULATION_ERRORS, 'errors')} as error"):
            source.add(f"bad += (({position}, None, {source.bind(_as_bad_value)}(error)),)", f"c{position} = None")
        with source.block("else"):
            self._convert(position, Value("result"))

    def _reference(self, reader: int, path: Path) -> tuple[str, DataType | None]:
        position = self.plan.column_named(path, reader)
        if position is None:
            return self.access.at(path).code, None
        code = f"c{position}"
        for step in path[1:]:
            code = f"{self.source.bind(step_into, 'step_into')}({code}, {step!r})"
        return code, self.plan.columns[position].datatype if len(path) == 1 else None

    def _append_row(self) -> None:
        plan, source = self.plan, self.source
        full = f"{source.bind(plan.full_type, 'Row')}({', '.join(self._cells)})"
        row = f"{source.bind(plan.row_type, 'Row')}({', '.join(self._cells[position] for position in plan.published)})"
        # SQL may still fill or change any column, so such rows are screened after it.
        with source.block(f"if {' or '.join(['bad', *([] if plan.document.sql else _suspicions(plan, ''))])}"):
            source.add("doubts[len(rows)] = bad", f"doubted[len(rows)] = {full}", "rows.append(None)")
        with source.block("else"):
            source.add(f"rows.append({full if plan.document.sql else row})")
