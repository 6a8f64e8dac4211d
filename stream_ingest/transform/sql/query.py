"""A checked query, and how a batch of rows goes into it and its results come out."""

import copy
import re
from collections import deque
from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec

from stream_ingest import jsontext
from stream_ingest.model import Fault, FieldError, Row
from stream_ingest.transform.document import INTEGER_RANGES, Column
from stream_ingest.transform.sql import syntax, types
from stream_ingest.transform.sql.engine import engine, quote
from stream_ingest.transform.sql.lineage import ROW
from stream_ingest.transform.sql.syntax import Node

MAX_BYTES = 512 * 2**20
MAX_SECONDS = 2.0  # For a query, plus the next for each of its rows.
MAX_SECONDS_PER_ROW = 0.002
_TEXT_TYPES = ("String", "Nullable(String)", "LowCardinality(String)", "LowCardinality(Nullable(String))")


class Input:
    def __init__(self, position: int, column: Column) -> None:
        self.column = column
        self._get, self._write = attrgetter(f"c{position}"), types.json_writer(column.datatype)

    def values(self, rows: list[Row]) -> list[Any]:
        values = map(self._get, rows)
        return list(map(self._write, values) if self._write else values)


class Output:
    def __init__(self, position: int, column: Column) -> None:
        self.column, self._attribute = column, f"c{position}"
        kind = types.python_type(column.datatype)
        self._decode_all = msgspec.json.Decoder(list[kind]).decode  # type: ignore[valid-type]
        self._decode_one = msgspec.json.Decoder(kind).decode
        self._read = types.json_reader(column.datatype)

    def store(self, rows: list[Row], results: msgspec.Raw) -> dict[int, FieldError]:
        """Returns the results that the column cannot hold, by their place in `rows`."""
        errors = {}
        try:
            values = self._decode_all(results)
            if self._read:
                values = list(map(self._read, values))
        except ValueError:
            values = []
            for place, raw in enumerate(split(results)):
                try:
                    values.append(self._read(self._decode_one(raw)) if self._read else self._decode_one(raw))
                except ValueError:
                    values.append(None)
                    errors[place] = self._explain(bytes(raw))
        deque(map(setattr, rows, repeat(self._attribute), values), maxlen=0)
        return errors

    def _explain(self, raw: bytes) -> FieldError:
        value = raw.decode(errors="backslashreplace").removeprefix('"').removesuffix('"')[:200]
        if raw.decode(errors="ignore").encode() != raw:
            message, hint = "the result is not valid UTF-8", "wrap it in toValidUTF8() to accept such bytes"
        else:
            message, hint = "the result is not a finite number", "guard it with ifNotFinite() or nullIf()"
        return FieldError(self.column.name, value, message, hint)


split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Query:
    """`tree` selects the row number from {STREAM}, and the outputs by their names."""

    def __init__(self, tree: Node, inputs: list[Input], outputs: list[Output], *, nullable: bool) -> None:
        self.tree, self.inputs, self.outputs, self.nullable = tree, inputs, outputs, nullable
        found = {name: kind for name, kind, *_ in engine().rows(f"DESCRIBE ({self._with_input(tree)})")}
        results = [_cast(output.column, found[output.column.name]) for output in outputs]
        checks = [quote(item["alias"], "`") for item in _checks(tree)]  # Evaluated only so that they can refuse a row.
        self._results = ", ".join([ROW, *results, *checks])
        self._sql = self.text(tree)

    def text(self, tree: Node) -> str:
        """The SQL to run for `tree`, which is this query's or a variation of it."""
        return f"SELECT {self._results} FROM ({self._with_input(tree)})"

    def _with_input(self, tree: Node) -> str:
        tree = copy.deepcopy(tree)
        table = next(node for node in syntax.walk(tree) if "database_and_table_name" in node)
        alias = table.pop("database_and_table_name").get("alias", syntax.STREAM)
        columns = [source.column for source in self.inputs]
        structure = [f"{quote(column.name, '`')} {types.clickhouse_type(column.datatype)}" for column in columns]
        arguments = (engine().input_path, "JSONCompactColumns", ", ".join([f"{ROW} UInt32", *structure]))
        source = f"file({', '.join(map(quote, arguments))})"
        paths = {node["name_parts"][0] for node in syntax.walk(tree) if "name_parts" in node}
        if recast := [cast for column in columns if (cast := self._recast(column, paths))]:
            table["subquery"] = syntax.expression(f"(SELECT * REPLACE ({', '.join(recast)}) FROM {source})")
            table["subquery"]["alias"] = alias
        else:
            table["table_function"] = syntax.call("file", *map(syntax.literal, arguments)) | {"alias": alias}
        return syntax.render(tree)

    def _recast(self, column: Column, paths: set[str]) -> str:
        name = quote(column.name, "`")
        if column.datatype.type == "json" and column.name in paths:
            return f"CAST(ifNull({name}, '{{}}'), 'JSON') AS {name}"
        if not self.nullable and (column.primary or column.datatype.default is not None):
            return f"CAST({name}, {quote(types.clickhouse_type(column.datatype, nullable=False))}) AS {name}"
        return ""

    def run(self, rows: list[Row], indexes: Sequence[int], sql: str = "") -> list[msgspec.Raw]:
        """The result's columns. The first holds the `indexes` of the rows left, and comes alone if none is."""
        data = jsontext.encode([list(indexes), *(source.values(rows) for source in self.inputs)]) if rows else b""
        seconds = MAX_SECONDS + MAX_SECONDS_PER_ROW * len(rows)
        limits = f" SETTINGS max_memory_usage = {MAX_BYTES}, max_execution_time = {seconds}"
        return split(engine().run((sql or self._sql) + limits, data=data) or b"[]") or [msgspec.Raw(b"[]")]

    def apply(self, rows: list[Row], indexes: Sequence[int]) -> dict[int, Fault | None]:
        """Runs the rows at `indexes` and stores their results. After a QueryError no row has changed."""
        chosen = rows if len(indexes) == len(rows) else list(map(rows.__getitem__, indexes))
        numbers, *columns = self.run(chosen, indexes)
        kept = msgspec.json.decode(numbers)
        outcomes: dict[int, Fault | None] = {}
        if len(kept) < len(indexes):
            outcomes = dict.fromkeys(sorted(set(indexes).difference(kept)))
        targets = list(map(rows.__getitem__, kept))
        for output, results in zip(self.outputs, columns, strict=False):
            for place, error in output.store(targets, results).items():
                reason = f"sql_transform: {error.message}"
                fault = outcomes.get(kept[place]) or Fault("transform", "TRANSFORM_EVALUATION_ERROR", reason, [])
                fault.errors.append(error)
                outcomes[kept[place]] = fault
        return outcomes


def _cast(column: Column, found: str) -> str:
    name = quote(column.name, "`")
    if column.datatype.type == "json" and found not in _TEXT_TYPES:
        return f"toJSONString({name})"
    kind = quote(types.clickhouse_type(column.datatype, result=True))
    if re.fullmatch(r"(Nullable\()?Float\d+\)?", found) and column.datatype.type in INTEGER_RANGES:
        # NaN would fail the cast, and with it the batch. As text it fails its own row when read.
        either = f"Variant({types.clickhouse_type(column.datatype, nullable=False)}, String)"
        number = f"CAST(ifNotFinite({name}, 0), {kind})"
        return f"if(isFinite({name}), {number}::{either}, if(isNull({name}), NULL, 'nan')::{either})"
    return f"CAST({name}, {kind})"


def _checks(tree: Node) -> list[Node]:
    items = syntax.children(syntax.children(tree, "list_of_selects")[0], "select")
    return [item for item in items if item["type"] == "Function" and item["name"] == "throwIf"]
