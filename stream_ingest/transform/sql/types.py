"""Column types on the way into ClickHouse, and on the way back."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from stream_ingest import jsontext
from stream_ingest.transform.document import INTEGER_RANGES, TIME_TYPES, DataType
from stream_ingest.transform.scalars import MAX_EMBEDDED_DEPTH

_NAMES = {
    **{name: name.replace("uint", "UInt").replace("int", "Int") for name in INTEGER_RANGES},
    "double": "Float64",
    "boolean": "UInt8",
    "string": "String",
    "json": "String",
    "uuid": "UUID",
    "ip": "IPv6",
}
_PYTHON_TYPES = {**dict.fromkeys(INTEGER_RANGES, int), "double": float, "boolean": bool, "decimal": Decimal}


def clickhouse_type(datatype: DataType, *, nullable: bool = True, result: bool = False) -> str:
    """The type a query sees, or the one its `result` is cast to. Arrays and maps cannot be Nullable."""
    kind = datatype.type
    if datatype.elements:
        *keys, element = datatype.elements
        inner = clickhouse_type(element, nullable=result or not element.denullify, result=result)
        return f"Map({clickhouse_type(keys[0], nullable=False, result=result)}, {inner})" if keys else f"Array({inner})"
    if kind in TIME_TYPES:
        name = f"DateTime64({datatype.digits}, 'UTC')" if datatype.digits or result else "DateTime('UTC')"
    elif kind == "decimal":
        name = f"Decimal({datatype.precision}, {datatype.scale})"
    else:
        name = "Bool" if result and kind == "boolean" else _NAMES[kind]
    return f"Nullable({name})" if nullable else name


def python_type(datatype: DataType) -> Any:
    """What msgspec should make of a result."""
    if not datatype.elements:
        return _PYTHON_TYPES.get(datatype.type, str) | None
    element = python_type(datatype.elements[-1])
    return list[element] if datatype.type == "array" else dict[str, element]  # type: ignore[valid-type]


def json_writer(datatype: DataType) -> Callable[[Any], Any] | None:
    """A json value travels as its text, where a type holds one."""
    return _on_json(datatype, lambda value: jsontext.encode(value).decode())


def json_reader(datatype: DataType) -> Callable[[Any], Any] | None:
    return _on_json(datatype, _json_or_text)


def _json_or_text(text: str) -> Any:
    try:
        return text if jsontext.too_deep(text.encode(), MAX_EMBEDDED_DEPTH) else jsontext.decode(text)
    except ValueError:
        return text


def _on_json(datatype: DataType, change: Callable[[Any], Any]) -> Callable[[Any], Any] | None:
    if datatype.type == "json":
        return lambda value: None if value is None else change(value)
    if not datatype.elements or (inner := _on_json(datatype.elements[-1], change)) is None:
        return None
    if datatype.type == "array":
        return lambda values: values and [inner(value) for value in values]
    return lambda values: values and {key: inner(value) for key, value in values.items()}
