"""Arrays and objects. Nothing here changes its arguments, which other columns may hold."""

from typing import Any

import msgspec

from stream_ingest import jsontext
from stream_ingest.transform.expressions.coercion import failure, read_number, shown, to_text
from stream_ingest.transform.expressions.text import split
from stream_ingest.transform.scalars import MAX_EMBEDDED_DEPTH


def element(container: Any, key: Any) -> Any:
    """Null where there is no such element, as for a missing field."""
    if container.__class__ is dict:
        return container.get(to_text(key, "[]"))
    if container.__class__ is list:
        index = key if key.__class__ is int else read_number(key)
        if index is not None and -len(container) <= index < len(container) and index == int(index):
            return container[int(index)]
    return None


def size_of(value: Any) -> int:
    if isinstance(value, str | list | dict):
        return len(value)
    raise failure("size_of", f"{shown(value)} is not an array, an object or text")


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def to_object(*items: Any) -> dict[str | None, Any]:
    result = {to_text(key, "to_object"): value for key, value in zip(items[::2], items[1::2], strict=True)}
    if None in result:
        raise failure("to_object", "a key is null")
    return result


def str_to_object(text: str, between_key_and_value: str = ":", between_pairs: str = ",") -> dict[str, str]:
    if not between_key_and_value:
        raise failure("str_to_object", "the separator is empty")
    result = {}
    for pair in split(text, between_pairs, "str_to_object"):
        key, found, value = pair.partition(between_key_and_value)
        if found:
            result[key.strip()] = value.strip()
        elif pair.strip():
            raise failure("str_to_object", f"{shown(pair)} has no {shown(between_key_and_value)}")
    return result


def json_to_object(text: str) -> Any:
    raw = text.encode()
    if jsontext.too_deep(raw, MAX_EMBEDDED_DEPTH):
        raise failure("json_to_object", f"nested deeper than {MAX_EMBEDDED_DEPTH} levels")
    try:
        return jsontext.decode(raw) if raw else None
    except msgspec.DecodeError as error:
        raise failure("json_to_object", str(error)) from None


def first(*values: Any) -> Any:
    return element(values[0], 0) if len(values) == 1 and values[0].__class__ is list else values[0]


def last(*values: Any) -> Any:
    return element(values[0], -1) if len(values) == 1 and values[0].__class__ is list else values[-1]


def add_to_array(array: list[Any] | None, *values: Any) -> list[Any]:
    return [*(array or ()), *values]


def join_arrays(*arrays: list[Any] | None) -> list[Any]:
    return [value for array in arrays if array for value in array]


def to_array(keep_nulls: bool | None, *values: Any) -> list[Any]:
    return list(values) if keep_nulls else [value for value in values if value is not None]
