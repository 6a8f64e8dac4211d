"""Compiles a schema into straight-line code for well-formed rows.

It only ever saves a call. On anything unusual it raises, and fastavro reads the row or says what is wrong with it.
"""

import struct
from collections.abc import Callable
from typing import Any

from fastavro.read import LOGICAL_READERS

from stream_ingest.decode.records import Layout
from stream_ingest.transform.source import Source

# From bytes and an offset to a record and its end. Past a cut-off text, that end lies beyond the bytes.
type Shortcut = Callable[[bytes, int], tuple[tuple[Any, ...], int]]

_MAX_VALUES = 2000
_MAX_DEPTH = 8  # Python compiles no more than 20 nested loops. This also ends a schema that holds itself.
_MAX_BRANCHES = 64  # A union's branch is then one byte.
_FLOATS = {"float": struct.Struct("<f"), "double": struct.Struct("<d")}
# For each place in a number, what each byte there is worth. The lowest bit of all is the sign.
_WORTHS = [[(byte & 127) << 7 * place >> 1 for byte in range(256)] for place in range(9)]
# By the first byte of a text: its size with that byte, or 0 where the byte does not say.
_SHORT_SIZES = [byte // 2 + 1 if byte < 128 and not byte % 2 else 0 for byte in range(256)]


class _Unsuited(Exception):
    """The schema is too large or too deep to be written out."""


def compile_shortcut(parsed: Any, layout: Layout) -> Shortcut | None:
    """For a record's schema, as fastavro has parsed it."""
    source = Source()
    writer = _Writer(source, parsed["__named_schemas"])
    try:
        with source.block("def read(data, at)"):
            values = {field["name"]: writer.value(field["type"], 1) for field in parsed["fields"]}
            source.add(f"return ({source.bind(layout, 'layout')}, {', '.join(values.values())}), at")
    except _Unsuited:
        return None
    return source.build("read", "avro")


class _Writer:
    def __init__(self, source: Source, named: dict[str, Any]) -> None:
        self._source, self._named = source, named
        self._count = 0

    def value(self, schema: Any, depth: int, name: str = "") -> str:
        """Write the lines that read one value. Returns its variable."""
        self._count += 1
        if self._count > _MAX_VALUES or depth > _MAX_DEPTH:
            raise _Unsuited
        name = name or f"v{self._count}"
        if isinstance(schema, list):
            self._union(name, schema, depth)
            return name
        if isinstance(schema, str):
            schema = self._named.get(schema) or {"type": schema}
        self._typed(name, schema, depth)
        if convert := LOGICAL_READERS.get(f"{schema['type']}-{schema.get('logicalType')}"):
            self._source.add(f"{name} = {self._source.bind(convert)}({name}, {self._source.bind(schema)}, None)")
        return name

    def _typed(self, name: str, schema: dict[str, Any], depth: int) -> None:
        add, bind = self._source.add, self._source.bind
        match schema["type"]:
            case "null":
                add(f"{name} = None")
            case "boolean":
                add(f"{name} = data[at] != 0", "at += 1")
            case "int" | "long" as kind:
                self._number(name, 5 if kind == "int" else 9)
            case "float" | "double" as kind:
                add(f"{name}, = {bind(_FLOATS[kind].unpack_from)}(data, at)", f"at += {_FLOATS[kind].size}")
            case "string" | "bytes" as kind:
                self._sized(name, ".decode()" if kind == "string" else "")
            case "fixed" if schema["size"] > 0:
                layout = f"{schema['size']}s"
                add(f"{name}, = {bind(struct.unpack_from)}({layout!r}, data, at)", f"at += len({name})")
            case "enum":
                self._number(name, 2)
                add(f"{name} = {bind(dict(enumerate(schema['symbols'])))}[{name}]")
            case "record":
                fields = [f"{field['name']!r}: {self.value(field['type'], depth + 1)}" for field in schema["fields"]]
                add(f"{name} = {{{', '.join(fields)}}}")
            case "array" | "map":
                self._blocks(name, schema, depth)
            case _:
                raise _Unsuited

    def _number(self, name: str, most_bytes: int) -> None:
        source, terms = self._source, []
        for place, worths in enumerate(_WORTHS[:most_bytes]):
            terms.append(f"{source.bind(worths, 'worths')}[b{place}]")
            test = f"elif (b{place} := data[at + {place}]) < 128" if place else "if (b0 := data[at]) < 128"
            with source.block(test):
                source.add(f"{name} = {' + '.join(terms)}", f"at += {place + 1}")
        source.add("else:", "    raise ValueError", "if b0 & 1:", f"    {name} = ~{name}")

    def _size(self) -> None:
        """Of bytes, or of a block of items, each of which takes a byte at least."""
        self._number("size", 3)
        self._source.add("if not 0 < size <= len(data) - at:", "    raise ValueError")

    def _sized(self, name: str, finish: str) -> None:
        source = self._source
        with source.block(f"if size := {source.bind(_SHORT_SIZES, 'short_sizes')}[data[at]]"):
            source.add(f"{name} = data[at + 1 : (at := at + size)]{finish}")
        with source.block("else"):
            self._size()
            source.add(f"{name} = data[at : (at := at + size)]{finish}")

    def _union(self, name: str, branches: list[Any], depth: int) -> None:
        if not 0 < len(branches) <= _MAX_BRANCHES:
            raise _Unsuited
        self._source.add("branch = data[at]", "at += 1")
        for index, branch in enumerate(branches):
            with self._source.block(f"{'elif' if index else 'if'} branch == {2 * index}"):
                self.value(branch, depth + 1, name)
        self._source.add("else:", "    raise ValueError")

    def _blocks(self, name: str, schema: dict[str, Any], depth: int) -> None:
        source, is_map = self._source, schema["type"] == "map"
        source.add(f"{name} = {'{}' if is_map else '[]'}")
        with source.block("while data[at]"):
            self._size()
            with source.block("for _ in range(size)"):
                if is_map:
                    key = self.value("string", depth + 1)
                    source.add(f"{name}[{key}] = {self.value(schema['values'], depth + 1)}")
                else:
                    source.add(f"{name}.append({self.value(schema['items'], depth + 1)})")
        source.add("at += 1")
