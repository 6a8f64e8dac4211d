"""Between a JSON row as it was sent and the names that a transform reads, which flattening and envelopes change."""

import contextlib
from collections.abc import Collection

import msgspec

from stream_ingest.decode.envelopes import moved_aside
from stream_ingest.decode.flatten import Flattener
from stream_ingest.transform.access import MISSING, Access, Value
from stream_ingest.transform.document import Column, Path
from stream_ingest.transform.shape import CAUGHT, Shape, Wanted
from stream_ingest.transform.shaped_access import ENVELOPE, ShapedAccess, decline_if
from stream_ingest.transform.source import Source


class Ambiguous(Exception):
    """Two fields of a shape have one name. Which of them counts depends on the row."""


class Merged(Wanted):
    """An object whose fields the transform sees at the top level: the row itself, or one that flattening opens."""

    def __init__(
        self, top: Wanted, flatten: Flattener | None, envelope: tuple[str, ...], name: str = "", depth: int = 0
    ) -> None:
        """`top` goes by the names that the transform reads, and `envelope` holds the names of the envelope's fields."""
        super().__init__(depth)
        self.fields, self.catches_rest = top.fields, top.catches_rest
        self.exact = self.integers = top.catches_rest  # Where it turns out not to be an object, catch_all may take it.
        self.envelope = envelope
        self._top, self._flatten, self._name = top, flatten, name

    def name_of(self, key: str) -> str:
        return moved_aside(key) if key in self.envelope and not self.depth else self._flat_name(key)

    def opened_kinds(self, key: str) -> list[type]:
        """The classes of value that flattening would take apart."""
        flatten = self._flatten
        return [kind for kind in (dict, list) if flatten and flatten.opens(self._flat_name(key), kind, self.depth + 1)]

    def reads(self, key: str) -> bool:
        return self.name_of(key) in self.fields

    def keys_read(self) -> Collection[str] | None:
        return None if self._flatten or self.catches_rest else {*self.fields, *filter(self.reads, self.envelope)}

    def inside(self, key: str) -> Wanted:
        wanted, name = self._top.inside(self.name_of(key)), self._flat_name(key)
        if not self._flatten or dict not in self.opened_kinds(key):
            return wanted
        if self.reads(key) or name in self.fields:  # Kept whole beside its children, and no decoder gives both.
            return CAUGHT if wanted.fields else wanted
        if self._flatten.leads_to_column(name, dict):
            return Merged(self._top, self._flatten, self.envelope, name, self.depth + 1)
        return wanted

    def _flat_name(self, key: str) -> str:
        return self._flatten.name(self._name, key) if self._flatten and self.depth else key


class NamedAccess(Access):
    """Reads a shape's fields by the names that the transform knows. Raises Ambiguous."""

    def __init__(self, shape: Shape, wanted: Merged, max_depth: int) -> None:
        super().__init__()
        self._sent = ShapedAccess(shape, wanted, max_depth)
        self._wanted = wanted
        self._places: dict[str | int, Path] = {name: (*ENVELOPE, name) for name in wanted.envelope}
        self._unseen: list[tuple[Path, list[type]]] = []  # Where flattening could find fields that the shape lacks.
        self._opened: list[Path] = []  # Objects that catch_all must tell from their fields.
        self._name_fields(shape, wanted, ())

    def _name_fields(self, shape: Shape, wanted: Merged, path: Path) -> None:
        for key, field in shape.fields.items():
            place, inner = (*path, key), wanted.inside(key)
            if self._places.setdefault(wanted.name_of(key), place) != place:
                raise Ambiguous
            if isinstance(inner, Merged) and self._sent.fields[place].struct:
                if wanted.catches_rest:
                    self._opened.append(place)
                self._name_fields(field, inner, place)
            elif self._sent.fields[place].may_be_container and (kinds := wanted.opened_kinds(key)):
                self._unseen.append((place, kinds))

    def open(self, source: Source) -> None:
        super().open(source)
        if self._wanted.envelope:
            source.add("record, envelope = record")
        for name in self._wanted.envelope:
            if self._wanted.catches_rest or name in self._wanted.fields:
                decline_if(source, f"envelope[{name!r}] is None")  # Then the row's own field keeps its name too.
        self._sent.open(source)
        for place, kinds in self._unseen:
            decline_if(source, f"type(item := {self._sent.at(place).code}) in {source.bind(kinds, 'kinds')} and item")
        for place in self._opened:  # catch_all keeps an empty object, which looks here like one of nulls.
            with contextlib.suppress(TypeError):  # It has a field that is never missing.
                empty = self._sent.struct_at(place)()
                decline_if(source, f"{self._sent.at(place).code} == {source.bind(empty, 'empty')}")

    def at(self, path: Path) -> Value:
        place = self._places.get(path[0])
        return self._sent.at(place + path[1:]) if place else MISSING

    def unread(self, columns: Collection[Column], paths: Collection[Path]) -> Value:
        source, unset = self.source, self.source.bind(msgspec.UNSET, "UNSET")
        source.add("unread = {}")
        for name in sorted(self._places.keys() - {path[0] for path in paths}):
            place = self._places[name]
            is_sent = f"(item := {self._sent.at(place, missing=unset).code}) is not {unset}"
            if place in self._opened:
                is_sent += f" and type(item) is not {source.bind(self._sent.struct_at(place), 'Shaped')}"
            with source.block(f"if {is_sent}"):
                source.add(f"unread[{name!r}] = item")
        return Value("unread")
