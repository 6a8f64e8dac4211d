"""What a topic's JSON looks like, learned from its rows.

A strict typed decoder for that shape is much faster than building dicts, and what it lets through needs few checks.
A shape never decides a row's fate: a row that does not fit is read as a dict, and teaches the shape.
"""

from collections.abc import Collection
from types import GenericAlias, NoneType
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from stream_ingest.jsontext import Number
from stream_ingest.transform.document import Path
from stream_ingest.transform.loader import UNSAFE_NAME

MAX_DEPTH = 8
MAX_TEXTS, MAX_TEXT_LENGTH = 12, 64
NO_VALUE = Annotated[float, Meta(gt=0, lt=0)]  # No float fits it.
_COMPILES_WITH_NEW_TEXTS = 2  # A field that keeps bringing new ones, such as a date, is not worth another.
_FEW_UNREAD_KEYS = 30  # When more than these come and go, skipping them all is cheaper than knowing them.
_MAX_UNREAD_KEYS = 1000  # Where none may be skipped, keys that are really data would grow a shape without end.
_MAX_CAUGHT_KEYS = 100  # Each costs time even in the rows that lack it.


class Plain(NamedTuple):
    """Values that a column takes as they are, which a decoder can check for next to nothing."""

    kind: type
    least: int = 0  # For text, its length.
    most: int = 2**63 - 1  # All that msgspec can check.
    element: Plain | None = None  # Of an array or a map. None where it may hold any JSON.

    def excludes(self, value: Any) -> bool:
        """Whether it is of this kind, and yet not plain."""
        return type(value) is self.kind and not self._fits(value)

    def _fits(self, value: Any) -> bool:
        if self.kind is float:
            return isinstance(value, Number) or type(value) is int
        if type(value) is not self.kind:
            return False
        if isinstance(value, list | dict):
            items = value.values() if isinstance(value, dict) else value
            return not self.element or all(map(self.element._fits, items))
        measure: Any = len(value) if isinstance(value, str) else value
        return bool(self.least <= measure <= self.most)

    @property
    def annotation(self) -> Any:
        if self.kind in (list, dict):
            element = self.element.annotation if self.element else Any
            return GenericAlias(self.kind, (str, element) if self.kind is dict else element)
        limits = Meta(min_length=self.least) if self.kind is str else Meta(ge=self.least, le=self.most)
        return float if self.kind is float else Annotated[self.kind, limits]


class Shape:
    def __init__(self) -> None:
        self.kinds: set[type] = set()  # A key that is sometimes missing counts as sometimes null.
        self._compiled = 0
        self.strays = False  # Whether a value has fallen outside its column's Plain.
        # Every text seen, while they are few. The decoder then looks a text up, and makes no new string.
        self.texts: set[str] | None = set()
        self.fields: dict[str, Shape] = {}  # In the order they arrive, which is the order msgspec tries them in.
        self.skips_unread = False  # If so, `fields` has only keys that are read.

    def learn(self, value: Any, wanted: Wanted) -> bool:
        """Widen to cover `value`. Says whether anything changed."""
        changed = value.__class__ not in self.kinds
        if value.__class__ is dict and wanted.is_walked:
            changed |= self._learn_fields(value, wanted)
        if wanted.plain and not self.strays and wanted.plain.excludes(value):
            changed = self.strays = True
        if isinstance(value, str) and self.texts is not None and value not in self.texts:
            has_room = len(self.texts) < MAX_TEXTS and len(value) <= MAX_TEXT_LENGTH
            self.texts = self.texts | {value} if has_room and self._compiled < _COMPILES_WITH_NEW_TEXTS else None
            changed = True
        self.kinds.add(value.__class__)
        return changed

    def note_compiled(self) -> None:
        self._compiled += 1
        for field in self.fields.values():
            field.note_compiled()

    def _learn_fields(self, value: dict[str, Any], wanted: Wanted) -> bool:
        changed = False
        if not value.keys() <= self.fields.keys():
            changed = self._start_skipping(value, wanted) | self._add_fields(value, wanted)
        for key, field in self.fields.items():
            changed |= field.learn(value.get(key), wanted.inside(key))
        return changed

    def _start_skipping(self, value: dict[str, Any], wanted: Wanted) -> bool:
        if self.skips_unread or (read := wanted.keys_read) is None or not all(map(_can_name_field, read)):
            return False
        irregular = (value.keys() ^ self.fields.keys()).difference(read)
        if (self.fields and len(irregular) > _FEW_UNREAD_KEYS) or not all(map(_can_name_field, irregular)):
            self.skips_unread, self.fields = True, {key: field for key, field in self.fields.items() if key in read}
        return self.skips_unread

    def _add_fields(self, value: dict[str, Any], wanted: Wanted) -> bool:
        room = (_MAX_CAUGHT_KEYS if wanted.catches_rest else _MAX_UNREAD_KEYS) + len(wanted.fields) - len(self.fields)
        room, read = 0 if self.skips_unread else room, wanted.keys_read or ()
        following: dict[str | None, list[str]] = {}
        previous = None
        for key in value:
            if key in self.fields:
                previous = key
            elif (room > 0 or key in read or wanted.reads(key)) and _can_name_field(key):
                following.setdefault(previous, []).append(key)
                room -= 1
        merged = {}
        for known in (None, *self.fields):
            if known is not None:
                merged[known] = self.fields[known]
            for key in following.get(known, ()):
                merged[key] = Shape()
                if dict in self.kinds:
                    merged[key].kinds.add(NoneType)
        self.fields = merged
        return bool(following)


def _can_name_field(key: str) -> bool:
    return len(key) < 256 and not UNSAFE_NAME.search(key)


class Wanted:
    """The part of a row that a transform reads."""

    def __init__(self, depth: int = 0) -> None:
        self.depth = depth
        self.whole = False
        self.catches_rest = False  # Whatever is not in `fields` is read too, as it is.
        self.exact = False  # Some reader needs a number's own digits, which a float would lose.
        self.integers = False  # Some reader tells 1 from 1.0.
        self.plain: Plain | None = None  # Only where it has a single reader.
        self.fields: dict[str, Wanted] = {}

    def add(self, path: Path, exact: bool, integers: bool, plain: Plain | None = None) -> None:
        if path and isinstance(path[0], str):
            self.fields.setdefault(path[0], Wanted(self.depth + 1)).add(path[1:], exact, integers, plain)
        else:
            self.plain = None if self.whole else plain
            self.whole = True
            self.exact |= exact or bool(path)
            self.integers |= integers

    def reads(self, key: str) -> bool:
        return key in self.fields

    @property
    def keys_read(self) -> Collection[str] | None:
        """Every key that could matter, or None where they cannot be listed."""
        return None if self.catches_rest else self.fields

    def inside(self, key: str) -> Wanted:
        return self.fields.get(key) or (CAUGHT if self.catches_rest else _UNREAD)

    @property
    def is_walked(self) -> bool:
        """Whether an object here is decoded into a struct of its own."""
        return not self.whole and self.depth < MAX_DEPTH and (self.depth == 0 or bool(self.fields))


_UNREAD, CAUGHT = Wanted(MAX_DEPTH), Wanted(MAX_DEPTH)
CAUGHT.add((), exact=True, integers=True)
