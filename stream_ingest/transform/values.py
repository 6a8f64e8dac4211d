"""The whole rule for one column, as one function: null_values, then default, then conversion, then limits."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

from stream_ingest.errors import SetupError, suggest
from stream_ingest.jsontext import Number
from stream_ingest.transform import bounds, containers, numeric, scalars, times
from stream_ingest.transform.document import INTEGER_RANGES, TIME_TYPES, TYPES, DataType
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.quoting import quote

type Reader = Callable[[Any], Any]
type Clock = Callable[[], float]

_PLAIN: dict[str, Reader] = {
    "string": scalars.string,
    "double": numeric.double,
    "boolean": scalars.boolean,
    "uuid": scalars.uuid,
    "json": scalars.json,
}
# What `denullify` puts for a null where there is no default. Other types take 0.
_EMPTY: dict[str, Any] = {"string": "", "uuid": "0" * 32, "ip": "::", "json": {}, "array": [], "map": {}}
_EMPTY |= dict.fromkeys(TIME_TYPES, times.EPOCH)
_NOT_FINITE = frozenset({"NaN", "nan", "Infinity", "-Infinity", "inf", "-inf", "Inf", "+Inf", "-Inf"})


def reader(datatype: DataType, now: Clock, last_second: times.LastSecond | None = None) -> Reader:
    """From a source value to the row's value or None. It raises BadValue; building it raises SetupError."""
    convert = _converter(datatype, now)
    check = _own_check(datatype, now)
    default = _default(datatype, convert, now)
    if datatype.type in TIME_TYPES and not any(_accepts(convert, text) for text in datatype.null_values):
        # No null value is also a time, so a time that is recognised at once needs no test for null.
        is_null = _with_nulls(datatype, lambda _: False, True)
        read = times.reader(datatype, is_null, default, last_second)
    else:
        read = _with_nulls(datatype, convert, default)
    if check is None:
        return read
    return lambda value: None if (result := read(value)) is None else check(result)


def bounds_check(datatype: DataType, now: Clock) -> Reader | None:
    """Only the limits, its elements' too, for a value that is already as a row holds it. None if there are none."""
    own = _own_check(datatype, now)
    inner = [bounds_check(element, now) for element in datatype.elements]
    nested = None
    if datatype.type == "array" and inner[0]:
        nested = containers.array(inner[0])
    elif datatype.type == "map" and any(inner):
        check_key = inner[0] if datatype.elements[0].type == "string" else None  # Other keys have become text.
        nested = containers.mapping(check_key or scalars.string, inner[1] or (lambda value: value))
    steps = [step for step in (nested, own) if step]

    def check(value: Any) -> Any:
        if value is not None:
            for step in steps:
                value = step(value)
        return value

    return check if steps else None


def _converter(datatype: DataType, now: Clock) -> Reader:
    kind, elements = datatype.type, datatype.elements
    if kind in _PLAIN:
        return _PLAIN[kind]
    if kind in INTEGER_RANGES:
        return numeric.integer(datatype)
    if kind in TIME_TYPES:
        return times.reader(datatype)
    if kind == "decimal":
        return numeric.decimal(datatype)
    if kind == "ip":
        return scalars.ip()
    if kind == "array":
        if len(elements) != 1:
            raise SetupError('an array needs one entry in elements, such as [{"type": "string"}]')
        return containers.array(reader(elements[0], now), _changed_texts(elements[0]))
    if kind == "map":
        if len(elements) != 2:
            raise SetupError("a map needs two entries in elements: the type of its keys, then of its values")
        return containers.mapping(_key_reader(elements[0], now), reader(elements[1], now), _changed_texts(elements[1]))
    raise SetupError(f"unknown type {quote(kind)}{suggest(kind, TYPES)}")


def _changed_texts(datatype: DataType) -> containers.ChangedTexts:
    return null_texts(datatype) if datatype.type == "string" and not datatype.limits else None


def _key_reader(datatype: DataType, now: Clock) -> Reader:
    """A key cannot be null, so null_values and default do not apply to it."""
    if datatype.type in ("array", "map", "json"):
        raise SetupError(f"a map's keys cannot be of type {datatype.type}; use string")
    convert, check = _converter(datatype, now), _own_check(datatype, now)
    return convert if check is None else lambda key: check(convert(key))


def _own_check(datatype: DataType, now: Clock) -> Reader | None:
    padded = datatype.type == "array" and datatype.limits is not None
    return bounds.checker(datatype, now, reader(datatype.elements[0], now) if padded else None)


def _accepts(convert: Reader, value: Any) -> bool:
    try:
        convert(value)
    except BadValue:
        return False
    return True


def _default(datatype: DataType, convert: Reader, now: Clock) -> Any:
    given = datatype.default
    if given is None or (given == "" and datatype.type != "string"):
        return convert(_EMPTY.get(datatype.type, 0)) if datatype.denullify else None
    try:
        default = times.constant(datatype, given) if datatype.type in TIME_TYPES else convert(given)
        if datatype.limits:
            fixed = msgspec.structs.replace(datatype.limits, past=None, future=None)
            if check := _own_check(msgspec.structs.replace(datatype, limits=fixed), now):
                check(default)
    except BadValue as error:
        raise SetupError(f"default {quote(given)} does not suit the column: {error.message}") from None
    return default


def null_texts(datatype: DataType) -> frozenset[str]:
    """The empty text is a value only in a string column without a default."""
    keeps_empty = datatype.type == "string" and datatype.default is None and not datatype.denullify
    return datatype.null_values if keeps_empty else datatype.null_values | {""}


def _with_nulls(datatype: DataType, convert: Reader, default: Any) -> Reader:
    """`convert`, except that whatever stands for no value gives `default`."""
    is_string = datatype.type == "string"
    texts = null_texts(datatype)
    encoded = frozenset(text.encode(errors="replace") for text in texts)
    numbers = {text: number for text in texts if (number := numeric.exact(text)) is not None}
    integers = frozenset(int(n) for text, n in numbers.items() if n.adjusted() < 100 and str(int(n)) == text)
    floats = {repr(float(text)) for text in (*numbers, *(texts & _NOT_FINITE))}  # A float has no text to match.
    booleans = {text == "true" for text in texts & {"true", "false"}}

    def read_where_only_text_is_null(value: Any) -> Any:
        if type(value) is str:
            if value in texts or (not is_string and value.isspace()):
                return default
        elif value is None or (type(value) is bytes and value in encoded):
            return default
        return convert(value)

    def read(value: Any) -> Any:
        kind = type(value)
        if kind is int:
            null = value in integers
        elif kind is str:
            null = value in texts or (not is_string and value.isspace())
        elif kind is Number or kind is bytes:
            null = bytes(value) in encoded
        elif kind is float:
            null = repr(value) in floats
        elif kind is bool:
            null = value in booleans
        else:
            null = value is None or (kind is Decimal and str(value) in texts)
        return default if null else convert(value)

    return read if floats or booleans else read_where_only_text_is_null
