"""Between a JSON row as it was sent and the names that a transform reads, which flattening and envelopes change."""

import contextlib
import functools
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

import msgspec

from stream_ingest.decode.envelopes import moved_aside
from stream_ingest.decode.flatten import Flattener, TooLarge
from stream_ingest.transform.access import MISSING, Access, Value, sorted_rest
from stream_ingest.transform.document import Column, Path
from stream_ingest.transform.shape import CAUGHT, Shape, Wanted
from stream_ingest.transform.shaped_access import DECLINE, ENVELOPE, ShapedAccess, decline_if
from stream_ingest.transform.source import Source


class Ambiguous(Exception):
    """Two fields of a shape have one name. Which of them counts depends on the row."""


class _Unseen(NamedTuple):
    """A value that the decoder leaves whole, and in which flattening can find fields."""

    name: str
    kinds: list[type]  # Those that open.
    starts: set[str]  # Of its fields' names.


class Merged(Wanted):
    """An object whose fields the transform sees at the top level: the row itself, or one that flattening opens."""

    def __init__(
        self, top: Wanted, flatten: Flattener | None, envelope: tuple[str, ...], name: str = "", depth: int = 0
    ) -> None:
        """`top` goes by the names that the transform reads, and `envelope` holds the names of the envelope's fields."""
        super().__init__(depth)
        self.fields, self.catches_rest = top.fields, top.catches_rest
        self.exact = self.integers = top.catches_rest  # Where it turns out not to be an object, catch_all may take it.
        self.envelope, self.flatten = envelope, flatten
        self._top, self._name = top, name
        self._merged: dict[str, Merged] = {}

    def name_of(self, key: str) -> str:
        return moved_aside(key) if key in self.envelope and not self.depth else self.flat_name(key)

    def opened_kinds(self, key: str) -> list[type]:
        """The classes of value that flattening would take apart."""
        flatten = self.flatten
        return [kind for kind in (dict, list) if flatten and flatten.opens(self.flat_name(key), kind, self.depth + 1)]

    def reads(self, key: str) -> bool:
        return self.name_of(key) in self.fields

    @functools.cached_property
    def keys_read(self) -> Collection[str] | None:
        if self.catches_rest:
            return None
        keys = self.flatten.possible_keys(self._name if self.depth else None) if self.flatten else self.fields
        return {key for key in (*keys, *self.envelope) if self.reads(key) or self.opened_kinds(key)}

    def inside(self, key: str) -> Wanted:
        wanted, name = self._top.inside(self.name_of(key)), self.flat_name(key)
        if not self.flatten or dict not in self.opened_kinds(key):
            return wanted
        if self.reads(key) or name in self.fields:  # Kept whole beside its children, and no decoder gives both.
            return CAUGHT if wanted.fields else wanted
        if key not in self._merged and self.flatten.leads_to_column(name, dict):
            self._merged[key] = Merged(self._top, self.flatten, self.envelope, name, self.depth + 1)
        return self._merged.get(key, wanted)

    def flat_name(self, key: str) -> str:
        return self.flatten.name(self._name, key) if self.flatten and self.depth else key


class NamedAccess(Access):
    """Reads a shape's fields by the names that the transform knows. Raises Ambiguous."""

    def __init__(self, shape: Shape, wanted: Merged, max_depth: int) -> None:
        super().__init__()
        self._sent = ShapedAccess(shape, wanted, max_depth)
        self._wanted = wanted
        self._places: dict[str | int, Path] = {name: (*ENVELOPE, name) for name in wanted.envelope}
        self._unseen: dict[Path, _Unseen] = {}
        self._opened: list[Path] = []  # Objects that catch_all must tell from their fields.
        self._name_fields(shape, wanted, ())
        self._starts = tuple(sorted(start for each in self._unseen.values() for start in each.starts))
        if any(later.startswith(start) for start, later in pairwise(self._starts)):  # Their fields could share a name.
            raise Ambiguous

    def _name_fields(self, shape: Shape, wanted: Merged, path: Path) -> None:
        for key, field in shape.fields.items():
            place, inner = (*path, key), wanted.inside(key)
            if self._places.setdefault(wanted.name_of(key), place) != place:
                raise Ambiguous
            if isinstance(inner, Merged) and self._sent.fields[place].struct:
                if wanted.catches_rest:
                    self._opened.append(place)
                self._name_fields(field, inner, place)
            elif wanted.flatten and self._sent.fields[place].may_be_container and (kinds := wanted.opened_kinds(key)):
                name = wanted.flat_name(key)
                self._unseen[place] = _Unseen(name, kinds, {wanted.flatten.start(name, kind) for kind in kinds})

    def loop(self, source: Source) -> str:
        return self._sent.loop(source, enveloped=bool(self._wanted.envelope))

    def open(self, source: Source) -> None:
        super().open(source)
        for name in self._wanted.envelope:
            if self._wanted.catches_rest or name in self._wanted.fields:
                decline_if(source, f"envelope[{name!r}] is None")  # Then the row's own field keeps its name too.
        self._sent.open(source)
        if self._unseen:
            self._flatten_unseen(source)
        for place in self._opened:  # catch_all keeps an empty object, which looks here like one of nulls.
            with contextlib.suppress(TypeError):  # It has a field that is never missing.
                empty = self._sent.struct_at(place)()
                decline_if(source, f"{self._sent.at(place).code} == {source.bind(empty, 'empty')}")

    def _flatten_unseen(self, source: Source) -> None:
        """Their fields go into `flat`."""
        flatten = source.bind(self._wanted.flatten, "flatten")
        items = {place: self._sent.at(place).code for place in self._unseen}
        source.add(f"flat, budget = {{}}, {flatten}.budget(len(record))")
        with source.block("try"):
            for place, (name, kinds, _) in self._unseen.items():
                with source.block(f"if type(item := {items[place]}) in {source.bind(kinds, 'kinds')} and item"):
                    source.add(f"budget = {flatten}.add_children(flat, {name!r}, item, {len(place)}, budget)")
        with source.block(f"except ({source.bind(TooLarge, 'TooLarge')}, RecursionError)"):
            source.add(*DECLINE)
        decline_if(source, f"not {source.bind(frozenset(self._places), 'names')}.isdisjoint(flat)")

    def at(self, path: Path) -> Value:
        if place := self._places.get(path[0]):
            return self._sent.at(place + path[1:])
        if not str(path[0]).startswith(self._starts):
            return MISSING
        return Value(f"flat.get({path[0]!r})") if len(path) == 1 else self._step(path)

    def unread(self, columns: Collection[Column], paths: Collection[Path]) -> Value:
        source, unset = self.source, self.source.bind(msgspec.UNSET, "UNSET")
        source.add("unread = {}")
        taken = frozenset(path[0] for path in paths)
        for name in sorted(self._places.keys() - taken):
            place = self._places[name]
            is_sent = f"(item := {self._sent.at(place, missing=unset).code}) is not {unset}"
            if place in self._opened:
                is_sent += f" and type(item) is not {source.bind(self._sent.struct_at(place), 'Shaped')}"
            elif place in self._unseen and self._unseen[place].name not in taken:
                is_sent += f" and not (type(item) in {source.bind(self._unseen[place].kinds, 'kinds')} and item)"
            with source.block(f"if {is_sent}"):
                source.add(f"unread[{name!r}] = item")
        if self._unseen:
            source.add("unread |= flat", f"unread = {sorted_rest('unread', source.bind(taken, 'taken'))}")
        return Value("unread")
