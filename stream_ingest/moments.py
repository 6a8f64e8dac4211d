"""Times as records spell them, and as people give them to a command."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from stream_ingest.errors import SetupError

_DURATION = re.compile(r"(?!.*ms)(\d{1,9}(?:\.\d+)?) ?(s|sec|second|m|min|minute|h|hour|d|day|w|week)s?")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def format_time(moment: datetime | float) -> str:
    """RFC 3339 UTC with milliseconds, so that text order is time order. A number is seconds since 1970."""
    in_utc = moment.astimezone(UTC) if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return in_utc.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(text: str, now: datetime | None = None) -> datetime:
    """A duration before now, such as `2h`, or a time, which is in UTC unless it names a zone."""
    with suppress(ValueError, OverflowError):
        if match := _DURATION.fullmatch(text.strip().lower()):
            return (now or datetime.now(UTC)) - timedelta(seconds=float(match[1]) * _UNIT_SECONDS[match[2][0]])
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise SetupError(f'"{text}" is not a time; write a duration such as 15m, 2h or 30d, or 2027-01-31T09:00:00Z')
