"""Times: from layouts, epochs and date objects to RFC 3339 UTC text, never through a float or the host's zone."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from stream_ingest.transform.document import DataType
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.times import datetimes, epochs, zones
from stream_ingest.transform.times.auto import fitting_layout
from stream_ingest.transform.times.instants import EARLIEST, EPOCH, LATEST, render, to_nanoseconds
from stream_ingest.transform.times.layouts import compile_format
from stream_ingest.transform.times.recent import LastSecond

__all__ = [
    "EARLIEST",
    "EPOCH",
    "LATEST",
    "LastSecond",
    "constant",
    "fitting_layout",
    "parse_auto",
    "reader",
    "render",
    "to_nanoseconds",
    "unit_hint",
]


def reader(
    datatype: DataType,
    is_null: Callable[[Any], bool] = lambda _: False,
    default: str | None = None,
    last: LastSecond | None = None,
) -> Callable[[Any], Any]:
    """A time column's converter. Values for which `is_null` holds give `default`; none of them may be a time."""
    zone = zones.named(datatype.timezone)
    build = epochs.reader if datatype.type == "epoch" else datetimes.reader
    return build(datatype.format, datatype.digits, zone, is_null, default, last or LastSecond())


def constant(datatype: DataType, value: Any) -> str:
    """A time written in a transform: in the column's format, or in any that `auto` reads."""
    try:
        text: str = reader(datatype)(value)
    except BadValue:
        text = render(parse_auto(value, datatype.timezone), datatype.digits)
    return text


@lru_cache(maxsize=16)
def _auto_reader(timezone: str) -> Callable[[Any], str]:
    return reader(DataType("datetime", "auto", 9, timezone))


def parse_auto(text: str, timezone: str = "") -> int:
    """Nanoseconds since 1970 for a time in any common spelling. Raises BadValue."""
    return to_nanoseconds(_auto_reader(timezone)(text))


def unit_hint(datatype: DataType, row_text: str, now: float) -> str:
    """Why a primary may be too old or too new, where its column's format is the likely cause; else ""."""
    if datatype.type == "epoch":
        return epochs.unit_hint(datatype.format, to_nanoseconds(row_text), now)
    if row_text.startswith("1970") and datatype.format not in ("", "auto"):
        has_year = "year" in compile_format(datatype.format).pattern.groupindex
        return "" if has_year else "the column's format has no year, so its times fall in 1970"
    return ""
