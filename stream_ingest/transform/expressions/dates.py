"""Date functions. A date is an aware datetime, in UTC until a function gives it another zone."""

import calendar
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from operator import attrgetter
from typing import Any

from stream_ingest.errors import SetupError, suggest
from stream_ingest.transform import times
from stream_ingest.transform.document import DataType
from stream_ingest.transform.expressions.coercion import failure, is_blank, shown, to_text
from stream_ingest.transform.expressions.date_patterns import Reader, Writer
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.times import zones
from stream_ingest.transform.times.instants import OUT_OF_RANGE

_read_auto = times.reader(DataType("datetime", "auto", 6))
_PLAIN_ZONE = re.compile(r"UTC|Z|[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?").fullmatch
_PARTS: dict[str, Callable[[datetime], int]] = {
    **{part: attrgetter(part) for part in ("year", "month", "day", "hour", "minute", "second")},
    "quarter": lambda date: (date.month + 2) // 3,
    "dayofyear": lambda date: date.timetuple().tm_yday,
    "week": lambda date: date.isocalendar().week,
    "weekday": datetime.isoweekday,
    "millisecond": lambda date: date.microsecond // 1000,
}
_DAYS_IN = {"dayofyear": 1, "weekday": 1, "week": 7}
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}


def to_date(value: Any, where: str) -> datetime | None:
    if is_blank(value):
        return None
    if isinstance(value, datetime) and value.tzinfo:
        return value
    try:
        return datetime.fromisoformat(_read_auto(value))
    except BadValue as error:
        hint = 'give its pattern, as in date(text, "dd/MM/yyyy")'
        raise failure(where, f"cannot read {shown(value)} as a date: {error.message}", hint) from None


def read(value: Any, reader: Reader | None) -> datetime | None:
    if reader is None or is_blank(value):
        return to_date(value, "date")
    return reader(value)


def write(date: datetime, writer: Writer) -> str:
    return writer(date)


def from_seconds(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def to_milliseconds(seconds: float) -> int:
    return round(seconds * 1e6) // 1000


def dformat(milliseconds: int, writer: Writer) -> str:
    try:
        return writer(times.EPOCH + timedelta(milliseconds=milliseconds))
    except OverflowError:
        raise failure("dformat", f"{shown(milliseconds)} milliseconds is {OUT_OF_RANGE}") from None


def constant_zone(value: Any, where: str) -> tzinfo | None:
    try:
        return None if value is None else zones.named(to_text(value, where) or "")
    except SetupError as error:
        raise failure(where, str(error)) from None


@cache
def _zone_names() -> set[str]:
    from zoneinfo import available_timezones

    return available_timezones() - {"localtime"}


def row_zone(value: Any, where: str) -> tzinfo | None:
    """As `constant_zone`, without its slow search for the name that was meant."""
    if not (name := to_text(value, where)):
        return None
    if _PLAIN_ZONE(name) or name in _zone_names():
        return constant_zone(name, where)
    raise failure(where, f"unknown timezone {shown(name)}", 'use a name such as "Europe/Paris" or an offset: "+05:30"')


def in_zone(date: datetime, zone: tzinfo = UTC) -> datetime:
    try:
        return date.astimezone(zone)
    except OverflowError:
        raise failure(
            "zone_date_to_utc" if zone is UTC else "zone_date_to_zone", f"the result is {OUT_OF_RANGE}"
        ) from None


def to_part(value: Any, where: str) -> str | None:
    if (name := to_text(value, where)) is None:
        return None
    if (part := name.lower()) in _PARTS:
        return part
    raise failure(where, f"unknown part {shown(name)}" + (suggest(name[:20], _PARTS) or f"; use {', '.join(_PARTS)}"))


def date_part(part: str, date: datetime) -> int:
    return _PARTS[part](date)


def _existing(where: str, date: datetime) -> datetime:
    try:
        zones.local_offset(date.replace(tzinfo=None), date.tzinfo or UTC)
    except BadValue as error:
        raise failure(where, error.reason) from None
    return date


def _moved(part: str, value: int, date: datetime) -> datetime:
    change = value - date_part(part, date)
    if part in _DAYS_IN:
        return date + timedelta(days=change * _DAYS_IN[part])
    if part in _MONTHS_IN:
        year, month = divmod(date.year * 12 + date.month - 1 + change * _MONTHS_IN[part], 12)
        # As in Java, a day that the new month lacks becomes its last.
        return date.replace(year, month + 1, min(date.day, calendar.monthrange(year, month + 1)[1]))
    fields: dict[str, Any] = {"microsecond": value * 1000} if part == "millisecond" else {part: value}
    return date.replace(**fields)


def set_date_part(part: str, value: int, date: datetime) -> datetime:
    try:
        moved = _moved(part, value, date)
    except ValueError, OverflowError:
        moved = None
    if moved is None or date_part(part, moved) != value:
        raise failure("set_date_part", f"the {part} of {shown(date)} cannot be {shown(value)}")
    return _existing("set_date_part", moved)


def make(year: int, month: int, day: int, hour: int, minute: int, second: int, nanos: int, zone: tzinfo) -> datetime:
    try:
        date = datetime(year, month, day, hour, minute, second, nanos // 1000, zone)
    except (ValueError, OverflowError) as error:
        cause = str(error) if 0 <= nanos < 10**9 else "nanosecond must be in 0..999999999"
        raise failure("make_date_time", f"there is no such time: {cause}") from None
    return _existing("make_date_time", date)
