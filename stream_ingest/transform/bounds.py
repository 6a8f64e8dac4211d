"""A datatype's `limits`: a value outside them is refused, or moved to the nearest one."""

import math
import re
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any

from stream_ingest.errors import SetupError
from stream_ingest.transform import numeric, scalars, times
from stream_ingest.transform.document import INTEGER_RANGES, TIME_TYPES, Bounds, DataType
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.quoting import excerpt, quote

Check = Callable[[Any], Any]

_MAX_PADDED = 1 << 20
_HINT = 'widen the column\'s limits, or set their action to "clamp"'
_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_UNITS |= {"d": 24 * _UNITS["h"], "w": 168 * _UNITS["h"]}
_DURATION_PART = r"([0-9]{1,18}(?:\.[0-9]{1,9})?)(ns|us|µs|ms|s|m|h|d|w)"


def checker(datatype: DataType, now: Callable[[], float], read_element: Check | None = None) -> Check | None:
    """The check of a value that is not null, or None if nothing is limited. `read_element` reads an array's pad."""
    limits, kind = datatype.limits, datatype.type
    if limits is None or all(bound is None for bound in (limits.min, limits.max, limits.past, limits.future)):
        return None
    if kind in TIME_TYPES:
        return _time(datatype, limits, now)
    if limits.past is not None or limits.future is not None:
        raise SetupError(f"limits: past and future need a datetime or epoch column, not {kind}; use min and max")
    if kind in ("string", "array", "map"):
        return _length(kind, limits, read_element or scalars.string)
    if kind in ("uuid", "ip", "json"):
        raise SetupError(f"limits do not apply to {kind} columns; remove them")
    low, high = _both(limits, lambda bound, rounding: _number(datatype, bound, rounding))
    if kind in INTEGER_RANGES:
        least, most = INTEGER_RANGES[kind]
        if (low is not None and low > most) or (high is not None and high < least):
            raise SetupError(f"limits: no {kind} lies within them; its range is {least} to {most}")
    return _between(low, high, limits.action == "clamp")


def _both(limits: Bounds, read: Callable[[Any, str], Any]) -> tuple[Any, Any]:
    """`min` and `max`, each rounded inwards to a value of the column's type."""
    found = []
    for name, bound, rounding in (("min", limits.min, ROUND_CEILING), ("max", limits.max, ROUND_FLOOR)):
        try:
            found.append(None if bound is None else read(bound, rounding))
        except BadValue as error:
            raise SetupError(f"limits: {name} {quote(bound)}: {error.message}") from None
    low, high = found
    if low is not None and high is not None and low > high:
        raise SetupError(f"limits: min {excerpt(limits.min)} is above max {excerpt(limits.max)}")
    return low, high


def _number(datatype: DataType, bound: Any, rounding: str) -> Any:
    if datatype.type == "boolean":
        return scalars.boolean(bound)
    if datatype.type == "double":
        return numeric.double(bound)
    number = numeric.exact(bound)
    if number is None or number.adjusted() >= numeric.MAX_PRECISION:
        raise BadValue("", f"not a number of at most {numeric.MAX_PRECISION} digits")
    if datatype.type == "decimal":
        context = Context(prec=2 * numeric.MAX_PRECISION + 1, rounding=rounding)
        return numeric.decimal(datatype)(context.quantize(number, Decimal(f"1e-{datatype.scale}")))
    return int(number.to_integral_value(rounding))


def _between(low: Any, high: Any, clamp: bool) -> Check:
    def check(value: Any) -> Any:
        if low is not None and value < low:
            bound, side = low, "below the minimum"
        elif high is not None and value > high:
            bound, side = high, "above the maximum"
        else:
            return value
        if clamp:
            return bound
        message = f"{side} {excerpt(bound)}"
        raise BadValue(f"value {excerpt(value)} is {message}", message, _HINT)

    return check


def _count(bound: Any, _rounding: str) -> int:
    count = numeric.integer(DataType("int64"))(bound)
    if count < 0:
        raise BadValue("", "a length cannot be negative")
    return count


def _length(kind: str, limits: Bounds, read_pad: Check) -> Check:
    low, high = _both(limits, _count)
    low, high = low or 0, math.inf if high is None else high
    clamp = limits.action == "clamp"
    if clamp and kind == "map":
        raise SetupError('limits: a map cannot be clamped, since its keys have no order; use the action "reject"')
    padding = _padding(kind, limits.pad, low, read_pad) if clamp and low else None

    def check(value: Any) -> Any:
        length = len(value)
        if low <= length <= high:
            return value
        if clamp:
            return value[:high] if length > high else value + padding[: low - length]  # type: ignore[index]
        side = f"above the maximum {high}" if length > high else f"below the minimum {low}"
        raise BadValue(f"length {length} is {side}", f"its length is {side}", _HINT)

    return check


def _padding(kind: str, pad: Any, length: int, read: Check) -> Any:
    if pad is None or (pad == "" and kind == "string"):
        raise SetupError("limits: clamping to a min length needs a pad to fill with")
    if length > _MAX_PADDED:
        raise SetupError(f"limits: cannot pad to a length above {_MAX_PADDED}; lower min")
    try:
        return [read(pad)] * length if kind == "array" else read(pad) * math.ceil(length / len(read(pad)))
    except BadValue as error:
        raise SetupError(f"limits: pad {quote(pad)}: {error.message}") from None


def _duration(name: str, text: str | None) -> int | None:
    if text is None:
        return None
    if text != "0" and not re.fullmatch(f"(?:{_DURATION_PART})+", str(text)):
        raise SetupError(f'limits: {name} {quote(text)} is not a duration; write it like "90m", "36h" or "7d"')
    return sum(int(Decimal(count) * _UNITS[unit]) for count, unit in re.findall(_DURATION_PART, text))


def _time(datatype: DataType, limits: Bounds, now: Callable[[], float]) -> Check:
    """Times of one resolution sort as their text does, so a row's time is never parsed again."""
    low, high = _both(limits, lambda bound, _: times.constant(datatype, bound))
    past, future = _duration("past", limits.past), _duration("future", limits.future)
    clamp = limits.action == "clamp"
    within = _between(low, high, clamp)
    if past is None and future is None:
        return within
    second: int | None = None
    safe_from = safe_until = ""

    def window(nanoseconds: int) -> tuple[str, str]:
        earliest = times.EARLIEST if past is None else max(nanoseconds - past, times.EARLIEST)
        latest = times.LATEST if future is None else min(nanoseconds + future, times.LATEST)
        return times.render(earliest, datatype.digits), times.render(latest, datatype.digits)

    def check(value: str) -> Any:
        nonlocal second, safe_from, safe_until
        moment = now()
        if int(moment) != second:  # What lies in the window for the whole of this second needs no closer look.
            second = int(moment)
            safe_from, safe_until = window((second + 1) * 10**9)[0], window(second * 10**9)[1]
        if not safe_from <= value <= safe_until:
            value = _between(*window(round(moment * 10**6) * 1000), clamp)(value)
        return within(value)

    return check
