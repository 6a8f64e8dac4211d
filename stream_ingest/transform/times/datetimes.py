"""The reader of a datetime column.

Rows arrive many to a second, so a second is parsed once. It is remembered by the text before its fraction, together
with the text after it; a value that has both, with valid digits between them, needs no parsing.
"""

import re
from collections.abc import Callable
from datetime import date, time, tzinfo
from functools import cache
from typing import Any

from stream_ingest.errors import SetupError
from stream_ingest.transform import scalars
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.quoting import null_hint, quote
from stream_ingest.transform.times import auto, epochs, fields, instants
from stream_ingest.transform.times.instants import SECONDS_REMEMBERED, ZEROS, second_text
from stream_ingest.transform.times.layouts import SUBSECONDS, Layout, compile_format
from stream_ingest.transform.times.recent import LastSecond

_LONGEST_REMEMBERED = 80
_DAY_AND_MONTH = re.compile(r"\s*\d\d?([/.-])\d\d?\1\d{4}\b")
_SPREADSHEET_DAYS = re.compile(r"[2-6]\d{4}(\.\d+)?")
_TAILS_REMEMBERED = 8
_LONGEST_SEARCHED = 1024  # A regex format may take more than linear time.


def _mismatch(value: Any, spelling: str) -> BadValue:
    hint = null_hint(value)
    if isinstance(value, str):
        if unit := epochs.evident_unit(value):
            hint = f'it looks like an epoch; use the type "epoch" with the format "{unit}"'
        elif layout := auto.fitting_layout(value):
            hint = f"the format {quote(layout)} would read it"
        elif date_part := _DAY_AND_MONTH.match(value):
            day_first, month_first = (date_part.expand(form) for form in (r"2\g<1>1\g<1>2006", r"1\g<1>2\g<1>2006"))
            hint = f'start the format with "{day_first}" if the day comes first, or "{month_first}" if the month does'
        elif _SPREADSHEET_DAYS.fullmatch(value):
            hint = "it looks like a spreadsheet's count of days; format the cells as dates before saving"
        elif spelling == "auto":
            hint = f"give the column a layout as its format, or {hint}"
    message = "not a time in a known spelling" if spelling == "auto" else f"not a time in the format {quote(spelling)}"
    return BadValue(f"parsing time {quote(value)} as {quote(spelling)}: cannot parse", message, hint)


def _regex_fraction(match: re.Match[str]) -> str:
    """Digits after a point are a decimal fraction. Elsewhere, a group such as `millisecond` is a count."""
    fraction = "0"
    for name, text in match.groupdict().items():
        if text and (name == "fraction" or name in SUBSECONDS):
            after_point = match.string.endswith((".", ","), 0, match.start(name))
            fraction = text if after_point else text.zfill(SUBSECONDS.get(name, 0))
    if not (fraction.isascii() and fraction.isdigit()):
        raise BadValue(f"parsing time {quote(match.string)}: bad fraction", "the fraction of a second is not digits")
    return fraction


def reader(
    spelling: str, digits: int, zone: tzinfo, is_null: Callable[[Any], bool], default: str | None, last: LastSecond
) -> Callable[[Any], Any]:
    spelling = spelling or "auto"
    is_auto = spelling == "auto"
    layout = auto.spelling(0) if is_auto else compile_format(spelling)
    if re.search(r"(19|20)\d\d", spelling) and "2006" not in spelling and (meant := auto.fitting_layout(spelling)):
        raise SetupError(f"format {quote(spelling)} is an example of a time; its layout is {quote(meant)}")
    odd_fraction, (shortest, longest) = layout.odd_fraction, layout.fraction_lengths
    endings = instants.endings(shortest, longest, digits)
    no_fraction = instants.ending("", digits)
    point, kept = "." if digits else "", slice(digits)

    @cache
    def prepare(layout: Layout) -> tuple[Any, Callable[[re.Match[str]], int], int]:
        """How to match it, how to resolve a match, and the number of the fraction's group."""
        pattern = layout.pattern
        fraction = pattern.groupindex.get("fraction", pattern.groups)
        return pattern.search if layout.is_regex else pattern.fullmatch, fields.resolver(layout, zone), fraction

    @cache
    def epoch_reader(unit: str) -> Callable[[Any], Any]:
        return epochs.reader(unit, digits, zone, is_null, default, LastSecond())

    find, resolve, fraction_group = prepare(layout)
    whole_seconds: dict[str, str] = {}
    # By the text before the fraction: the row's text so far, the text after the fraction, and where each lies.
    split_seconds: dict[str, tuple[str, str, slice, slice]] = {}
    head: slice | None = None  # Where the last value parsed had its text before the fraction.
    after = between = slice(0)
    shape = (0, 0)
    # By the text after the fraction, usually a zone: the row's ending for each fraction with that text.
    rests: dict[str, dict[str, str]] = {}
    finished: set[str] = set()  # The rests of the texts that were already as a row holds them.
    last_object: Any = None
    last_object_text = ""

    def read_other(value: Any) -> Any:
        nonlocal last_object, last_object_text
        if isinstance(value, date | time):
            if value is not last_object:  # A batch shares one object for its automatic time.
                last_object_text, last_object = instants.render(instants.from_object(value, zone), digits), value
            return last_object_text
        if is_null(value):
            return default
        if value is None or isinstance(value, list | dict):
            raise _mismatch(value, spelling)
        text = scalars.string(value)
        if is_auto and value.__class__ is int and value > 0 and len(text) in epochs.UNIT_BY_LENGTH:
            return epoch_reader(epochs.UNIT_BY_LENGTH[len(text)])(value)
        return read(text)

    def parse(value: str) -> Any:
        nonlocal find, resolve, fraction_group, head, after, between, shape
        if is_null(value):
            return default
        length = len(value)
        match = find(value) if length <= _LONGEST_SEARCHED else None
        if match is None:
            if is_auto and (unit := epochs.evident_unit(value)):
                return epoch_reader(unit)(value)
            if not is_auto or not (found := auto.recognise(value)):
                raise _mismatch(value, spelling)
            match = found[1]
            find, resolve, fraction_group = prepare(found[0])
        text = second_text(resolve(match))
        if odd_fraction:
            return text + instants.ending(_regex_fraction(match), digits)
        start, end = match.span(fraction_group)
        if start == end:
            head, text = None, text + no_fraction
            last.of_texts = "", "", whole_seconds, ()
            if length <= _LONGEST_REMEMBERED:
                if len(whole_seconds) >= SECONDS_REMEMBERED:
                    whole_seconds.clear()
                whole_seconds[value] = text
            return text
        if length <= _LONGEST_REMEMBERED:
            if head is None or shape != (start, end - length):
                shape = (start, end - length)
                head, between = slice(start), slice(start, end - length or None)
                after = slice(end - length, None) if end < length else slice(0)
            if len(split_seconds) >= SECONDS_REMEMBERED:
                split_seconds.clear()
            split_seconds[value[head]] = (text, value[end:], after, between)
        fraction = value[start:end]
        return text + (endings.get(fraction) or instants.ending(fraction, digits))

    def read(value: Any) -> Any:
        if type(value) is not str:
            return read_other(value)
        if head is None:
            return whole_seconds.get(value) or parse(value)
        known = split_seconds.get(before := value[head])
        if known is not None:
            text, tail, tail_place, fraction_place = known
            if value[tail_place] == tail:
                fraction = value[fraction_place]
                ending = endings.get(fraction)
                if ending is not None:
                    if tail in rests:
                        rests[tail][fraction + tail] = ending
                        if is_finished := text + ending == value:
                            finished.add(fraction + tail)
                        last.of_texts = before, text, rests[tail], finished if is_finished else ()
                    elif len(rests) < _TAILS_REMEMBERED:
                        rests[tail] = {}
                    return text + ending
                if fraction.isdigit() and fraction.isascii() and shortest <= len(fraction) <= longest:
                    return f"{text}{point}{(fraction + ZEROS)[kept]}Z"
        return parse(value)

    return read
