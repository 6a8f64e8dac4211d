"""From the fields that a layout matched to a second since 1970. Each day's calendar and zone are worked out once."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta, tzinfo
from operator import itemgetter
from typing import Any

from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.quoting import quote
from stream_ingest.transform.times import zones
from stream_ingest.transform.times.instants import DAY, DAYS_REMEMBERED, EPOCH_DAY
from stream_ingest.transform.times.layouts import MONTHS, Layout

_DAY_FIELDS = ("year", "month", "day", "day_of_year", "day_or_month", "month_or_day", "zone", "zone_name")
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(MONTHS, 1) for length in (3, None)} | {"sept": 9}


def _spellings(values: dict[int, int]) -> dict[str | None, int]:
    """Looking a field up both validates and converts it. A missing one is zero."""
    return {None: 0, "": 0} | {
        text: value for number, value in values.items() for text in (str(number), f"{number:02}")
    }


_SECONDS = _spellings({second: second for second in range(60)})
_MINUTES = _spellings({minute: minute * 60 for minute in range(60)})
_AM = _spellings({hour: hour % 12 * 3600 for hour in range(13)})
_PM = _spellings({hour: (hour % 12 + 12) * 3600 for hour in range(24)})
_HOURS: dict[str | None, dict[str | None, int]]  # By AM or PM.
_HOURS = dict.fromkeys((None, ""), _spellings({hour: hour * 3600 for hour in range(24)}))
for _second_letter in "Mm":
    _HOURS |= {letter + _second_letter: _AM if letter in "Aa" else _PM for letter in "AaPp"}


def _out_of_range(text: str, field: str, hint: str = "") -> BadValue:
    hint = hint or f"check the column's format, or add {quote(text)} to null_values if it means no value"
    return BadValue(f"parsing time {quote(text)}: {field} out of range", f"there is no such {field}", hint)


def _number(text: str, field: str, digits: str | None, missing: int, highest: int) -> int:
    if not digits:
        return missing
    if len(digits) > 4 or not (digits.isascii() and digits.strip().isdigit()) or not 1 <= int(digits) <= highest:
        raise _out_of_range(text, field)
    return int(digits)


def day_and_month(text: str, first: str, second: str) -> tuple[str, str]:
    """For `auto`, which is not told their order."""
    if int(first) > 12 or int(first) == int(second):
        return first, second
    if int(second) > 12:
        return second, first
    raise BadValue(
        f"parsing time {quote(text)}: ambiguous day and month",
        "cannot tell the day from the month",
        'set the column\'s format: "02/01/2006" has the day first, and "01/02/2006" the month',
    )


def _date(text: str, fields: dict[str, Any]) -> date:
    year_text, month_text, day_text = fields.get("year"), fields.get("month"), fields.get("day")
    if fields.get("day_or_month"):
        day_text, month_text = day_and_month(text, fields["day_or_month"], fields["month_or_day"])
    if year_text and len(year_text) == 2:
        year_text = ("19" if year_text >= "69" else "20") + year_text
    year = _number(text, "year", year_text, 1970, 9999)
    day = _number(text, "day", day_text, 1, 31)
    month = _MONTH_NUMBERS.get((month_text or "").lower()) or _number(text, "month", month_text, 1, 31)
    if month > 12:
        raise _out_of_range(text, "month", "the day and the month may be the other way round" if day <= 12 else "")
    try:
        if not fields.get("day_of_year"):
            return date(year, month, day)
        found = date(year, 1, 1) + timedelta(_number(text, "day", fields["day_of_year"], 1, 366) - 1)
    except ValueError, OverflowError:
        raise _out_of_range(text, "day") from None
    if found.year != year or (month_text and found.month != month) or (day_text and found.day != day):
        raise _out_of_range(text, "day", "the day of the year must lie in the year and agree with the date")
    return found


def resolver(layout: Layout, zone: tzinfo) -> Callable[[re.Match[str]], int]:
    """From a match of the layout to its whole second. `zone` is for times that name none."""
    positions = {name: number - 1 for name, number in layout.pattern.groupindex.items()}
    clock_of = itemgetter(*(positions.get(name, -1) for name in ("ampm", "hour", "minute", "second")))
    day_of = itemgetter(*[positions[name] for name in _DAY_FIELDS if name in positions] or [-1])
    midnights: dict[Any, int] = {}

    def resolve_new_day(match: re.Match[str], clock: int) -> int:
        fields = match.groupdict()
        day = _date(match.string, fields)
        stated = fields.get("zone") or fields.get("zone_name")
        start = datetime(day.year, day.month, day.day)

        def offset_at(second: int) -> int:
            local = start + timedelta(seconds=second)
            return zones.stated_offset(stated, local, zone) if stated else zones.local_offset(local, zone)

        offset = offset_at(clock)
        midnight = (day.toordinal() - EPOCH_DAY) * DAY - offset
        try:
            steady = offset_at(0) == offset == offset_at(DAY - 1)
        except BadValue:  # The clocks skip midnight.
            steady = False
        if steady and len(stated or "") < 64:
            if len(midnights) >= DAYS_REMEMBERED:
                midnights.clear()
            midnights[day_of(match.groups())] = midnight
        return midnight + clock

    def resolve(match: re.Match[str]) -> int:
        groups = match.groups()
        half, hour, minute, second = clock_of(groups)
        try:
            clock = _HOURS[half][hour] + _MINUTES[minute] + _SECONDS[second]
        except KeyError:
            field = "second" if second not in _SECONDS else "minute" if minute not in _MINUTES else "hour"
            raise _out_of_range(match.string, field) from None
        midnight = midnights.get(day_of(groups))
        return resolve_new_day(match, clock) if midnight is None else midnight + clock

    return resolve
