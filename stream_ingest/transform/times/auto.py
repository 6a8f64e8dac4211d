"""The spellings that the format `auto` reads. No text fits two of them with different meanings."""

import re
from functools import cache

from stream_ingest.errors import SetupError
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.times.fields import day_and_month
from stream_ingest.transform.times.layouts import MONTHS, WEEKDAYS, Layout, compile_format

_LONGEST = 128
_YEAR = r"(?P<year>\d{4})"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = rf"(?P<month>{'|'.join([*MONTHS, 'sept', *(name[:3] for name in MONTHS)])})\.?"
_WEEKDAY = rf"(?:(?P<weekday>{'|'.join([*WEEKDAYS, *(name[:3] for name in WEEKDAYS)])}),? ++)"
_FRACTION = r"(?:[.,](?P<fraction>\d++))?"
_CLOCK = rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?+(?:[ \u202f]?(?P<ampm>[ap]m)\b)?+"
_ZONE = (
    r"(?: ?(?P<zone>Z\b|(?:GMT|UTC)?[+-]\d\d?(?::?\d\d)?)(?: [a-z]{2,5}| [+-]\d{2,4}| \([a-z ]++\)|\[[\w/+-]++\])?"
    r"| ?(?P<zone_name>[a-z]++(?:/[\w+-]++){1,2}|[a-z]{2,5}))?"
)
_TIME = rf"(?:(?:[T_:]|,? ++(?:at )?){_CLOCK}{_ZONE})?"
_SPELLINGS = (
    rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_TIME}",  # ISO 8601 and its relatives.
    rf"{_WEEKDAY}?{_DAY}\.?[-/ ]?{_MONTH},?[-/ ]?{_YEAR}{_TIME}",  # RFC 2822, common log format.
    rf"{_WEEKDAY}?{_MONTH} ++{_DAY},? {_YEAR}{_TIME}",  # English prose, JavaScript.
    rf"{_WEEKDAY}?{_MONTH} ++{_DAY} {_CLOCK}{_ZONE} {_YEAR}",  # ctime, date(1).
    rf"(?P<day_or_month>\d\d?)[-/.](?P<month_or_day>\d\d?)[-/.]{_YEAR}{_TIME}",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)"  # ISO 8601's basic format.
    rf"(?:[-T_ ]?(?P<hour>\d\d)(?P<minute>\d\d)(?:(?P<second>\d\d){_FRACTION})?{_ZONE})?",
    rf"{_YEAR}[-/ ]{_MONTH}[-/ ]{_DAY}{_TIME}",
    # RFC 822 and 850. Dashes need the weekday, since 25-Jun-15 alone could be either year.
    rf"{_WEEKDAY}?(?P<day>\d\d?)(?(weekday)[- ]| ){_MONTH}[- ](?P<year>\d\d) {_CLOCK}{_ZONE}",
)


@cache
def spelling(number: int) -> Layout:
    """Compiled on first use, since most columns never get past the first."""
    return Layout(re.compile(rf"\s*+\[?{_SPELLINGS[number]}\]?\s*+()", re.ASCII | re.IGNORECASE))


def recognise(text: str) -> tuple[Layout, re.Match[str]] | None:
    if len(text) <= _LONGEST:
        for number in range(len(_SPELLINGS)):
            layout = spelling(number)
            if match := layout.pattern.fullmatch(text):
                return layout, match
    return None


def _go_token(field: str, text: str, match: re.Match[str]) -> str:
    if field == "month" and text.isalpha():
        return "Jan" if len(text) == 3 else "January"
    if field == "zone":
        return "Z07:00" if ":" in text or text == "Z" else "Z0700" if len(text) == 5 else "Z07"
    if field == "hour":
        return "3" if match.groupdict().get("ampm") else "15"
    if field == "year":
        return "2006"[-len(text) :]
    if field == "weekday":
        return "Mon" if len(text) == 3 else "Monday"
    if field in ("month", "day"):
        return ("01" if field == "month" else "02")[-len(text) :]
    return {"minute": "04", "second": "05", "fraction": "999", "ampm": "PM", "zone_name": "MST"}[field]


def fitting_layout(text: str) -> str:
    """A Go layout that reads this text, "auto" if only that does, or "" if it is no time or an ambiguous one."""
    if not (found := recognise(text)):
        return ""
    match = found[1]
    names = {}
    if "day_or_month" in match.re.groupindex:
        try:
            day, _ = day_and_month(text, match["day_or_month"], match["month_or_day"])
        except BadValue:
            return ""
        order = ("day", "month") if day == match["day_or_month"] else ("month", "day")
        names = dict(zip(("day_or_month", "month_or_day"), order, strict=True))
    layout = text
    for field in sorted((name for name, value in match.groupdict().items() if value), key=match.start, reverse=True):
        token = _go_token(names.get(field, field), match[field], match)
        layout = layout[: match.start(field)] + token + layout[match.end(field) :]
    if match.groupdict().get("zone") and text[match.end("zone") :].strip(" ]"):
        return "auto"  # The words after an offset vary from value to value.
    try:
        return layout.strip() if compile_format(layout).pattern.fullmatch(text) else "auto"
    except SetupError:
        return "auto"
