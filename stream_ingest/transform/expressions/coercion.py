"""How any value is read as the text, number, truth or list that a function wants.

`where` names the function or operator, for the error. Null stays null; so does blank text, unless text is wanted.
"""

import math
from decimal import Decimal
from typing import Any

from stream_ingest.jsontext import Number
from stream_ingest.transform import numeric, scalars
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.quoting import excerpt, quote

type Numeric = int | float | Decimal

# Wider than any double, yet "1e999999999" in a row cannot become a gigabyte of digits.
MAX_DIGITS = 400


def failure(where: str, cause: str, hint: str = "") -> BadValue:
    message = f"{where}: {cause}"
    return BadValue(message, message, hint)


def shown(value: Any) -> str:
    """A value as an error quotes it."""
    if isinstance(value, list | dict):
        return "an array" if isinstance(value, list) else "an object"
    return quote(value) if isinstance(value, str) else excerpt(value)


def is_blank(value: Any) -> bool:
    return value is None or (value.__class__ is str and (not value or value.isspace()))


def to_text(value: Any, where: str) -> str | None:
    try:
        return None if value is None else scalars.string(value)
    except BadValue as error:
        raise failure(where, error.message) from None


def read_number(value: Any) -> Numeric | None:
    """The number that a value is or spells, exactly; None if it is no usable number."""
    kind = value.__class__
    if kind is int or (kind is float and math.isfinite(value)):
        return value  # type: ignore[no-any-return]
    if kind is str and len(value) < MAX_DIGITS and value.isascii() and value.removeprefix("-").isdigit():
        return int(value)
    if kind is Number and len(value) < 20:  # Already known to be well formed.
        value, kind = Decimal(str(value, "ascii")), Decimal
    number = value if kind is Decimal and value.is_finite() else numeric.exact(value)
    return number if number is not None and -MAX_DIGITS < number.adjusted() < MAX_DIGITS else None


def to_number(value: Any, where: str) -> Numeric | None:
    number = read_number(value)
    if number is not None or is_blank(value):
        return number
    if value.__class__ in (float, Number) or numeric.exact(value) is not None:
        raise failure(where, f"{shown(value)} is out of range")
    raise failure(where, f"{shown(value)} is not a number", "join text with concat()" if where == "+" else "")


def to_integer(value: Any, where: str) -> int | None:
    number = to_number(value, where)
    if number is None:
        return None
    if (whole := int(number)) != number:
        raise failure(where, f"{shown(value)} is not a whole number", "round(), floor() or ceil() makes it one")
    return whole


def to_float(value: Any, where: str) -> float | None:
    number = to_number(value, where)
    try:
        return None if number is None else numeric.double(number)
    except BadValue:
        raise failure(where, f"{shown(value)} is too large for a double") from None


def to_decimal(value: Any, where: str) -> Decimal | None:
    number = to_number(value, where)
    return None if number is None else Decimal(repr(number) if isinstance(number, float) else number)


def read_truth(value: Any) -> bool | None:
    try:
        return None if is_blank(value) else scalars.boolean(value)
    except BadValue:
        return None


def to_truth(value: Any, where: str) -> bool | None:
    truth = read_truth(value)
    if truth is None and not is_blank(value):
        raise failure(where, f"{shown(value)} is neither true nor false", "compare it, or use is_set() or is_empty()")
    return truth


def to_list(value: Any, where: str) -> list[Any] | None:
    if value.__class__ is list:
        return value
    if is_blank(value):
        return None
    raise failure(where, f"{shown(value)} is not an array", "split() or json_to_object() makes one from text")
