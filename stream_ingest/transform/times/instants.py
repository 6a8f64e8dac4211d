"""Instants as whole numbers since 1970, and as the text that rows hold."""

from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache
from typing import Any

from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.times import zones

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EPOCH_DAY = EPOCH.toordinal()
DAY = 86_400
NANOS = 10**9
FIRST_SECOND = (date.min.toordinal() - EPOCH_DAY) * DAY
LAST_SECOND = (date.max.toordinal() - EPOCH_DAY + 1) * DAY - 1
EARLIEST, LATEST = FIRST_SECOND * NANOS, (LAST_SECOND + 1) * NANOS - 1
OUT_OF_RANGE = "outside the years 1 to 9999"
ZEROS = "0" * 9

# A memo is emptied when it is full: cheaper than tracking use, and a stream soon fills it again.
SECONDS_REMEMBERED = 2048
DAYS_REMEMBERED = 8192

_NAIVE_EPOCH = datetime(1970, 1, 1)
_PAIRS = [f"{number:02}" for number in range(60)]
_MINUTES = [f"T{hour}:{minute}:" for hour in _PAIRS[:24] for minute in _PAIRS]


@lru_cache(maxsize=DAYS_REMEMBERED)
def _day_text(day: int) -> str:
    if not FIRST_SECOND <= day * DAY <= LAST_SECOND:
        raise BadValue("time out of range", OUT_OF_RANGE)
    return date.fromordinal(day + EPOCH_DAY).isoformat()


def second_text(second: int) -> str:
    """A row's text up to its fraction, such as `2025-06-15T15:06:40`."""
    clock = second % DAY
    return f"{_day_text(second // DAY)}{_MINUTES[clock // 60]}{_PAIRS[clock % 60]}"


def ending(fraction: str, digits: int) -> str:
    """The rest of a row's text, from the digits of a second's fraction."""
    return f".{(fraction + ZEROS)[:digits]}Z" if digits else "Z"


@lru_cache
def endings(shortest: int, longest: int, digits: int) -> dict[str, str]:
    """The ending for every fraction of these lengths, in order, as far as three digits."""
    lengths = range(shortest, min(longest, 3) + 1)
    fractions = (str(number)[1:] for length in lengths for number in range(10**length, 2 * 10**length))
    return {fraction: ending(fraction, digits) for fraction in fractions}


def render(nanoseconds: int, digits: int) -> str:
    """RFC 3339 UTC text with exactly `digits` fractional digits. Raises BadValue outside the years 1 to 9999."""
    text = second_text(nanoseconds // NANOS)
    return f"{text}.{str(nanoseconds % NANOS + NANOS)[1 : digits + 1]}Z" if digits else f"{text}Z"


def to_nanoseconds(text: str) -> int:
    """The instant that RFC 3339 text names, such as a row's."""
    fraction = ""
    if text[19:20] == ".":
        zone = text[20:].lstrip("0123456789")
        text, fraction = text[:19] + zone, text[20 : len(text) - len(zone)]
    elapsed = datetime.fromisoformat(text) - EPOCH
    return (elapsed.days * DAY + elapsed.seconds) * NANOS + int((fraction + ZEROS)[:9])


class PreciseDate(datetime):
    """Carries the three digits that a datetime has no room for."""

    nanosecond = 0

    @classmethod
    def from_row(cls, text: str) -> PreciseDate:
        """From a nanosecond column's text."""
        moment = cls.fromisoformat(text)
        moment.nanosecond = int(text[-4:-1])
        return moment

    def __str__(self) -> str:
        return render(from_object(self, UTC), 9)


def from_object(value: date | time, zone: tzinfo) -> int:
    """Nanoseconds for a datetime, a date (its midnight) or a time (on 1970-01-01). `zone` is for naive ones."""
    moment: Any = value
    if isinstance(value, time):
        moment = datetime.combine(EPOCH.date(), value)
    elif not isinstance(value, datetime):
        moment = datetime.combine(value, time())
    if moment.utcoffset() is not None:
        elapsed, offset = moment - EPOCH, 0
    else:
        elapsed, offset = moment - _NAIVE_EPOCH, zones.local_offset(moment, zone)
    nanoseconds: int = (elapsed.days * DAY + elapsed.seconds - offset) * NANOS + elapsed.microseconds * 1000
    return nanoseconds + value.nanosecond if isinstance(value, PreciseDate) else nanoseconds
