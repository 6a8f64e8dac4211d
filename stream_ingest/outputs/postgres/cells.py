"""Which PostgreSQL types hold which of ours exactly, and how a value is spelled for each.

A cell is None, text, a number or a boolean. Most values already are one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from stream_ingest import jsontext
from stream_ingest.outputs.postgres.catalog import SqlType
from stream_ingest.transform.document import INTEGER_RANGES, TIME_TYPES, DataType

_TEXTS = ("text", "varchar", "bpchar", "citext")
_JSONS = ("json", "jsonb")
_INTEGERS = ("int2", "int4", "int8")
_EXACT_IN_FLOAT = {"float4": 2**24, "float8": 2**53}
_MODIFIER_HEADER = 4
_TIME_DIGITS = 6
_ADVICE = {
    **dict.fromkeys(INTEGER_RANGES, "bigint or numeric"),
    **dict.fromkeys(TIME_TYPES, "timestamptz, which holds a resolution up to us, or text"),
    "double": "double precision",
    "boolean": "boolean",
    "string": "text",
    "uuid": "uuid",
    "ip": "inet",
}


class Inexact(Exception):
    """PostgreSQL would change this value without a word."""


class Spelling(NamedTuple):
    """What to do with a value that is not null. With neither, it is sent as it is."""

    spell: Callable[[Any], Any] | None = None
    max_length: int | None = None  # PostgreSQL refuses longer text too, but cuts it if the excess is spaces.

    def cell(self, value: Any) -> Any:
        if self.spell:
            value = self.spell(value)
        if self.max_length is not None and len(value) > self.max_length:
            raise Inexact(f"value too long for a column of {self.max_length} characters")
        return value


def advice(datatype: DataType) -> str:
    if datatype.type == "decimal":
        return f"numeric({datatype.precision}, {datatype.scale})"
    return _ADVICE.get(datatype.type, "jsonb")


def spelling(datatype: DataType, column: SqlType) -> Spelling | None:
    """None where the column cannot be trusted with this type. One that is merely too small refuses rows itself."""
    kind, name = datatype.type, column.name
    if name in _TEXTS:
        return Spelling(_to_text(kind), column.modifier - _MODIFIER_HEADER if column.modifier >= 0 else None)
    if name in _JSONS:
        return Spelling(None if kind == "string" else _json)
    if column.element:
        element = spelling(datatype.elements[0], column.element) if kind == "array" and datatype.elements else None
        return element and Spelling(lambda values: _array(values, element))
    if kind in TIME_TYPES and name == "date":
        return Spelling(_date)
    if kind == "ip" and name == "inet":
        return Spelling(_address)
    if kind == "decimal":
        fits = _scale(column) >= datatype.scale if name == "numeric" else name in _INTEGERS and not datatype.scale
        return Spelling(_decimal) if fits else None
    return Spelling() if _holds_as_it_is(datatype, column) else None


def _holds_as_it_is(datatype: DataType, column: SqlType) -> bool:
    kind, name = datatype.type, column.name
    if kind in INTEGER_RANGES:
        if name == "numeric":
            return _scale(column) >= 0
        return name in _INTEGERS or INTEGER_RANGES[kind][1] <= _EXACT_IN_FLOAT.get(name, 0)
    if kind in TIME_TYPES:
        digits = _TIME_DIGITS if column.modifier < 0 else column.modifier
        return name in ("timestamptz", "timestamp") and datatype.digits <= digits
    if kind == "double":
        return name == "float8" or (name == "numeric" and column.modifier < 0)
    return (kind, name) in (("boolean", "bool"), ("uuid", "uuid"), ("string", "uuid"), ("string", "enum"))


def _scale(numeric: SqlType) -> float:
    if numeric.modifier < 0:
        return float("inf")
    return (((numeric.modifier - _MODIFIER_HEADER) & 0x7FF) ^ 0x400) - 0x400  # Eleven bits, signed.


def _to_text(kind: str) -> Callable[[Any], str] | None:
    if kind in ("string", "uuid", "ip", *TIME_TYPES):
        return None
    return _decimal if kind == "decimal" else _json


def _json(value: Any) -> str:
    return jsontext.encode(value).decode()


def _decimal(value: Any) -> str:
    return format(value, "f")


def _date(moment: str) -> str:
    if moment[11:].strip("0:.Z"):
        raise Inexact("a date column would drop the time of day, which is not midnight UTC")
    return moment[:10]


def _address(address: str) -> str:
    """IPv4 goes back to its own form, since to PostgreSQL a mapped address lies in no IPv4 network."""
    return address.removeprefix("::ffff:") if "." in address else address


def _array(values: list[Any], element: Spelling) -> str:
    items = (
        "NULL" if value is None else '"' + str(element.cell(value)).replace("\\", "\\\\").replace('"', '\\"') + '"'
        for value in values
    )
    return "{" + ",".join(items) + "}"
