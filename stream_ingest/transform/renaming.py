"""What a transform wants of a row as it was sent, when flattening or an envelope gives its fields other names."""

from stream_ingest.decode.envelopes import moved_aside
from stream_ingest.decode.flatten import Flattener
from stream_ingest.transform.shape import CAUGHT, Wanted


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
