"""Rejects as flat rows: for a spreadsheet, and for SQL."""

import csv
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, TextIO

from stream_ingest import jsontext
from stream_ingest.errors import SetupError, import_extra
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
_SETTINGS = (
    "date_time_input_format = 'best_effort'",
    "date_time_output_format = 'iso'",
    "session_timezone = 'UTC'",
    "output_format_json_quote_64bit_integers = 0",
    "output_format_json_validate_utf8 = 1",
    "input_format_parallel_parsing = 0",  # It cannot cope with a row of many megabytes.
)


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
    chdb = import_extra("chdb", "sql")
    with tempfile.TemporaryDirectory() as folder, closing(chdb.connect(":memory:")) as database:
        path = Path(folder, "rejects.jsonl")
        path.touch()
        structure = ", ".join(f"`{name}` {kind}" for name, kind in SCHEMA.items())
        source = f"file({_literal(str(path))}, JSONCompactEachRow, {_literal(structure)})"
        database.query("SET " + ", ".join(_SETTINGS))
        database.query(f"CREATE OR REPLACE VIEW rejects AS SELECT * FROM {source}")
        sql = sql.strip().rstrip(";")
        try:
            database.query(f"DESCRIBE (\n{sql}\n)")  # A mistake is reported before anything is fetched.
            with path.open("wb") as file:
                file.writelines(jsontext.encode(flatten(reject)) + b"\n" for reject in rejects)
            result = database.query(sql, "JSONCompactEachRowWithNames").bytes()
        except RuntimeError as error:
            raise SetupError(f"the query failed: {error}") from None
    yield from map(jsontext.decode, result.splitlines())


def _literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
