"""What a decoder promises: bytes in, records out, each with the exact bytes it came from."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

import msgspec

from stream_ingest.model import Fault, Headers

if TYPE_CHECKING:
    from stream_ingest.decode.flatten import Flattener


class Records(msgspec.Struct, gc=False):
    """Consecutive rows of one message or file, or of small messages read together.

    A record has one of three forms:
    - `bytes`: one row of JSON text, or a CSV row's cells as a JSON array, not yet parsed or checked;
    - `tuple`: an Avro row, as its `Layout` and then its values; or a row of JSON text and its envelope's fields;
    - `dict`: a parsed row.
    """

    raws: Sequence[bytes]
    values: Sequence[Any]  # One record per raw, all of one form; None where `faults` has its index.
    faults: dict[int, Fault] = {}
    names: tuple[str, ...] = ()  # The CSV header, as `header_key` spells each name, or the envelope's fields.
    context: dict[str, str] = {}  # What `restore` needs to read one of these rows alone.
    lines: Sequence[int] = ()  # When streaming: the line, from 1, on which each row starts.
    contexts: Sequence[dict[str, str]] = ()  # When gathering: each row's own, in place of `context`.


class Layout(msgspec.Struct, eq=False):
    """The fields of the rows of one schema, and for each the classes that its value can have, where they are known."""

    names: list[str]
    kinds: list[frozenset[type] | None]


def as_dict(record: tuple[Any, ...]) -> dict[str, Any]:
    return dict(zip(record[0].names, record[1:], strict=True))


def header_key(name: str) -> str:
    """CSV headers match columns whatever their case and outer spaces."""
    return name.strip().casefold()


class Parser(Protocol):
    """What a transform needs to know of its decoder."""

    flatten: Flattener | None

    def parse(self, record: Any, names: tuple[str, ...]) -> Any:
        """A record's dict, or for CSV its list of cells; otherwise the Fault that says why it has none."""


class Decoder(Parser, Protocol):
    def singles(self, payloads: list[bytes | None], headers: list[Headers | None]) -> list[Any]:
        """The hot path. For each payload that plainly is one good row, its record; otherwise None."""

    def gather(self, payloads: list[bytes | None], headers: list[Headers | None]) -> tuple[Records, list[int]]:
        """The rows of the payloads that are small and plainly good, and how many each gave: 0 if it must be `split`."""

    def split(self, payload: bytes, headers: Headers | None) -> Iterator[Records]:
        """A message's rows, a few thousand at a time. Raises BadMessage or Outage only before the first."""

    def stream(self, file: BinaryIO) -> Iterator[Records]:
        """A file's rows, in constant memory. Raises BadMessage where the rest of the file cannot be read."""

    def restore(self, raw: bytes, context: dict[str, str]) -> Records:
        """One row that `split` or `stream` gave earlier, for replay."""


class SchemaLookup(Protocol):
    def __call__(self, schema_id: int | str) -> str | None:
        """The self-contained Avro schema for an id or GUID, or None if the registry has none. Raises Outage."""
