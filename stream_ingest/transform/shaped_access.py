"""How generated code gets at a record whose shape is known: learned, or given by a schema.

Such code may decline a record. The general form then reads it.
"""

import functools
import operator
from collections.abc import Collection
from types import NoneType
from typing import Any, Literal, NamedTuple

import msgspec

from stream_ingest import jsontext
from stream_ingest.decode.records import Layout, as_dict
from stream_ingest.transform.access import MISSING, Access, CellAccess, Value
from stream_ingest.transform.cell_shape import CellShape
from stream_ingest.transform.document import Column, Path
from stream_ingest.transform.phases import decode_each
from stream_ingest.transform.shape import MAX_DEPTH, NO_VALUE, Shape, Wanted
from stream_ingest.transform.source import Source

DECLINE = ("declined.append(len(rows))", "rows.append(None)", "continue")
ENVELOPE: Path = (0,)  # The envelope's place beside the row's own fields, whose keys are all text.
_SCALARS = frozenset({str, int, bool, jsontext.Number, NoneType})
_CONTAINERS = frozenset({dict, list})
_CHEAPER_THAN_A_SCAN = 8  # How many fields can be checked in the time that it takes to measure a row's depth.


def _decoded(source: Source, decoder: msgspec.json.Decoder[Any], texts: str) -> str:
    return f"{source.bind(decode_each, 'decode_each')}({source.bind(decoder.decode, 'decode')}, {texts})"


def decline_if(source: Source, condition: str) -> None:
    with source.block(f"if {condition}"):
        source.add(*DECLINE)


class _Field(NamedTuple):
    value: Value  # Its code is the attribute's name.
    struct: type | None = None

    @property
    def may_be_container(self) -> bool:
        return self.value.kinds is None or not self.value.kinds.isdisjoint(_CONTAINERS)

    def of(self, parent: str) -> Value:
        return self.value._replace(code=f"{parent}.{self.value.code}")


class ShapedAccess(Access):
    """Reads JSON text through a decoder for one shape, by its keys as they were sent."""

    def __init__(self, shape: Shape, wanted: Wanted, max_depth: int) -> None:
        super().__init__()
        self._max_depth = max_depth
        self.fields: dict[Path, _Field] = {}
        self._may_nest = max_depth <= MAX_DEPTH  # Whether a row that fits the decoder can still be too deep.
        self._skips = False
        self._numbers: list[Path] = []  # Fields of any class, only because that keeps a number's digits.
        self._root = self._struct(shape, wanted, ())

    def _struct(self, shape: Shape, wanted: Wanted, path: Path) -> type:
        fields: list[Any] = []
        for number, (key, field) in enumerate(shape.fields.items()):
            annotation = self._annotation(field, wanted.inside(key), (*path, key), f"f{number}")
            missing = msgspec.UNSET if wanted.catches_rest and not wanted.reads(key) else None
            fields.append(
                (f"f{number}", annotation, missing) if NoneType in field.kinds else (f"f{number}", annotation)
            )
        keys = list(shape.fields)
        if skips := shape.skips_unread:
            self._skips = True
            keys += sorted(set(wanted.keys_read or ()) - shape.fields.keys())  # Never seen, and not to be skipped.
            fields += [(f"f{number}", NO_VALUE, None) for number in range(len(fields), len(keys))]
        names = {f"f{number}": key for number, key in enumerate(keys)}
        return msgspec.defstruct(
            "Shaped", fields, rename=names, kw_only=True, forbid_unknown_fields=not skips, gc=False
        )

    def _annotation(self, shape: Shape, wanted: Wanted, path: Path, attribute: str) -> Any:
        kinds, struct = set(shape.kinds), None
        needs_digits = jsontext.Number in kinds and wanted.exact
        plain = None if shape.strays else wanted.plain
        if wanted.is_walked and kinds - _SCALARS == {dict} and not needs_digits:
            struct = self._struct(shape, wanted, path)
            kinds = kinds - {dict} | {struct}
        elif plain and plain.kind in _CONTAINERS and kinds - _SCALARS == {plain.kind} and not needs_digits:
            self._may_nest |= plain.element is None
        elif not kinds <= _SCALARS or needs_digits:
            self.fields[path] = _Field(Value(attribute))
            if kinds <= _SCALARS:
                self._numbers.append(path)
            else:
                self._may_nest = True
            return Any
        if jsontext.Number in kinds:
            # Without int beside it, float takes integers too.
            kinds = kinds - {jsontext.Number, int} | ({int, float} if wanted.integers else {float})
        value = Value(attribute, frozenset(kinds), plain and plain.kind, frozenset(shape.texts or ()))
        self.fields[path] = _Field(value, struct)
        annotations: dict[type, Any] = {plain.kind: plain.annotation} if plain else {}
        if shape.texts:
            annotations[str] = Literal[tuple(shape.texts)]
        return functools.reduce(operator.or_, [annotations.get(kind, kind) for kind in kinds])

    def loop(self, source: Source, enveloped: bool = False) -> str:
        record, texts = ("(record, envelope)", "[pair[0] for pair in some]") if enveloped else ("record", "some")
        decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(self._root, float_hook=jsontext.Number)
        return f"for {record}, fields in zip(some, {_decoded(source, decoder, texts)})"

    def open(self, source: Source) -> None:
        super().open(source)
        decline_if(source, "fields is None")
        if self._skips or self._may_nest or len(self._numbers) > _CHEAPER_THAN_A_SCAN:
            check = jsontext.may_hide_fault if self._skips else jsontext.too_deep
            decline_if(source, f"{source.bind(check, check.__name__)}(record, {self._max_depth})")
            return
        for path in self._numbers:
            decline_if(source, f"type({self.at(path).code}) in {source.bind(_CONTAINERS, 'containers')}")

    def struct_at(self, path: Path) -> Any:
        return self.fields[path].struct

    def at(self, path: Path, missing: str = "None") -> Value:
        """`missing` is the code for a field whose parent is no object."""
        if path[:-1] == ENVELOPE:
            return Value(f"envelope[{path[-1]!r}]")
        if len(path) == 1:
            field = self.fields.get(path)
            return field.of("fields") if field else MISSING
        above = self.at(path[:-1])
        if above.kinds is None or not above.kinds.isdisjoint(_CONTAINERS):
            return self._step(path)
        if not (field := self.fields.get(path)):
            return MISSING
        value = field.of(parent := self._parent(path[:-1]))
        if len(above.kinds) == 1:
            return value
        struct = self.source.bind(self.struct_at(path[:-1]), "Shaped")
        code = f"({value.code} if type({parent}) is {struct} else {missing})"
        return value._replace(code=code, kinds=value.kinds and value.kinds | {NoneType})


class ShapedCellAccess(CellAccess):
    """Reads a CSV row's JSON array through a decoder for one shape."""

    def __init__(self, names: tuple[str, ...], shape: CellShape) -> None:
        super().__init__(names)
        self._types, self._fewest = [cell.type for cell in shape.cells if cell.type], shape.fewest

    def loop(self, source: Source) -> str:
        fields: list[Any] = [
            (f"f{index}", each.annotation) if index < self._fewest else (f"f{index}", each.annotation, None)
            for index, each in enumerate(self._types)
        ]
        struct = msgspec.defstruct("Cells", fields, array_like=True, forbid_unknown_fields=True, gc=False)
        return f"for fields in {_decoded(source, msgspec.json.Decoder(struct, strict=False), 'some')}"

    def open(self, source: Source) -> None:
        self.source = source
        decline_if(source, "fields is None")

    def unread(self, columns: Collection[Column], paths: Collection[Path]) -> Value:
        cells = f"{self.source.bind(msgspec.structs.astuple, 'cells')}(fields)"
        return Value(f"{self._unread_cells(columns, paths)}({cells})")

    def _cell(self, index: int) -> Value:
        if index >= len(self._types):
            return MISSING
        _, kind, is_plain, texts = self._types[index]
        kinds = frozenset({kind} if index < self._fewest else {kind, NoneType})
        return Value(f"fields.f{index}", kinds, kind if is_plain else None, texts)


class LayoutAccess(Access):
    """Reads the tuples of one Avro schema."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._layout = layout
        self._fields = {
            name: Value(f"record[{index}]", kinds)
            for index, (name, kinds) in enumerate(zip(layout.names, layout.kinds, strict=True), 1)
        }

    def open(self, source: Source) -> None:
        super().open(source)
        decline_if(source, f"type(record) is not tuple or record[0] is not {source.bind(self._layout, 'layout')}")

    def at(self, path: Path) -> Value:
        if not path:
            return Value(f"{self.source.bind(as_dict, 'as_dict')}(record)")
        return self._fields.get(str(path[0]), MISSING) if len(path) == 1 else self._step(path)

    def unread(self, columns: Collection[Column], paths: Collection[Path]) -> Value:
        taken = {path[0] for path in paths if path}
        items = (f"{name!r}: {value.code}" for name, value in sorted(self._fields.items()) if name not in taken)
        return Value(f"{{{', '.join(items)}}}")
