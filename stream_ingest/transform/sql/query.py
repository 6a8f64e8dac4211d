"""A checked query, and how a batch of rows goes into it and its results come out."""

import copy
from collections import deque
from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec

from stream_ingest import jsontext
from stream_ingest.model import Fault, FieldError, Row
from stream_ingest.transform.document import Column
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
        except (ValueError, RecursionError):
            values = []
            for place, raw in enumerate(split(results)):
                try:
                    values.append(self._read(self._decode_one(raw)) if self._read else self._decode_one(raw))
                except (ValueError, RecursionError) as error:
                    values.append(None)
                    errors[place] = self._explain(raw, error)
        deque(map(setattr, rows, repeat(self._attribute), values), maxlen=0)
        return errors

    def _explain(self, raw: msgspec.Raw, error: Exception) -> FieldError:
        value = bytes(raw).decode(errors="backslashreplace").removeprefix('"').removesuffix('"')[:200]
        if isinstance(error, UnicodeDecodeError):
            message, hint = "the result is not valid UTF-8", "wrap it in toValidUTF8() to accept such bytes"
        elif isinstance(error, msgspec.ValidationError):
            message, hint = "the result is not a finite number", "guard it with ifNotFinite() or nullIf()"
        else:
            message, hint = "the result is not JSON text", "wrap it in toJSONString()"
        return FieldError(self.column.name, value, message, hint)


split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Query:
    """`tree` selects the row number from {STREAM}, and the outputs by their names."""

    def __init__(self, tree: Node, inputs: list[Input], outputs: list[Output], *, nullable: bool) -> None:
        self.tree, self.inputs, self.outputs, self.nullable = tree, inputs, outputs, nullable
        body = self.render(tree)
        found = {name: kind for name, kind, *_ in self._describe(body)}
        results = [_cast(output.column, found[output.column.name]) for output in outputs]
        # Evaluated only so that they can refuse a row.
        checks = [f"toString({quote(item['alias'], '`')})" for item in _checks(tree)]
        self.sql = f"SELECT {', '.join([ROW, *results, *checks])} FROM ({body})"

    def render(self, tree: Node) -> str:
        """The query's text, with the engine's input in place of {STREAM}."""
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

    def _describe(self, body: str) -> list[list[str]]:
        return engine().rows(f"DESCRIBE ({body})")

    def run(self, rows: list[Row], indexes: Sequence[int], sql: str = "") -> list[msgspec.Raw]:
        """The result's columns, or none where no row is left. The first holds the `indexes` of those that are."""
        data = jsontext.encode([list(indexes), *(source.values(rows) for source in self.inputs)]) if rows else b""
        seconds = MAX_SECONDS + MAX_SECONDS_PER_ROW * len(rows)
        limits = f" SETTINGS max_memory_usage = {MAX_BYTES}, max_execution_time = {seconds}"
        return split(engine().run((sql or self.sql) + limits, data=data) or b"[]")

    def apply(self, rows: list[Row], indexes: Sequence[int]) -> dict[int, Fault | None]:
        """Runs the rows at `indexes` and stores their results. After a QueryError no row has changed."""
        chosen = rows if len(indexes) == len(rows) else list(map(rows.__getitem__, indexes))
        numbers, *columns = self.run(chosen, indexes) or [msgspec.Raw(b"[]")]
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
    return f"CAST({name}, {quote(types.clickhouse_type(column.datatype, result=True))})"


def _checks(tree: Node) -> list[Node]:
    items = syntax.children(syntax.children(tree, "list_of_selects")[0], "select")
    return [item for item in items if item["type"] == "Function" and item["name"] == "throwIf"]
