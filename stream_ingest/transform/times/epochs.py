"""Counts since 1970, as numbers or as text."""

import math
import re
from collections.abc import Callable
from datetime import date, time, tzinfo
from decimal import Context
from typing import Any

from stream_ingest.errors import SetupError
from stream_ingest.jsontext import Number
from stream_ingest.transform.numeric import exact
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.quoting import null_hint, quote
from stream_ingest.transform.times import auto, instants
from stream_ingest.transform.times.instants import NANOS, SECONDS_REMEMBERED, ZEROS, second_text
from stream_ingest.transform.times.recent import LastSecond

# Each unit, and how many digits of a second it counts.
UNITS = {"s": 0, "cs": 2, "ms": 3, "us": 6, "ns": 9}
_NAMES = {"s": "seconds", "cs": "centiseconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_SPELLINGS = {"sec": "s", "secs": "s", "µs": "us"} | {
    spelling: unit
    for unit, name in _NAMES.items()
    for spelling in (unit, name, name[:-1], name.replace("second", ""), name.removesuffix("seconds"))
    if spelling
}
# From 2001 to 2286, a count's length gives its unit away.
UNIT_BY_LENGTH = {10: "s", 13: "ms", 16: "us", 19: "ns"}
_COUNT = re.compile(r"\s*+([0-9]{10,19}+)(?:\.[0-9]++)?\s*+")
_WIDE = Context(prec=2000)


def _unit(spelling: str) -> str:
    if unit := _SPELLINGS.get(spelling.lower()):
        return unit
    found = f"not {quote(spelling)}" if spelling else "but it is missing"
    raise SetupError(f'an epoch\'s format must be s, cs, ms, us or ns, {found}; for a layout, use the type "datetime"')


def evident_unit(text: str) -> str:
    """The unit in which this text is a present-day count, or ""."""
    match = _COUNT.fullmatch(text)
    return UNIT_BY_LENGTH.get(len(match[1]), "") if match else ""


def _advice(unit: str) -> str:
    return f'the value looks like {_NAMES[unit]}; set the column\'s format to "{unit}"'


def unit_hint(spelling: str, nanoseconds: int, now: float) -> str:
    """Names the unit that would bring a time to within about twenty years of now."""
    unit = _unit(spelling)
    count = nanoseconds * 10 ** UNITS[unit] // NANOS
    fitting = [other for other, places in UNITS.items() if abs(count // 10**places - now) < 20 * 365 * instants.DAY]
    return _advice(fitting[0]) if fitting and unit not in fitting else ""


def _out_of_range(value: Any, unit: str) -> BadValue:
    number = exact(value)
    likely = UNIT_BY_LENGTH.get(number.adjusted() + 1) if number and number > 0 else None
    return BadValue(
        f"epoch {quote(value)} is out of range",
        f"as {_NAMES[unit]}, it is {instants.OUT_OF_RANGE}",
        _advice(likely) if likely and likely != unit else null_hint(value),
    )


def _read_unusual(value: Any, unit: str, digits: int, zone: tzinfo) -> str:
    if isinstance(value, date | time):
        return instants.render(instants.from_object(value, zone), digits)
    number = exact(value)
    if number is None:
        layout = auto.fitting_layout(value) if isinstance(value, str) else ""
        hint = f'use the type "datetime" with the format {quote(layout)}' if layout else null_hint(value)
        raise BadValue(f"parsing epoch {quote(value)}: invalid syntax", f"not a number of {_NAMES[unit]}", hint)
    nanoseconds = number.scaleb(9 - UNITS[unit], _WIDE)
    if not instants.EARLIEST <= nanoseconds <= instants.LATEST:
        raise _out_of_range(value, unit)
    return instants.render(math.floor(nanoseconds), digits)


def reader(
    spelling: str, digits: int, zone: tzinfo, is_null: Callable[[Any], bool], default: str | None, last: LastSecond
) -> Callable[[Any], Any]:
    unit = _unit(spelling)
    places = UNITS[unit]
    per_second = 10**places
    kept = min(places, digits)  # The digits of a count that reach the row.
    step, carry, padding = 10 ** (places - kept), 10**kept, ZEROS[: digits - kept]
    endings = list(instants.endings(kept, kept, digits).values())  # Empty where too many digits are kept.
    endings_of_texts = instants.endings(places, places, digits)
    endings_of_fractions = {} if places else instants.endings(1, 3, digits)
    if endings:
        last.counts_per_second, last.counts_per_ending = per_second, step
    seconds: dict[int, str] = {}
    remembered = seconds.get

    def read_other(value: Any) -> str | None:
        kind = value.__class__
        text = str(value, "latin-1") if kind is Number else repr(value) if kind is float else value
        if text.__class__ is str and len(text) < 40 and text.isascii():
            whole, _, fraction = text.partition(".")
            if whole.isdigit() and fraction.isdigit():
                count = int(whole)
                second = count // per_second
                if second <= instants.LAST_SECOND:
                    start = remembered(second) or remember(second)
                    if places:
                        fraction = str(count % per_second + per_second)[1:] + fraction
                    else:
                        last.of_texts = whole + ".", start, endings_of_fractions, ()
                    return start + instants.ending(fraction, digits)
        return default if is_null(value) else _read_unusual(value, unit, digits, zone)

    def remember(second: int) -> str:
        if len(seconds) >= SECONDS_REMEMBERED:
            seconds.clear()
        text = seconds[second] = second_text(second)
        return text

    last.of_counts = 0, second_text(0), endings

    def read(value: Any) -> Any:
        if type(value) is int:
            count = value
        elif type(value) is str and value.isdigit() and value.isascii() and len(value) < 30:
            count = int(value)
        else:
            return read_other(value)
        second, part = divmod(count, per_second)
        if not (text := remembered(second)):
            if not instants.FIRST_SECOND <= second <= instants.LAST_SECOND:
                return read_other(value)
            text = remember(second)
        if count is value:
            last.of_counts = count - part, text, endings
        elif second:
            last.of_texts = value[: len(value) - places], text, endings_of_texts, ()
        if step != 1:
            part //= step
        if endings:
            return text + endings[part]
        return f"{text}.{str(part + carry)[1:]}{padding}Z"

    return read
