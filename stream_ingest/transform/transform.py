"""A loaded transform: records in, a row or a fault for each."""

import operator
import pathlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from stream_ingest import jsontext
from stream_ingest.decode.records import Parser
from stream_ingest.model import Fault, Row
from stream_ingest.transform import values
from stream_ingest.transform.automatic import AUTOMATIC, Scope
from stream_ingest.transform.compiler import Doubts, Failures, compile_screen
from stream_ingest.transform.plan import Plan
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.variants import Variants
from stream_ingest.transform.verdict import Judge, unhandled


class SqlLibrary(NamedTuple):
    """A project's SQL functions and dictionaries."""

    project: str = ""
    functions: pathlib.Path | None = None
    dictionaries: pathlib.Path | None = None


class Results(NamedTuple):
    rows: list[Row]  # One per record; None where `faults` has its index.
    faults: dict[int, Fault | None]  # None for a row that is skipped.
    warnings: dict[int, Fault]  # For rows that go on with columns nulled.

    def drop(self, index: int, fault: Fault | None) -> None:
        self.rows[index] = None
        self.faults[index] = fault
        self.warnings.pop(index, None)


class Transform:
    def __init__(self, plan: Plan, parser: Parser, max_depth: int, library: SqlLibrary) -> None:
        self._plan = plan
        self.document = document = plan.document
        self._variants = Variants(plan, parser, max_depth)
        self._judge = Judge(plan)
        self._automatic = [(position, column) for position, column in enumerate(plan.columns) if column.automatic]
        self._published = operator.attrgetter(*(f"c{position}" for position in plan.published), "__class__")
        if document.sql:
            from stream_ingest.transform.sql import SqlStage

            self._sql = SqlStage(document, *library)
            self._screen = compile_screen(plan)
            checks = {
                position: values.bounds_check(column.datatype, plan.now) for position, column in enumerate(plan.columns)
            }
            self._bounds = {position: check for position, check in checks.items() if check}

    def apply(self, records: Sequence[Any], names: tuple[str, ...], scope: Scope) -> Results:
        """`records` are at least one, all of one form, and `names` are as in their Records."""
        automatic = {p: AUTOMATIC[column.automatic](scope, self.document, column) for p, column in self._automatic}
        window = self._judge.time_window(scope)
        rows, doubts, faults = self._variants.run(records, names, automatic, *window)
        results = Results(rows, faults, {})
        self._settle_columns(results, doubts)
        unfinished: Sequence[int]
        if self.document.sql:
            doubtful, unfinished = self._run_sql(results, window), range(len(rows))
        else:
            doubtful = unfinished = list(doubts)
        for index in doubtful:
            if rows[index] and (fault := self._judge.whole_row(rows[index], window, scope)):
                results.drop(index, fault)
        if (row_type := self._plan.row_type) is not self._plan.full_type:
            for index in unfinished:
                rows[index] = rows[index] and row_type(*self._published(rows[index])[:-1])
        return results

    def primary_of(self, row: Row) -> str | None:
        """A finished row's time, if it has one that is published."""
        [text], primary = jsontext.of_rows([row]), self._plan.primary
        return None if primary is None else jsontext.decode(text).get(self._plan.columns[primary].name)

    def _settle_columns(self, results: Results, doubts: Doubts) -> None:
        for index, doubt in doubts.items():
            if isinstance(doubt, Exception):
                results.drop(index, unhandled(doubt, "transform"))
            elif doubt:
                fault, goes_on = self._judge.failed_columns(results.rows[index], doubt)
                if not goes_on:
                    results.drop(index, fault)
                elif index in results.warnings:
                    results.warnings[index].errors += fault.errors
                else:
                    results.warnings[index] = fault

    def _run_sql(self, results: Results, window: tuple[str, str]) -> list[int]:
        """Returns the indexes of the rows that need a verdict."""
        indexes = [index for index, row in enumerate(results.rows) if row]
        rows = list(filter(None, results.rows))
        dropped = self._sql.run(rows) if rows else {}
        for index, row in zip(indexes, rows, strict=True):
            results.rows[index] = row
        for at, fault in dropped.items():
            results.drop(indexes[at], fault)
        if self._bounds:
            self._settle_columns(results, {i: self._check_bounds(row) for i, row in enumerate(results.rows) if row})
        return [indexes[at] for at in self._screen(rows, *window)]

    def _check_bounds(self, row: Row) -> Failures:
        failures: Failures = ()
        for position, check in self._bounds.items():
            if (value := getattr(row, f"c{position}")) is not None:
                try:
                    setattr(row, f"c{position}", check(value))
                except BadValue as error:
                    failures += ((position, value, error),)
                    setattr(row, f"c{position}", None)
        return failures
