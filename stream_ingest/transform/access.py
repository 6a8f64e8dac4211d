"""How generated code gets at the fields of a record, for each form of record.

Code for a learned JSON shape or a fixed CSV width may decline a record. The general form then reads it.
"""

import functools
import operator
from collections.abc import Callable, Collection
from types import NoneType
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec

from stream_ingest import jsontext
from stream_ingest.decode.records import header_key
from stream_ingest.transform.document import Column, Path
from stream_ingest.transform.shape import Shape, Wanted
from stream_ingest.transform.source import Source

Kinds: TypeAlias = frozenset[type] | None  # The classes a value can have; None where that is not known.

_DECLINE = ("declined.append(len(rows))", "append(None)", "continue")
_SCALARS = frozenset({str, int, bool, jsontext.Number, NoneType})


class Value(NamedTuple):
    code: str
    kinds: Kinds = None
    is_plain: bool = False  # The decoder has checked it against its column's Plain.


MISSING = Value("None", frozenset({NoneType}))


def step_into(value: Any, step: str | int) -> Any:
    if type(value) is dict:
        return value.get(str(step))
    if type(value) is list and (text := str(step)).isascii() and text.isdigit() and int(text) < len(value):
        return value[int(text)]
    return None


class Access:
    """Reads records that are dicts."""

    def __init__(self) -> None:
        self._parents: dict[Path, str] = {}

    def open(self, source: Source) -> None:
        """Write the first lines of the loop over `record`."""
        self.source = source

    def of_column(self, column: Column) -> list[Value]:
        return [self.at(path) for path in column.paths]

    def at(self, path: Path) -> Value:
        if len(path) < 2:
            return Value(f"record.get({str(path[0])!r})" if path else "record")
        return self._step(path)

    def unread(self, columns: Collection[Column], paths: Collection[Path]) -> Value:
        taken = self.source.bind(frozenset(path[0] for path in paths if path), "taken")
        return Value(f"{{key: item for key, item in record.items() if key not in {taken}}}")

    def _parent(self, path: Path) -> str:
        """A variable that holds the value at `path`, looked up once a row."""
        if path not in self._parents:
            code = self.at(path).code
            self._parents[path] = f"parent{len(self._parents)}"
            self.source.add(f"{self._parents[path]} = {code}")
        return self._parents[path]

    def _step(self, path: Path) -> Value:
        parent, step = self._parent(path[:-1]), path[-1]
        other = f"{self.source.bind(step_into, 'step_into')}({parent}, {step!r})"
        return Value(f"({parent}.get({str(step)!r}) if type({parent}) is dict else {other})")


class _Field(NamedTuple):
    attribute: str
    kinds: Kinds
    struct: type | None = None
    is_plain: bool = False


class ShapedAccess(Access):
    """Reads JSON text through a decoder for one shape."""

    def __init__(self, shape: Shape, wanted: Wanted, max_depth: int) -> None:
        super().__init__()
        self._max_depth = max_depth
        self._fields: dict[Path, _Field] = {}
        self._may_nest = max_depth < 8  # Whether a row that fits the decoder can still be too deep.
        self._root = self._struct(shape, wanted, ())

    def _struct(self, shape: Shape, wanted: Wanted, path: Path) -> type:
        fields: list[Any] = []
        for number, (key, field) in enumerate(shape.fields.items()):
            annotation = self._annotation(field, wanted.inside(key), (*path, key), f"f{number}")
            optional = NoneType in field.kinds
            fields.append((f"f{number}", annotation, None) if optional else (f"f{number}", annotation))
        names = {f"f{number}": key for number, key in enumerate(shape.fields)}
        # Unknown keys are refused because msgspec checks neither the UTF-8 nor the depth of what it skips.
        return msgspec.defstruct("Shaped", fields, rename=names, kw_only=True, forbid_unknown_fields=True, gc=False)

    def _annotation(self, shape: Shape, wanted: Wanted, path: Path, attribute: str) -> Any:
        kinds, struct = set(shape.kinds), None
        if wanted.is_walked and kinds - _SCALARS == {dict}:
            struct = self._struct(shape, wanted, path)
            kinds = kinds - {dict} | {struct}
        elif not kinds <= _SCALARS or (jsontext.Number in kinds and wanted.exact):
            self._fields[path] = _Field(attribute, None)
            self._may_nest = True
            return Any
        if jsontext.Number in kinds:
            kinds = kinds - {jsontext.Number} - (set() if wanted.integers else {int}) | {float}
        plain = None if shape.strays else wanted.plain
        self._fields[path] = _Field(attribute, frozenset(kinds), struct, bool(plain))
        annotations: dict[type, Any] = {plain.kind: plain.annotation} if plain else {}
        if shape.texts:
            annotations[str] = Literal[tuple(shape.texts)]
        return functools.reduce(operator.or_, [annotations.get(kind, kind) for kind in kinds])

    def open(self, source: Source) -> None:
        super().open(source)
        decode: Any = msgspec.json.Decoder(self._root, float_hook=jsontext.Number).decode
        with source.block("try"):
            source.add(f"fields = {source.bind(decode, 'decode')}(record)")
        with source.block("except (ValueError, RecursionError)"):
            source.add(*_DECLINE)
        if self._may_nest:
            with source.block(f"if {source.bind(jsontext.too_deep, 'too_deep')}(record, {self._max_depth})"):
                source.add(*_DECLINE)

    def at(self, path: Path) -> Value:
        if len(path) == 1:
            field = self._fields.get(path)
            return Value(f"fields.{field.attribute}", field.kinds, field.is_plain) if field else MISSING
        above = self.at(path[:-1])
        if above.kinds is None:
            return self._step(path)
        if not (field := self._fields.get(path)):
            return MISSING
        parent = self._parent(path[:-1])
        if len(above.kinds) == 1:
            return Value(f"{parent}.{field.attribute}", field.kinds, field.is_plain)
        struct = self.source.bind(self._fields[path[:-1]].struct, "Shaped")
        code = f"({parent}.{field.attribute} if type({parent}) is {struct} else None)"
        return Value(code, field.kinds and field.kinds | {NoneType}, field.is_plain)


class CellAccess(Access):
    """Reads CSV rows: those of one width, or of any where `width` is None."""

    def __init__(self, names: tuple[str, ...], width: int | None) -> None:
        super().__init__()
        self._names, self._width = names, width
        self._indexes = {name: index for index, name in enumerate(names)}

    def open(self, source: Source) -> None:
        super().open(source)
        if self._width is None:
            source.add("width = len(record)")
        else:
            with source.block(f"if len(record) != {self._width}"):
                source.add(*_DECLINE)

    def of_column(self, column: Column) -> list[Value]:
        return super().of_column(column) if column.index is None else [self._cell(column.index)]

    def at(self, path: Path) -> Value:
        index = self._index(path)
        return MISSING if index is None else self._cell(index)

    def unread(self, columns: Collection[Column], paths: Collection[Path]) -> Value:
        taken = {column.index for column in columns} | {self._index(path) for path in paths}
        return Value(f"{self.source.bind(_unread_cells(self._names, taken), 'unread')}(record)")

    def _index(self, path: Path) -> int | None:
        return self._indexes.get(header_key(str(path[0]))) if len(path) == 1 else None

    def _cell(self, index: int) -> Value:
        if self._width is None:
            return Value(f"(record[{index}] if width > {index} else None)", frozenset({str, NoneType}))
        return Value(f"record[{index}]", frozenset({str})) if index < self._width else MISSING


def _unread_cells(names: tuple[str, ...], taken: Collection[int | None]) -> Callable[[list[str]], dict[str, str]]:
    return lambda cells: {
        names[index] if index < len(names) else str(index): cell
        for index, cell in enumerate(cells)
        if index not in taken
    }
