"""Java's date patterns, such as `yyyy-MM-dd HH:mm:ss`. Reading translates one to strftime, for the columns' parser."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any

from stream_ingest.errors import SetupError
from stream_ingest.transform import times
from stream_ingest.transform.document import DataType
from stream_ingest.transform.expressions.coercion import failure, shown, to_text
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.times.layouts import MONTHS, WEEKDAYS

type Reader = Callable[[Any], datetime]
type Writer = Callable[[datetime], str]

_LONGEST = 128
_PIECE = re.compile(r"(([A-Za-z])\2*)|''|'((?:[^']|'')+)'|([^A-Za-z'\[\]]+)|(.)", re.DOTALL)
_LIKELY_MEANT = {"Y": "; the year is yyyy", "D": "; the day of the month is dd, and of the year DDD"}


def _offset(separator: str, zero: str = "", short: bool = False) -> Writer:
    def write(date: datetime) -> str:
        text = date.strftime("%z")
        if zero and text == "+0000":
            return zero
        return text[:3] if short and text[3:] == "00" else separator.join(filter(None, (text[:3], text[3:5], text[5:])))

    return write


def _digits(width: int, number: Callable[[datetime], int]) -> Writer:
    return lambda date: str(number(date)).zfill(width)


def _fraction(width: int) -> Writer:
    return lambda date: f"{date.microsecond:06}000"[:width]


_NUMBERS: dict[str, tuple[str, Callable[[datetime], int]]] = {
    "M": ("%m", lambda date: date.month),
    "d": ("%d", lambda date: date.day),
    "H": ("%H", lambda date: date.hour),
    "h": ("%I", lambda date: date.hour % 12 or 12),
    "m": ("%M", lambda date: date.minute),
    "s": ("%S", lambda date: date.second),
}
# Each run of letters: its strftime directive, and how it is written. Names are English whatever the host's locale.
_FIELDS: dict[str, tuple[str, Writer]] = {
    **{letter * n: (code, _digits(n, get)) for letter, (code, get) in _NUMBERS.items() for n in (1, 2)},
    **dict.fromkeys(("y", "yyyy", "u", "uuuu"), ("%Y", _digits(4, lambda date: date.year))),
    **dict.fromkeys(("yy", "uu"), ("%y", _digits(2, lambda date: date.year % 100))),
    **{"D" * n: ("%j", _digits(n, lambda date: date.timetuple().tm_yday)) for n in (1, 3)},
    **{"S" * n: ("%f", _fraction(n)) for n in range(1, 10)},
    "MMM": ("%b", lambda date: MONTHS[date.month - 1][:3].title()),
    "MMMM": ("%B", lambda date: MONTHS[date.month - 1].title()),
    **dict.fromkeys(("E", "EE", "EEE"), ("%a", lambda date: WEEKDAYS[date.weekday()][:3].title())),
    "EEEE": ("%A", lambda date: WEEKDAYS[date.weekday()].title()),
    "a": ("%p", lambda date: "AM" if date.hour < 12 else "PM"),
    **dict.fromkeys(("Z", "ZZ", "ZZZ", "xx"), ("%z", _offset(""))),
    **dict.fromkeys(("XXX", "ZZZZZ"), ("%z", _offset(":", "Z"))),
    "X": ("%z", _offset("", "Z", short=True)),
    "XX": ("%z", _offset("", "Z")),
    "x": ("%z", _offset("", short=True)),
    "xxx": ("%z", _offset(":")),
    **dict.fromkeys(("z", "zz", "zzz"), ("%Z", lambda date: date.tzname() or "")),
    "VV": ("%Z", lambda date: str(date.tzinfo)),
}


def _pieces(pattern: str, where: str) -> Iterator[tuple[str, Writer]]:
    def refuse(cause: str) -> BadValue:
        return failure(where, f"bad date pattern {shown(pattern)}: {cause}")

    def literal(text: str) -> tuple[str, Writer]:
        return text.replace("%", "%%"), lambda _: text

    if not 0 < len(pattern) <= _LONGEST:
        raise refuse(f"it must have 1 to {_LONGEST} characters")
    if re.search("%[A-Za-z]", pattern) or not re.search("[A-Za-z]", pattern):
        raise refuse('write it with Java\'s letters, such as "yyyy-MM-dd HH:mm:ss"')
    for match in _PIECE.finditer(pattern):
        letters, letter, quoted, plain, stray = match.groups()
        if stray:
            raise refuse("a quote is not closed" if stray == "'" else "optional [sections] are not supported")
        if not letters:
            yield literal(plain or (quoted or "'").replace("''", "'"))
        elif letters in _FIELDS:
            yield _FIELDS[letters]
        else:
            advice = _LIKELY_MEANT.get(letter, "; put plain letters in single quotes, as in 'T'")
            raise refuse(f'"{letters}" is not supported{advice}')


@lru_cache(maxsize=32)
def _reader(pattern: str, where: str) -> Reader:
    directives = [directive for directive, _ in _pieces(pattern, where)]
    if "%I" in directives and "%p" not in directives:
        raise failure(where, f"bad date pattern {shown(pattern)}: hh needs a for AM or PM; the 24-hour clock is HH")
    try:
        convert = times.reader(DataType("datetime", "".join(directives), 6))
    except SetupError:
        raise failure(where, f"bad date pattern {shown(pattern)}: it names no part of a time") from None

    def read(value: Any) -> datetime:
        try:
            return datetime.fromisoformat(convert(value))
        except BadValue as error:
            # The parser's own words for a mismatch would name the strftime format, which the author never saw.
            cause = "" if error.reason.endswith("cannot parse") else f": {error.message}"
            raise failure(where, f"{shown(value)} does not fit the pattern {shown(pattern)}{cause}") from None

    return read


@lru_cache(maxsize=32)
def _writer(pattern: str, where: str) -> Writer:
    writers = [writer for _, writer in _pieces(pattern, where)]
    return lambda date: "".join([write(date) for write in writers])


def to_reader(value: Any, where: str) -> Reader | None:
    return None if value is None else _reader(to_text(value, where), where)


def to_writer(value: Any, where: str) -> Writer | None:
    return None if value is None else _writer(to_text(value, where), where)
