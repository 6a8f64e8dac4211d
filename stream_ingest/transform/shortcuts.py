"""Writes the code that turns one source value into its column's value.

A type's meaning lives in its reader. This code only avoids the call where the answer is plain without it.
"""

import contextlib
import re
from collections.abc import Callable, Iterable
from types import NoneType
from typing import Any

from stream_ingest.jsontext import Number
from stream_ingest.transform.access import Kinds, Value
from stream_ingest.transform.document import INTEGER_RANGES, DataType
from stream_ingest.transform.numeric import exact
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.shape import Plain
from stream_ingest.transform.source import Source
from stream_ingest.transform.times import LastSecond
from stream_ingest.transform.values import null_texts

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")
_FRACTIONAL = re.compile(r"-?[0-9]+[.eE][-+.eE0-9]+")
_COMMON_TEXTS = {
    **dict.fromkeys(INTEGER_RANGES, tuple(map(str, range(1000)))),
    "boolean": ("true", "false", "True", "False", "TRUE", "FALSE", "t", "f", "yes", "no", "0", "1"),
    "double": ("0",),
}


def takes_floats(datatype: DataType) -> bool:
    """Whether a JSON number may reach this column as a float, without its digits."""
    plain = datatype.type == "double" and not datatype.limits
    return plain and not any(map(_FRACTIONAL.fullmatch, datatype.null_values))


def null_integers(datatype: DataType) -> list[int]:
    return sorted(int(text) for text in datatype.null_values if _INTEGER.fullmatch(text))


def plain(datatype: DataType) -> Plain | None:
    if datatype.limits:
        return None
    if datatype.type == "string" and (nulls := null_texts(datatype)):
        return Plain(str, 1 + max(map(len, nulls)))
    if datatype.type in INTEGER_RANGES:
        low, high = INTEGER_RANGES[datatype.type]
        if not any(low <= number <= high for number in null_integers(datatype)):
            return Plain(int, low, min(high, Plain(int).most))
    if datatype.type == "json":
        return Plain(dict)
    if datatype.type in ("array", "map"):
        *keys, inner = datatype.elements
        if (element := _plain_element(inner)) and all(map(_is_any_text, keys)):
            return Plain(dict if keys else list, element=element)
    return None


def _plain_element(datatype: DataType) -> Plain | None:
    if takes_floats(datatype) and not null_integers(datatype):
        return Plain(float)
    if _is_any_text(datatype):
        return plain(datatype) or Plain(str)
    return plain(datatype) if datatype.type in INTEGER_RANGES else None


def _is_any_text(datatype: DataType) -> bool:
    return datatype.type == "string" and not datatype.limits


def _is_number(text: str) -> bool:
    return exact(text) is not None


class Shortcuts:
    def __init__(self, source: Source, last_seconds: dict[int, LastSecond]) -> None:
        self._source, self._last_seconds = source, last_seconds
        self._answers: dict[str, dict[str, Any]] = {}

    def opening(self) -> list[str]:
        """Lines for the start of the function."""
        return [line for position in self._last_seconds for line in self._recall(position)]

    def _recall(self, position: int) -> tuple[str, str]:
        last = self._source.bind(self._last_seconds[position], "last_second")
        return (
            f"head{position}, second{position}, rests{position}, finished{position} = {last}.of_texts",
            f"start{position}, counted{position}, endings{position} = {last}.of_counts",
        )

    def conversion(self, value: Value, position: int, datatype: DataType, read: Callable[[Any], Any]) -> list[str]:
        """The lines, if any, that convert the column's variable in place. A failure makes it None and adds to `bad`."""
        name, kinds = f"c{position}", value.kinds
        call = [
            "try:",
            f"    {name} = {self._source.bind(read, 'read')}({name})",
            "except BadValue as error:",
            f"    bad += (({position}, {name}, error.with_traceback(None)),)",
            f"    {name} = None",
        ]
        cases = {} if datatype.limits else self._cases(name, kinds, datatype, read, call)
        if position in self._last_seconds:
            cases = self._time_cases(position, call) | cases
        elif value.texts and str in cases:
            cases[str] = self._few_texts(name, value.texts, read, call)
        if value.plain_kind:
            cases[value.plain_kind] = []
        cases = {kind: lines for kind, lines in cases.items() if kinds is None or kind in kinds}
        branches = [
            (
                f"{name} is None" if kind is NoneType else f"type({name}) is {self._source.bind(kind, kind.__name__)}",
                lines,
            )
            for kind, lines in cases.items()
        ]
        if kinds is None or kinds - cases.keys():
            branches.append(("", call))
        return _chain(branches) if any(lines for _, lines in branches) else []

    def _cases(
        self, name: str, kinds: Kinds, datatype: DataType, read: Callable[[Any], Any], call: list[str]
    ) -> dict[type, list[str]]:
        """For each class of value that has a shortcut, its lines. The likeliest class comes first."""
        empty = self._source.bind(read(None), "default")
        cases: dict[type, list[str]] = {}
        if datatype.type == "string":
            nulls = sorted(null_texts(datatype))
            cases[str] = _chain([(self._among(name, nulls), [f"{name} = {empty}"]), ("", [])]) if nulls else []
        elif datatype.type in INTEGER_RANGES:
            low, high = INTEGER_RANGES[datatype.type]
            unusual = [f"not {low} <= {name} <= {high}", self._among(name, null_integers(datatype))]
            cases[int] = _chain([(" or ".join(filter(None, unusual)), call), ("", [])])
            digits = f"len({name}) < {len(str(high))} and {name}.isdigit() and {name}.isascii()"
            cases[str] = _chain([self._known(name, datatype, read), (digits, [f"{name} = int({name})"]), ("", call)])
        elif datatype.type == "double":
            if takes_floats(datatype) and kinds is not None:  # Then JSON's decoder made it, so it is finite.
                cases[float] = []
            elif not any(map(_is_number, datatype.null_values)):
                cases[float] = _chain([(f"{name} - {name}", call), ("", [])])  # Zero unless infinite or NaN.
            spelt = [self._known(name, datatype, read)]
            if takes_floats(datatype):
                short, to_float = f"len({name}) < 20", [f"{name} = float({name})"]
                finite = f"not (number := float({name})) - number"
                cases[Number] = _chain([(finite, [f"{name} = number"]), ("", call)])
                spelt.append((f"{short} and {name}.replace('.', '', 1).isdigit() and {name}.isascii()", to_float))
            cases[str] = _chain([*spelt, ("", call)])
        elif datatype.type == "boolean":
            if not datatype.null_values & {"true", "false"}:
                cases[bool] = []
            cases[str] = _chain([self._known(name, datatype, read), ("", call)])
        cases[NoneType] = [] if empty == "None" else [f"{name} = {empty}"]
        return cases

    def _time_cases(self, position: int, call: list[str]) -> dict[type, list[str]]:
        name, last = f"c{position}", self._last_seconds[position]
        recall_texts, recall_counts = self._recall(position)

        def by_text(text: str) -> list[str]:
            finished = f"(rest := {text}.removeprefix(head{position})) in finished{position} and rest is not {text}"
            same_second = f"(ending := rests{position}.get(rest)) and (rest is not {text} or not head{position})"
            return _chain(
                [(finished, []), (same_second, [f"{name} = second{position} + ending"]), ("", [*call, recall_texts])]
            )

        if not last.counts_per_second:
            return {str: by_text(name)}
        same_second = f"0 <= (part := {name} - start{position}) < {last.counts_per_second}"
        index = "part" if last.counts_per_ending == 1 else f"part // {last.counts_per_ending}"
        look_up = f"{name} = counted{position} + endings{position}[{index}]"
        counts = _chain([(same_second, [look_up]), ("", [*call, recall_counts])])
        return {int: counts, str: by_text(name), Number: [f"digits = str({name}, 'latin-1')", *by_text("digits")]}

    def _few_texts(self, name: str, texts: frozenset[str], read: Callable[[Any], Any], call: list[str]) -> list[str]:
        answers = _answers(texts, read)
        if answers == {text: text for text in texts}:
            return []
        known = self._source.bind(answers, "known")
        look_up = [f"{name} = {known}[{name}]"]
        return look_up if len(answers) == len(texts) else _chain([(f"{name} in {known}", look_up), ("", call)])

    def _among(self, name: str, values: list[Any]) -> str:
        if len(values) > 3:
            return f"{name} in {self._source.bind(frozenset(values), 'nulls')}"
        return " or ".join(f"{name} == {value!r}" for value in values)  # Cheaper than hashing a fresh string.

    def _known(self, name: str, datatype: DataType, read: Callable[[Any], Any]) -> tuple[str, list[str]]:
        """The branch that looks up the reader's answers for common texts and for every null value."""
        key = repr(datatype)
        if key not in self._answers:
            self._answers[key] = _answers(("", *datatype.null_values, *_COMMON_TEXTS[datatype.type]), read)
        known = self._source.bind(self._answers[key], "known")
        return f"{name} in {known}", [f"{name} = {known}[{name}]"]


def _answers(texts: Iterable[str], read: Callable[[Any], Any]) -> dict[str, Any]:
    """For those that the reader takes."""
    answers = {}
    for text in texts:
        with contextlib.suppress(BadValue):
            answers[text] = read(text)
    return answers


def _chain(branches: list[tuple[str, list[str]]]) -> list[str]:
    """An if/elif/else statement. The last branch is the else, whatever its condition."""
    *tested, (_, otherwise) = branches
    if not tested:
        return otherwise
    lines = []
    for number, (condition, body) in enumerate(tested):
        lines += [f"{'elif' if number else 'if'} {condition}:", *(f"    {line}" for line in body or ["pass"])]
    return lines + (["else:", *(f"    {line}" for line in otherwise)] if otherwise else [])
