"""Rejects as flat rows: for a spreadsheet, and for SQL."""

import csv
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

from stream_ingest import jsontext
from stream_ingest.errors import SetupError
from stream_ingest.model import FieldError, Reject

SCHEMA = {
    "id": "String",
    "time": "DateTime64(3, 'UTC')",
    "project": "String",
    "table": "String",
    "outcome": "String",
    "stage": "String",
    "code": "String",
    "reason": "String",
    "column": "String",
    "value": "Nullable(String)",
    "message": "String",
    "hint": "String",
    "errors": "Array(Tuple(column String, value Nullable(String), message String, hint String))",
    "run": "String",
    "transform": "String",
    "transform_hash": "String",
    "topic": "Nullable(String)",
    "partition": "Nullable(Int32)",
    "offset": "Nullable(Int64)",
    "row": "Nullable(Int64)",
    "key": "Nullable(String)",
    "file": "Nullable(String)",
    "line": "Nullable(Int64)",
    "raw": "String",
    "raw_encoding": "String",
}

_NO_ERROR = FieldError("", None, "")
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f]*[=+\-@＝＋－＠]")
_SELECT = re.compile(r"(select|with)\b", re.IGNORECASE)


def flatten(r: Reject) -> tuple[Any, ...]:
    """In the order of SCHEMA."""
    error, at = r.errors[0] if r.errors else _NO_ERROR, r.origin
    return (
        *(r.id, r.time, r.project, r.table, r.outcome, r.stage, r.code, r.reason),
        *(error.column, error.value, error.message, error.hint, r.errors, r.run, r.transform, r.transform_hash),
        *(at.topic, at.partition, at.offset, at.row, at.key, at.file, at.line, r.raw, r.raw_encoding),
    )


def write_csv(rejects: Iterable[Reject], out: TextIO, spell: Callable[[str], str] = str) -> None:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe. `spell` is applied to all text."""

    def cell(value: Any) -> Any:
        if isinstance(value, list):
            value = jsontext.encode(value).decode()
        if not isinstance(value, str):
            return value
        return spell("'" + value if _FORMULA.match(value) else value)

    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerow(SCHEMA)
    writer.writerows(map(cell, flatten(reject)) for reject in rejects)


def query(rejects: Iterable[Reject], sql: str) -> Iterator[list[Any]]:
    """Run ClickHouse SQL over a table named `rejects`. Gives the result's column names, and then its rows."""
    from stream_ingest.transform.sql.engine import Engine, QueryError, quote

    database, sql = Engine(), sql.strip().rstrip(";")
    structure = ", ".join(f"`{name}` {kind}" for name, kind in SCHEMA.items())
    # The file has no name, so not even a kill leaves the rows behind.
    with tempfile.TemporaryFile() as file:
        source = f"file('/dev/fd/{file.fileno()}', JSONCompactEachRow, {quote(structure)})"
        database.run(f"CREATE OR REPLACE VIEW rejects AS SELECT * FROM {source}")
        try:
            if _SELECT.match(sql):
                database.run(f"DESCRIBE (\n{sql}\n)")  # A mistake is reported before anything is fetched.
            file.writelines(jsontext.encode(flatten(reject)) + b"\n" for reject in rejects)
            file.seek(0)
            result = database.run(sql, "JSONCompactEachRowWithNames")
        except QueryError as error:
            raise SetupError(f"the query failed: {error}") from None
    for line in result.decode(errors="replace").split("\n")[:-1]:
        try:
            yield jsontext.decode(line)
        except ValueError:
            raise SetupError("leave FORMAT out of the query; --json gives JSON lines") from None
