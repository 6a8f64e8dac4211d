"""Time zones: a column's own, and those that values name. The host's zone is never used."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from stream_ingest.errors import SetupError, suggest
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.quoting import quote

_SECOND = timedelta(seconds=1)
_OFFSET = re.compile(r"(?:UTC?|GMT)?([+-])(\d\d?)(?::?([0-5]\d)(?::?([0-5]\d))?)?", re.ASCII | re.IGNORECASE)
_ZONE_KEY = re.compile(r"[A-Z][\w+-]{0,30}(?:/[\w+-]{1,30}){0,2}", re.ASCII)  # Not "localtime", which is the host's.
_HOURS_EAST = {
    -10: "HST",
    -9: "AKST HDT",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT",
    -4: "EDT",
    -3.5: "NST",
    -3: "ADT BRT ART",
    -2.5: "NDT",
    0: "Z UT UTC GMT WET",
    1: "CET WEST BST WAT",
    2: "CEST EET SAST CAT",
    3: "EEST MSK EAT IDT",
    5: "PKT",
    7: "WIB ICT",
    8: "HKT SGT AWST WITA PHT MYT",
    9: "JST KST WIT",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_AMBIGUOUS = {
    "IST": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
    "CST": "America/Chicago, Asia/Shanghai or America/Havana",
    "AST": "America/Halifax or Asia/Riyadh",
    "SST": "Pacific/Pago_Pago or Asia/Singapore",
}
_ABBREVIATIONS = {name: int(hours * 3600) for hours, names in _HOURS_EAST.items() for name in names.split()}


def _numeric_offset(text: str) -> int | None:
    if not (match := _OFFSET.fullmatch(text)) or int(match[2]) > 23:
        return None
    seconds = int(match[2]) * 3600 + int(match[3] or 0) * 60 + int(match[4] or 0)
    return -seconds if match[1] == "-" else seconds


@lru_cache(maxsize=1024)
def _from_database(key: str) -> tzinfo | None:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(key) if _ZONE_KEY.fullmatch(key) else None
    except KeyError, ValueError, OSError:
        return None


def named(name: str) -> tzinfo:
    """A column's `timezone`: an IANA name or a fixed offset. Unset is UTC."""
    if name.upper() in ("", "UTC", "Z"):
        return UTC
    if (offset := _numeric_offset(name)) is not None:
        return timezone(offset * _SECOND)
    if zone := _from_database(name):
        return zone
    from zoneinfo import available_timezones

    known = sorted(available_timezones() - {"localtime"})
    same_city = [key for key in known if f"/{key.lower()}".endswith("/" + name.lower().replace(" ", "_"))]
    advice = f'; try "{same_city[0]}"' if same_city else suggest(name, known)
    raise SetupError(
        f"unknown timezone {quote(name)}" + (advice or '; use a name such as "Europe/Paris" or an offset: "+05:30"')
    )


def _offset(local: datetime, zone: tzinfo) -> int:
    return (zone.utcoffset(local) or timedelta()) // _SECOND


def local_offset(local: datetime, zone: tzinfo) -> int:
    """Seconds east of UTC at a naive local time. One that the clocks show twice is taken as the first."""
    if zone is UTC:
        return 0
    offset = _offset(local, zone)
    if _offset(local.replace(fold=0), zone) < _offset(local.replace(fold=1), zone):
        raise BadValue(
            f"time {local.isoformat()} does not exist in {zone}",
            f"the clocks in {zone} skipped this time",
            "check the column's timezone, or send times with their offset",
        )
    return offset


def stated_offset(text: str, local: datetime, zone: tzinfo) -> int:
    """Seconds east of UTC for the zone that a value names. The column's `zone` settles what an abbreviation means."""
    if (offset := _numeric_offset(text)) is not None:
        return offset
    name = text.upper()
    if zone is not UTC:
        for probe in (local, local.replace(fold=1), datetime(local.year, 1, 1), datetime(local.year, 7, 1)):
            if (zone.tzname(probe) or "").upper() == name:
                return _offset(probe, zone)
    if name in _ABBREVIATIONS:
        return _ABBREVIATIONS[name]
    if "/" in text and (stated := _from_database(text)):
        return local_offset(local, stated)
    if name in _AMBIGUOUS:
        hint = f"set the column's timezone to the one meant ({_AMBIGUOUS[name]}), or send a numeric offset"
        raise BadValue(f"ambiguous time zone {quote(text)}", f"{name} names more than one zone", hint)
    hint = "send a numeric offset such as +02:00, or set the column's timezone to the zone that uses this name"
    raise BadValue(f"unknown time zone {quote(text)}", "not a known zone or offset", hint)
