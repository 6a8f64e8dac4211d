"""What the values of one field say about its type. A candidate type stays only while the real converter takes them."""

import re
import time
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from stream_ingest import jsontext
from stream_ingest.transform import times
from stream_ingest.transform.document import DataType
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.values import reader

MAX_COLUMNS = 1000

_MAX_KEYS = 100  # An inner object with more is a lookup table, not a set of columns.
_MAX_DEPTH = 5
_MAX_REMEMBERED = 500
_NULL_WORDS = {"-", "--", "?", "n/a", "#n/a", "na", "nan", "nil", "none", "null", "(null)", "\\n", "unknown"}
_PLAIN_NULL_WORDS = {"-", "null", "(null)", "\\n"}  # The others can be real text.
_TIME_NAME = re.compile(
    r"(?i:time|date|stamp|epoch|created|updated|modified|(?<![a-z])(ts|t|at|start|end)(?![a-z]))|At$"
)
_INTEGER = re.compile(r"0|-?[1-9]\d*", re.ASCII)  # Codes such as 007 and +1555 are text.
_FRACTION = re.compile(r"-?(0|[1-9]\d*|(?=\.))(\.\d+)?([eE][+-]?\d{1,3})?", re.ASCII)
_LOCAL_NUMBER = re.compile(r"-?\d+([,.' ]\d{3})*([,.]\d+)?")
_DAY_AND_MONTH = re.compile(r"\d\d?([-/.])\d\d?(?=[-/.]\d{4})")
_EPOCH_UNITS = {"s": 10, "ms": 13, "us": 16, "ns": 19}
_RESOLUTIONS = ("s", "ms", "us", "ns")


class _Candidate:
    def __init__(self, kind: str, looks_right: Callable[[str], Any], layout: str = "") -> None:
        self.kind, self.layout = kind, layout
        self._looks_right = looks_right
        self._read = reader(DataType(kind, layout, digits=9), time.time)
        self.is_time = bool(layout)
        self.digits = 0
        self.earliest = "9"

    def takes(self, value: Any, text: str) -> bool:
        try:
            if not self._looks_right(text):
                return False
            result = self._read(value)
        except BadValue:
            return False
        if self.is_time:
            self.digits = max(self.digits, len(result[20:-1].rstrip("0")))
            self.earliest = min(self.earliest, result)
        return True


def _fits_double(text: str) -> bool:
    """A double gives back 15 digits, and any longer number that was printed from one."""
    if not _FRACTION.fullmatch(text):
        return False
    return len(text) <= 15 or Decimal(text) in (Decimal(repr(float(text))), Decimal(f"{float(text):.17g}"))


def _candidates(name: str, first: str) -> list[_Candidate]:
    """Best first."""
    found = []
    if _TIME_NAME.search(name):
        for unit, length in _EPOCH_UNITS.items():
            found.append(_Candidate("epoch", re.compile(rf"[1-3]\d{{{length - 1}}}(\.\d+)?").fullmatch, unit))
    found += [
        _Candidate("boolean", lambda text: text.lower() in ("true", "false") or text in ("yes", "no", "Yes", "No")),
        _Candidate("int64", _INTEGER.fullmatch),
        _Candidate("uint64", _INTEGER.fullmatch),
        _Candidate("double", _fits_double),
        _Candidate("uuid", lambda text: len(text) == 36),
        _Candidate("ip", bool),
    ]
    layouts = [times.fitting_layout(first)]
    if match := _DAY_AND_MONTH.match(first):  # Both orders stay until some value tells them apart.
        separator, rest = match[1], first[match.end() :]
        layout = times.fitting_layout(f"28{separator}11{rest}")
        layouts = [layout.replace(f"02{separator}01", separator.join(order), 1) for order in ("21", "12")]
    if layouts[0]:
        found += [_Candidate("datetime", bool, layout) for layout in dict.fromkeys([*layouts, "auto"])]
    return found


class Field:
    def __init__(self, name: str, depth: int = 0) -> None:
        self.name, self._depth = name, depth
        self.present = 0  # Rows in which it has a value.
        self.children: dict[str, Field] = {}
        self.overflowed = False
        self._shapes: set[str] = set()
        self._element: Field | None = None
        self._candidates: list[_Candidate] | None = None
        self._null_words: set[str] = set()
        self._seen: set[str] = set()
        self._all_numbers = True

    def add(self, value: Any) -> None:
        if value is None:
            return
        if isinstance(value, dict):
            self._add_object(value)
        elif isinstance(value, list):
            self._shapes.add("array")
            self._element = self._element or Field(self.name, self._depth + 1)
            for item in value if self._depth < _MAX_DEPTH else [{}]:
                self._element.add(item)
        elif not self._add_scalar(value):
            return
        self.present += 1

    def _add_object(self, fields: dict[str, Any]) -> None:
        self._shapes.add("object")
        room = 0 if self._depth >= _MAX_DEPTH else _MAX_KEYS if self._depth else MAX_COLUMNS
        for key, value in fields.items():
            if key not in self.children:
                if len(self.children) >= room:
                    self.overflowed = True
                    continue
                self.children[key] = Field(key, self._depth + 1)
            self.children[key].add(value)
        if self.overflowed and self._depth:
            self.children.clear()

    def _add_scalar(self, value: Any) -> bool:
        """Whether it is a value, and not a word for none."""
        written = jsontext.as_text(value)
        if written in self._seen:
            return True
        text = written.strip()
        if not text or text.lower() in _NULL_WORDS:
            if len(self._null_words) < _MAX_REMEMBERED:
                self._null_words.add(written)
            return False
        self._shapes.add("scalar")
        if len(self._seen) < _MAX_REMEMBERED and len(written) < 100:
            self._seen.add(written)
        if self._candidates is None:
            self._candidates = _candidates(self.name, text)
        if self._candidates:
            self._candidates = [candidate for candidate in self._candidates if candidate.takes(value, text)]
        self._all_numbers = self._all_numbers and len(text) < 30 and bool(_LOCAL_NUMBER.fullmatch(text))
        return True

    @property
    def is_group(self) -> bool:
        """Whether it is always an object with a few known keys, each of which can be a column."""
        return self._shapes == {"object"} and bool(self.children) and not self.overflowed and not self._null_words

    @property
    def _is_ambiguous(self) -> bool:
        return sum(c.kind == "datetime" and c.layout != "auto" for c in self._candidates or ()) > 1

    @property
    def _best(self) -> _Candidate | None:
        if self._shapes != {"scalar"} or not self._candidates or self._is_ambiguous:
            return None
        return self._candidates[0]

    @property
    def earliest_time(self) -> str | None:
        return best.earliest if (best := self._best) and best.is_time else None

    def doubt(self) -> str:
        """Why it was left as text, where a person may know better."""
        if self._is_ambiguous:
            day_first, month_first = (c.layout for c in self._candidates or () if c.layout not in ("", "auto"))
            return (
                "no value tells the day from the month, so it is a string; "
                f'make it a datetime with the format "{day_first}" (day first) or "{month_first}"'
            )
        if self._all_numbers and not self._best and any("," in text or " " in text.strip() for text in self._seen):
            return "its numbers have a decimal comma or a thousands separator, so it is a string"
        return ""

    def datatype(self) -> dict[str, Any]:
        datatype: dict[str, Any] = {"type": "json"}
        null_words = {word for word in self._null_words if word.strip()}
        if best := self._best:
            datatype["type"] = best.kind
            if best.is_time:
                datatype |= {"format": best.layout, "resolution": _RESOLUTIONS[-(-best.digits // 3)]}
        elif self._shapes <= {"scalar"}:
            datatype["type"] = "string"
            null_words = {word for word in null_words if word.lower() in _PLAIN_NULL_WORDS}
        elif self._shapes == {"array"} and self._element and (element := self._element.datatype())["type"] != "json":
            datatype = {"type": "array", "elements": [element]}
        return datatype | ({"null_values": sorted(null_words)} if null_words else {})
