"""Integers, doubles and decimals. Nothing is rounded or wrapped, except to the nearest double."""

import re
from collections.abc import Callable
from decimal import Context, Decimal, Inexact, InvalidOperation
from typing import Any

from stream_ingest.errors import SetupError
from stream_ingest.jsontext import Number
from stream_ingest.transform.document import INTEGER_RANGES, DataType
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.quoting import LONGEST, excerpt, null_hint, quote

MAX_PRECISION = 76
_LONGEST_NUMBER = 1100  # Enough for any double written out in full.
HUGE = Decimal("1e9999")  # Stands in for numbers too long to be worth reading; no type holds it.
_NUMBER = re.compile(r"\s*+([+-]?(?:\d++\.?\d*+|\.\d++))(?:[eE]([+-]?)(?:0(?=\d))*+(\d++))?\s*+", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,._' \u00a0\u202f])\d{3}(?:\1\d{3})*(?:[.,]\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
_WITH_UNIT = re.compile(r"[-+]?[$€£¥] ?[\d.,]+|[-+]?[\d.,]+ ?[a-zA-Z%$€£¥]{1,4}")
_NUMBERS = frozenset({Number, float, int, Decimal})
_WORDS_REMEMBERED = 32


def exact(value: Any) -> Decimal | None:
    """The finite number that a source value spells, or None. A float counts as its shortest spelling."""
    if type(value) is int:
        return Decimal(value) if value.bit_length() < 4 * _LONGEST_NUMBER else HUGE
    if isinstance(value, Number | bytes):
        value = bytes(value).decode("latin-1")
    elif isinstance(value, float | Decimal):
        value = str(value)
    if not isinstance(value, str) or not (match := _NUMBER.fullmatch(value)):
        return None
    digits, sign, exponent = match.groups()
    if len(digits) > _LONGEST_NUMBER:
        return -HUGE if digits[0] == "-" else HUGE
    if exponent is None:
        return Decimal(digits)
    return Decimal(f"{digits}e{sign}{exponent if len(exponent) < 5 else 9999}")


def _spelling_hint(value: Any) -> str:
    if isinstance(value, bool):
        return "use a boolean column for true and false"
    if isinstance(value, str) and len(value) < 100:
        grouped, comma = _GROUPED.fullmatch(value.strip()), _DECIMAL_COMMA.fullmatch(value.strip())
        if grouped or comma:
            found = ["a thousands separator"] * bool(grouped) + ["a decimal comma"] * bool(comma)
            return f"it seems to have {' or '.join(found)}; send plain digits with a decimal point, as in 1234.5"
        if _WITH_UNIT.fullmatch(value.strip()):
            return "it seems to have a unit or a currency sign; send the number alone, or use a string column"
    return null_hint(value)


def integer(datatype: DataType) -> Callable[[Any], int]:
    name = datatype.type
    low, high = INTEGER_RANGES[name]
    function, a_name = ("ParseInt", f"an {name}") if low else ("ParseUInt", f"a {name}")

    def refuse(value: Any, why: str, message: str, hint: str) -> BadValue:
        return BadValue(f"strconv.{function}: parsing {quote(value)}: {why}", message, hint)

    words: dict[str, tuple[str, ...]] = {}  # Each with its refusal. A broken producer sends the same few on every row.

    def convert_unusual(value: Any) -> int:
        if type(value) is str and value in words:
            raise BadValue(*words[value])
        number = exact(value)
        if number is None:
            refusal = refuse(value, "invalid syntax", f"not {a_name}", _spelling_hint(value))
            if type(value) is str and len(value) < LONGEST and len(words) < _WORDS_REMEMBERED:
                words[value] = refusal.args
            raise refusal
        if number < 0 and low == 0:
            raise BadValue(
                f"value of unsigned column is negative {excerpt(value).strip()}",
                f"{a_name} cannot be negative",
                f"use a signed type such as int64, or {null_hint(value)}",
            )
        if not low <= number <= high:
            family = (n for n, (lo, hi) in INTEGER_RANGES.items() if n[0] == name[0] and lo <= number <= hi)
            wider = next(family, "")
            hint = f"use {wider}" if wider else "use a decimal or string column to keep every digit"
            raise refuse(value, "value out of range", f"outside the {name} range, {low} to {high}", hint)
        if number != int(number):
            hint = "use a double or decimal column to keep the fraction"
            raise refuse(value, "invalid syntax", f"not {a_name}: it has a fraction", hint)
        return int(number)

    def convert(value: Any) -> int:
        kind = type(value)
        if kind is int:
            number: int = value
        elif kind is str or kind is Number:
            text = (value if kind is str else str(value, "latin-1")).removesuffix(".0")
            if not (len(text) <= 20 and text.isascii() and text.removeprefix("-").isdigit()):
                return convert_unusual(value)
            number = int(text)
        else:
            return convert_unusual(value)
        return number if low <= number <= high else convert_unusual(value)

    return convert


def double(value: Any) -> float:
    kind = type(value)
    if kind in _NUMBERS or (kind is str and value.isascii() and "_" not in value):
        try:
            result = float(value)
            if result - result == 0.0:  # False for NaN and the infinities.
                return result if result or value != "-0" else 0.0  # As JSON's integer -0 is read.
        except ValueError, OverflowError:
            pass
    number = exact(value)
    if number is None:
        why, message, hint = "invalid syntax", "not a finite number", _spelling_hint(value)
    elif abs(result := float(number)) == float("inf"):
        why, message, hint = "value out of range", "too large for a double", "use a string column to keep every digit"
    else:
        return result
    raise BadValue(f"strconv.ParseFloat: parsing {quote(value)}: {why}", message, hint)


def decimal(datatype: DataType) -> Callable[[Any], Decimal]:
    precision, scale = datatype.precision, datatype.scale
    if not 1 <= precision <= MAX_PRECISION:
        raise SetupError(f"precision must be from 1 to {MAX_PRECISION}, not {precision}")
    if not 0 <= scale <= precision:
        raise SetupError(f"scale must be from 0 to the precision ({precision}), not {scale}")
    quantize = Context(prec=precision, traps=[Inexact, InvalidOperation]).quantize
    step = Decimal(f"1e-{scale}")
    zero = Decimal(f"0e-{scale}")
    name = f"decimal({precision}, {scale})"

    def convert(value: Any) -> Decimal:
        kind = type(value)
        text = str(value, "latin-1") if kind is Number else value if kind is str else ""
        if len(text) < 80 and text.isascii() and text.removeprefix("-").replace(".", "", 1).isdigit():
            number: Decimal | None = Decimal(text)
        else:
            number = value if kind is Decimal and value.is_finite() else exact(value)
        if number is None:
            why, message, hint = "invalid syntax", "not a number", _spelling_hint(value)
        else:
            try:
                return quantize(number, step) or zero  # Never a negative zero.
            except Inexact, InvalidOperation:
                if number.adjusted() >= precision - scale:
                    why, hint = "value out of range", "raise the column's precision"
                    message = f"more than {precision - scale} digits before the point"
                else:
                    why, hint = "would be rounded", "raise the column's scale, or round the value before it is sent"
                    message = f"more than {scale} digits after the point"
        raise BadValue(f"{name}: parsing {quote(value)}: {why}", message, hint)

    return convert
