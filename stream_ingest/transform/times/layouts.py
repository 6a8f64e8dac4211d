"""Go layouts, strftime formats and regex formats, each compiled to one regex whose groups name a time's fields."""

import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from stream_ingest.errors import SetupError, suggest
from stream_ingest.transform.quoting import quote

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
ZONE_NAME = r"[A-Za-z]++(?:/[\w+-]++){1,2}|(?:GMT|UTC)?[+-]\d\d?(?::?\d\d)?|[A-Za-z]{1,5}"
# The units, in digits of a second, of the groups that a regex format may use for the fraction.
SUBSECONDS = {"millisecond": 3, "microsecond": 6, "nanosecond": 9}
_REGEX_GROUPS = ("year", "month", "day", "hour", "minute", "second", "fraction", "ampm", "zone", *SUBSECONDS)


class Layout(NamedTuple):
    pattern: re.Pattern[str]
    fraction_lengths: tuple[int, int] = (1, sys.maxsize)
    is_regex: bool = False  # The user's own, which is searched for rather than matched whole.
    odd_fraction: bool = False  # Its digits cannot be checked without running the regex.


class _Token(NamedTuple):
    field: str  # Empty for text that says nothing about the time.
    regex: str
    before: str = ""
    after: str = ""


def _names(names: Iterable[str], length: int | None = None) -> str:
    return f"(?i:{'|'.join(name[:length] for name in names)})"


_ONE_OR_TWO, _TWO = r"\d\d?+", r"\d\d"
_ANY_FRACTION = _Token("fraction", r"\d++", "(?:[.,]", ")?")
_GO = {
    "January": _Token("month", _names(MONTHS)),
    "Jan": _Token("month", _names(MONTHS, 3)),
    "Monday": _Token("", _names(WEEKDAYS)),
    "Mon": _Token("", _names(WEEKDAYS, 3)),
    "MST": _Token("zone_name", ZONE_NAME),
    "2006": _Token("year", r"\d{4}"),
    "002": _Token("day_of_year", r"\d{3}"),
    "__2": _Token("day_of_year", r"\d{1,3}+", " {0,2}"),
    "_2": _Token("day", _ONE_OR_TWO, " ?"),
    "15": _Token("hour", _ONE_OR_TWO),
    "06": _Token("year", _TWO),
    "PM": _Token("ampm", "[AaPp][Mm]"),
    "pm": _Token("ampm", "[AaPp][Mm]"),
}
for _digit, _field in enumerate(("month", "day", "hour", "minute", "second"), 1):
    _GO |= {f"0{_digit}": _Token(_field, _TWO), str(_digit): _Token(_field, _ONE_OR_TWO)}
for _shape in ("070000", "07:00:00", "0700", "07:00", "07"):
    _signed = "[+-]" + re.sub(r"\d", r"\\d", _shape)
    _GO |= {f"-{_shape}": _Token("zone", _signed), f"Z{_shape}": _Token("zone", f"Z|{_signed}")}
_GO_TOKEN = (
    r"(January|Monday|(?:Jan|Mon)(?![a-z])|MST|PM|pm|2006|__2|_2(?!006)|002|0[1-6]|15|[1-5]"
    r"|[-Z]07(?:0000|:00:00|00|:00)?|[.,](?:0+|9+)(?![0-9]))"
)

_ANY_MONTH = _Token("month", f"{_names(MONTHS)}|{_names(MONTHS, 3)}")
_ANY_WEEKDAY = _Token("", f"{_names(WEEKDAYS)}|{_names(WEEKDAYS, 3)}")
_STRFTIME = {
    **{
        letter: _GO[token]
        for letter, token in zip("YymdeHIMSp", ("2006", "06", "1", "2", "_2", "15", "3", "4", "5", "PM"), strict=True)
    },
    **dict.fromkeys("bBh", _ANY_MONTH),
    **dict.fromkeys("aA", _ANY_WEEKDAY),
    **dict.fromkeys("kl", _Token("hour", _ONE_OR_TWO, " ?")),
    **dict.fromkeys("fLN", _Token("fraction", r"\d++")),
    **dict.fromkeys("nt", _Token("", r"\s++")),
    "P": _GO["pm"],
    "j": _GO["__2"],
    "z": _Token("zone", r"Z|[+-]\d\d(?::?\d\d){0,2}"),
    "Z": _GO["MST"],
    "%": _Token("", "%"),
}
_SHORTHANDS = {
    "F": "%Y-%m-%d",
    "T": "%H:%M:%S",
    "D": "%m/%d/%y",
    "R": "%H:%M",
    "r": "%I:%M:%S %p",
    "c": "%a %b %e %T %Y",
}
_EXAMPLES = (
    'write the Go layout for the reference time ("2006-01-02 15:04:05"), strftime ("%Y-%m-%d %H:%M:%S") or "auto"'
)


def _literal(text: str) -> list[_Token]:
    return [_Token("", " ++".join(map(re.escape, re.split(" +", text))))] if text else []


def _go_tokens(layout: str) -> list[_Token]:
    tokens = []
    for position, piece in enumerate(re.split(_GO_TOKEN, layout)):
        if position % 2 == 0:
            if re.search("YYYY|yyyy|HH:", piece):
                raise SetupError(f"format {quote(layout)} uses letters for its fields; {_EXAMPLES}")
            tokens += _literal(piece)
        elif piece in _GO:
            tokens.append(_GO[piece])
        else:
            tokens.append(_ANY_FRACTION if piece[1] == "9" else _Token("fraction", rf"\d{{{len(piece) - 1}}}", "[.,]"))
    return tokens


def _strftime_tokens(text: str) -> list[_Token]:
    tokens = []
    for position, piece in enumerate(re.split(r"(%[-:_0369]?.?)", text)):
        if position % 2 == 0:
            tokens += _literal(piece)
        elif piece[-1] in _SHORTHANDS:
            tokens += _strftime_tokens(_SHORTHANDS[piece[-1]])
        elif len(piece) > 1 and piece[-1] in _STRFTIME:
            tokens.append(_STRFTIME[piece[-1]])
        else:
            advice = (
                'use the type "epoch"' if piece == "%s" else f"use %{' %'.join(sorted([*_STRFTIME, *_SHORTHANDS]))}"
            )
            raise SetupError(f"format has the unsupported directive {quote(piece)}; {advice}")
    return tokens


def _assemble(text: str, tokens: list[_Token]) -> Layout:
    fields = [token.field for token in tokens]
    if not any(fields):
        advice = 'for numbers since 1970, use the type "epoch"' if text.isalpha() and text.islower() else _EXAMPLES
        raise SetupError(f"format {quote(text)} names no part of a time; {advice}")
    last = {field: position for position, field in enumerate(fields) if field}
    if "fraction" not in last and "second" in last:  # A fraction may follow the seconds unannounced.
        tokens.insert(last["second"] + 1, _ANY_FRACTION)
        return _assemble(text, tokens)
    pieces = [
        f"{before}({f'?P<{field}>' if last.get(field) == position else '?:'}{regex}){after}"  # The last repeat wins.
        for position, (field, regex, before, after) in enumerate(tokens)
    ]
    body = "".join(pieces)
    layout = Layout(re.compile(rf"\s*+{body}\s*+()", re.ASCII))
    if "fraction" in last and (fixed := re.search(r"{(\d+)}", tokens[last["fraction"]].regex)):
        return layout._replace(fraction_lengths=(int(fixed[1]), int(fixed[1])))
    return layout


def _regex(text: str) -> Layout:
    try:
        pattern = re.compile(re.sub(r"\(\?<(?=[a-zA-Z])", "(?P<", text) + "()", re.ASCII)
    except (re.error, OverflowError) as error:
        raise SetupError(f"format is not a valid regular expression: {error}") from None
    for name in pattern.groupindex:
        if name not in _REGEX_GROUPS:
            advice = suggest(name, _REGEX_GROUPS) or f"; use {', '.join(_REGEX_GROUPS)}"
            raise SetupError(f"format has the unknown group {quote(name)}{advice}")
    if len(pattern.groupindex.keys() & {"fraction", *SUBSECONDS}) > 1:
        raise SetupError("format has more than one group for the fraction of a second; keep one")
    if pattern.groupindex.keys().isdisjoint({"fraction", *SUBSECONDS}):
        return Layout(pattern, is_regex=True)
    # A fixed run of digits, in a pattern that treats all digits alike, is as regular as a layout's fraction.
    plain = pattern.pattern.replace("[0-9]", r"\d")
    if not re.search(r"[0-9]|\(\?P=", re.sub(r"{[0-9,]+}", "", plain)):
        for name, places in SUBSECONDS.items():
            for digits in (rf"\d{{{places}}}", r"\d" * places):
                if (group := f"(?P<{name}>{digits})") in plain:
                    renamed = re.compile(plain.replace(group, f"(?P<fraction>{digits})"), re.ASCII)
                    return Layout(renamed, (places, places), is_regex=True)
    return Layout(pattern, is_regex=True, odd_fraction=True)


@lru_cache(maxsize=256)
def compile_format(text: str) -> Layout:
    """Every pattern ends in an empty group, which stands in for the fields that it lacks."""
    if re.search(r"\(\?P?<[a-zA-Z]", text):
        return _regex(text)
    if re.match(r"(?i)(iso|rfc)[-_ ]?\d{3}", text):
        raise SetupError(f'format {quote(text)} names a standard; "auto" reads those, or else write a layout')
    is_strftime = re.search(r"%[-:_]?[a-zA-Z]", text)
    return _assemble(text, _strftime_tokens(text.strip()) if is_strftime else _go_tokens(text.strip()))
