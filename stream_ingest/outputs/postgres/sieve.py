"""Loads rows of which the table refuses some, in one statement and in linear time.

A PL/pgSQL block inserts row after row in a subtransaction. A refusal undoes that run, but its variables survive: they
name the row, and hold those before it, which are inserted again outside any subtransaction. So each row is tried in
input order, none is inserted more than twice, and only the last subtransaction outlives its run.

A block takes no arguments and returns nothing, so both pass through settings. Unlike a function or a staging table,
that needs no right beyond INSERT.
"""

import re
from collections.abc import Sequence
from itertools import chain

import msgspec
from psycopg import sql

from stream_ingest import jsontext
from stream_ingest.model import Code, Fault, FieldError
from stream_ingest.outputs.postgres.catalog import Target
from stream_ingest.outputs.postgres.database import NOT_THE_ROWS_FAULT, Connection
from stream_ingest.outputs.postgres.layout import REPLAY_HINT, Cells, Layout

# Assigning text to a field applies the column's own rules, where a cast would cut it to fit.
_BLOCK = """#variable_conflict use_variable
DECLARE
  cells text[] := array(SELECT json_array_elements_text(current_setting('stream_ingest.cells')::json));
  kinds int[] := current_setting('stream_ingest.kinds');
  total int := cardinality(kinds);
  at int := 1; first int; base int; new_row {table}; passed {table}[]; refusals text[] := '{{}}';
  broken text; blamed text; detail text; context text;
BEGIN
  WHILE at <= total LOOP
    first := at; passed := '{{}}';
    BEGIN
      WHILE at <= total LOOP
        base := (at - 1) * {width};
        CASE kinds[at] {attempts} END CASE;
        passed := array_append(passed, new_row);
        at := at + 1;
      END LOOP;
    EXCEPTION WHEN OTHERS OR ASSERT_FAILURE THEN
      IF left(SQLSTATE, 2) = ANY ({not_the_rows_fault}) THEN RAISE; END IF;
      GET STACKED DIAGNOSTICS broken = CONSTRAINT_NAME, blamed = COLUMN_NAME, detail = PG_EXCEPTION_DETAIL,
        context = PG_EXCEPTION_CONTEXT;
      refusals := array_append(
        refusals, ARRAY[(at - 1)::text, SQLSTATE, left(SQLERRM, 500), broken, blamed, left(detail, 500),
                        right(context, 200)]::text);
      IF at > first THEN {again} END IF;
      at := at + 1;
    END;
  END LOOP;
  PERFORM set_config('stream_ingest.refusals',
    (SELECT coalesce(json_agg(refusal::text[]), '[]') FROM unnest(refusals) AS refusal)::text, true);
END"""
_ONE_BY_ONE = "FOR n IN first .. at - 1 LOOP new_row := passed[n - first + 1]; CASE kinds[n] {} END CASE; END LOOP;"
_GIVE = (
    "SELECT set_config('stream_ingest.cells', %b, true) IS NULL, set_config('stream_ingest.kinds', %b, true) IS NULL"
)
_ASSIGNMENT = re.compile(r":= cells\[base \+ (\d+)\];$")
_LINE_NUMBER = re.compile(r"inline_code_block\D+(\d+)")
_NOT_NULL = "23502"


class Sieve:
    def __init__(self, target: Target, layouts: Sequence[Layout], one_by_one: bool) -> None:
        """`one_by_one` repeats the rows that passed exactly as they were tried, for triggers that can tell."""
        self._target, self._layouts = target, layouts
        self._width = max(len(layout.names) for layout in layouts)
        self._table = target.identifier.as_string()
        attempts, inserts = [], []
        for kind, layout in enumerate(layouts):
            fields = [f"new_row.{name}" for name in _quoted(layout)]
            assignments = "".join(f"\n{field} := cells[base + {n}];" for n, field in enumerate(fields, 1))
            insert = f"{self._insert(layout)} VALUES ({', '.join(fields)});"
            attempts.append(f"WHEN {kind} THEN{assignments}\n{insert}")
            inserts.append(f"WHEN {kind} THEN {insert}")
        if one_by_one or len(layouts) > 1:
            again = _ONE_BY_ONE.format(" ".join(inserts))
        else:
            selected = ", ".join(f"each_row.{name}" for name in _quoted(layouts[0]))
            again = f"{self._insert(layouts[0])} SELECT {selected} FROM unnest(passed) AS each_row;"
        self._block = _BLOCK.format(
            table=self._table,
            width=self._width,
            attempts=" ".join(attempts),
            again=again,
            not_the_rows_fault=f"'{{{','.join(NOT_THE_ROWS_FAULT)}}}'",
        )
        # An error's context gives its line, and so the column whose assignment failed.
        lines = enumerate(map(_ASSIGNMENT.search, self._block.split("\n")), 1)
        self._positions = {str(number): int(match[1]) - 1 for number, match in lines if match}

    def _insert(self, layout: Layout) -> str:
        return f"INSERT INTO {self._table} ({', '.join(_quoted(layout))}) OVERRIDING SYSTEM VALUE"

    def load(self, connection: Connection, kinds: list[int], rows: list[Cells]) -> dict[int, Fault]:
        """Row i has layout `kinds[i]`. Returns the faults of those refused, by index."""
        faults: dict[int, Fault] = {}
        if len(self._layouts) > 1:
            rows = [cells + (None,) * (self._width - len(cells)) for cells in rows]
        sent: Sequence[int] = range(len(rows))
        encoded = jsontext.encode(list(chain.from_iterable(rows)))
        if b"\\u0000" in encoded:
            faults = {i: fault for i in sent if (fault := self._layouts[kinds[i]].nul_fault(rows[i]))}
            sent = [index for index in sent if index not in faults]
            encoded = jsontext.encode([cell for index in sent for cell in rows[index]])
        connection.execute(_GIVE, [encoded.decode(), "{" + str([kinds[index] for index in sent])[1:-1] + "}"])
        connection.execute(sql.SQL("DO {}").format(self._block))
        [(refusals,)] = connection.execute("SELECT current_setting('stream_ingest.refusals')")
        for number, *refusal in msgspec.json.decode(refusals):
            index = sent[int(number)]
            faults[index] = self._fault(self._layouts[kinds[index]].names, rows[index], refusal)
        return faults

    def _fault(self, names: list[str], cells: Cells, refusal: list[str]) -> Fault:
        state, reason, constraint, column, detail, context = refusal
        line = _LINE_NUMBER.search(context)
        if line and line[1] in self._positions:
            columns = [names[self._positions[line[1]]]]
        else:
            columns = [column] if column else self._target.constraints.get(constraint, [])
        values = [cells[names.index(name)] for name in columns if name in names]
        shown = values[0] if len(values) == 1 else values or None
        if constraint and constraint not in reason:
            reason += f' (constraint "{constraint}")'
        message = f"{reason}: {detail}" if detail else reason
        error = FieldError(", ".join(columns), None if shown is None else jsontext.as_text(shown), message, REPLAY_HINT)
        code: Code = "NOT_NULL_CONSTRAINT_VIOLATION" if state == _NOT_NULL else "CONSTRAINT_VIOLATION"
        return Fault("load", code, reason, [error])


def _quoted(layout: Layout) -> list[str]:
    return [sql.Identifier(name).as_string() for name in layout.names]
