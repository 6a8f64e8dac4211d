"""An Avro schema made ready for reading: exact logical types, and no way for a few bytes to fill memory."""

import io
import struct
from decimal import Decimal
from functools import cached_property, lru_cache
from types import NoneType
from typing import Any, NamedTuple

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS

from stream_ingest.decode.avro_shortcut import Shortcut, compile_shortcut
from stream_ingest.decode.chunks import malformed
from stream_ingest.decode.records import Layout
from stream_ingest.model import Fault

PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
# What fastavro raises for bytes that do not follow the schema.
BAD_DATA = (EOFError, LookupError, ValueError, ArithmeticError, RecursionError, struct.error, TypeError)

type Parsed = tuple[Any, ...] | dict[str, Any] | Fault

# Not float: where its class is known, a float is taken to be finite.
_CLASSES: dict[str, type] = {"null": NoneType, "boolean": bool, "int": int, "long": int, "string": str, "enum": str}
_MAX_SCHEMA_BYTES = 2**20
_MAX_DECIMAL_BYTES = 512
_MAX_FREE_VALUES = 2000  # Nulls and empty records take no bytes, so only the schema bounds their number.
_MAX_VALUES_PER_BYTE = 16


def _exact_decimal(data: bytes, schema: Any, _: Any) -> Decimal:
    if len(data) > _MAX_DECIMAL_BYTES:
        raise OverflowError("decimal too long")
    return Decimal(f"{int.from_bytes(data, signed=True)}E{-schema.get('scale', 0)}")


def _exact_duration(data: bytes, schema: Any, _: Any) -> dict[str, int]:
    return dict(zip(("months", "days", "milliseconds"), struct.unpack("<III", data), strict=True))


# fastavro's own readers round a decimal to its declared precision and take a month for 30 days.
_EXACT = {"decimal": "exact-decimal", "duration": "exact-duration"}
LOGICAL_READERS.update(
    {
        "bytes-exact-decimal": _exact_decimal,
        "fixed-exact-decimal": _exact_decimal,
        "fixed-exact-duration": _exact_duration,
    }
)


class BadSchema(Exception):
    pass


class _Shape(NamedTuple):
    """The least that a value of some type takes, and what that little gives."""

    size: int
    values: int
    depth: float


class Schema:
    def __init__(self, text: str) -> None:
        if len(text) > _MAX_SCHEMA_BYTES:
            raise BadSchema(f"it is larger than {_MAX_SCHEMA_BYTES} bytes")
        self._shapes: dict[str, _Shape] = {}
        self.repeats = False  # Whether one row can hold any number of values.
        try:
            written = msgspec.json.decode(text)
            self.as_written = fastavro.parse_schema(written)
            self.parsed = fastavro.parse_schema(_rewritten(written, _EXACT))
            self._untyped = fastavro.parse_schema(_rewritten(written, None))
            self.depth = self._measure(self.parsed).depth
        except BadSchema:
            raise
        except Exception as error:  # fastavro raises whatever a malformed schema leads it into.
            raise BadSchema(f"{type(error).__name__}: {error}"[:200]) from error
        self._layout = _layout(self.parsed)
        self.text = msgspec.json.encode(_rewritten(written, {})).decode()

    @cached_property
    def _shortcut(self) -> Shortcut | None:
        return compile_shortcut(self.parsed, self._layout) if self._layout else None

    def read(self, data: bytes, start: int) -> tuple[Parsed, int]:
        """A row and its end. Raises one of BAD_DATA only where that end cannot be found."""
        if shortcut := self._shortcut:
            try:
                if (found := shortcut(data, start))[1] <= len(data):
                    return found
            except BAD_DATA:
                pass
        file = io.BytesIO(data)
        file.seek(start)
        return self._read_file(file), file.tell()

    def _read_file(self, file: io.BytesIO) -> Parsed:
        start = file.tell()
        try:
            row = fastavro.schemaless_reader(file, self.parsed)
        except (ValueError, ArithmeticError, struct.error) as error:
            file.seek(start)
            fastavro.schemaless_reader(file, self._untyped, handle_unicode_errors="replace")
            if isinstance(error, UnicodeError):
                return malformed("invalid UTF-8", "an Avro string must be UTF-8")
            return malformed(
                "an Avro value is out of range for its logical type",
                "check the unit of each timestamp and date, and the spelling of each UUID",
            )
        if not isinstance(row, dict):
            return malformed("the Avro value is not a record")
        return (self._layout, *row.values()) if self._layout else row

    def _measure(self, schema: Any) -> _Shape:
        if isinstance(schema, list):
            branches = [self._checked(self._measure(branch), 1) for branch in schema]
            return _Shape(1, 1, max((branch.depth for branch in branches), default=0))
        kind = schema if isinstance(schema, str) else schema["type"]
        if kind in PRIMITIVES:
            return _Shape(kind != "null", 1, 0)
        if isinstance(schema, str):
            if schema not in self._shapes:  # A record that holds itself.
                self.repeats = True
            return self._shapes.get(schema, _Shape(0, 1, float("inf")))
        if kind in ("array", "map"):
            self.repeats = True
            item = self._checked(self._measure(schema["items" if kind == "array" else "values"]), kind == "map")
            return _Shape(1, 1, item.depth + 1)
        if kind in ("record", "error"):
            fields = [self._measure(field["type"]) for field in schema["fields"]]
            depth = 1 + max((field.depth for field in fields), default=0)
            shape = _Shape(sum(field.size for field in fields), 1 + sum(field.values for field in fields), depth)
        else:
            shape = _Shape(max(0, schema["size"]) if kind == "fixed" else 1, 1, 0)
        if shape.values > _MAX_FREE_VALUES + shape.size * _MAX_VALUES_PER_BYTE:
            raise BadSchema("it has too many values that take no bytes")
        self._shapes[schema["name"]] = shape
        return shape

    def _checked(self, shape: _Shape, own_bytes: int) -> _Shape:
        """Of something that the data can repeat at will."""
        size = shape.size + own_bytes
        if shape.values > max(size, shape.depth == float("inf")) * _MAX_VALUES_PER_BYTE:
            raise BadSchema("it repeats values that take no bytes")
        return shape


def _layout(parsed: Any) -> Layout | None:
    """None for a union or a map, whose rows have no fixed fields."""
    if not isinstance(parsed, dict) or parsed["type"] != "record":
        return None
    kinds = {field["name"]: _kinds(field["type"]) for field in parsed["fields"]}
    return Layout(list(kinds), list(kinds.values()))


def _kinds(schema: Any) -> frozenset[type] | None:
    branches = schema if isinstance(schema, list) else [schema]
    names = [each["type"] if isinstance(each, dict) and "logicalType" not in each else each for each in branches]
    known = all(isinstance(name, str) and name in _CLASSES for name in names)
    return frozenset(map(_CLASSES.__getitem__, names)) if names and known else None


def _rewritten(schema: Any, logical_types: dict[str, str] | None) -> Any:
    """The schema without what reading does not need, and with its logical types renamed or, for None, removed."""
    if isinstance(schema, list):
        return [_rewritten(item, logical_types) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: schema[key] for key in ("name", "namespace", "symbols", "size") if key in schema}
    kept |= {
        key: _rewritten(schema[key], logical_types) for key in ("type", "fields", "items", "values") if key in schema
    }
    if logical_types is not None and (name := schema.get("logicalType")):
        kept["logicalType"] = logical_types.get(name, name)
        kept |= {key: schema[key] for key in ("precision", "scale") if key in schema}
    return kept


@lru_cache(maxsize=64)
def load_schema(text: str) -> Schema | Fault:
    try:
        return Schema(text)
    except BadSchema as error:
        return malformed(f"the Avro schema cannot be used: {error}")
