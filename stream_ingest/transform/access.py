"""How generated code gets at the fields of a parsed record: a dict, or the cells of a CSV row."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple

from stream_ingest.decode.records import header_key
from stream_ingest.transform.document import Column, DataType, Path
from stream_ingest.transform.source import Source

type Kinds = frozenset[type] | None  # The classes a value can have; None where that is not known.


class Value(NamedTuple):
    code: str
    kinds: Kinds = None
    plain_kind: type | None = None  # The class of values that the decoder has checked against the column's Plain.
    texts: frozenset[str] = frozenset()  # If any, the only texts that it can be.


MISSING = Value("None", frozenset({NoneType}))


def step_into(value: Any, step: str | int) -> Any:
    if type(value) is dict:
        return value.get(str(step))
    if type(value) is list and (text := str(step)).isascii() and text.isdigit() and int(text) < len(value):
        return value[int(text)]
    return None


def sorted_rest(fields: str, taken: str) -> str:
    """Code for a dict without some keys. It is in the order of its keys, which every form of a record can give."""
    return f"{{key: {fields}[key] for key in sorted({fields}.keys() - {taken})}}"


class Access:
    """Reads records that are dicts."""

    def __init__(self) -> None:
        self._parents: dict[Path, str] = {}

    def loop(self, source: Source) -> str:
        """The head of a loop that gives each of `some` as `record`."""
        return "for record in some"

    def open(self, source: Source) -> None:
        """Write the first lines of the loop over `record`."""
        self.source = source

    def of_column(self, column: Column) -> list[Value]:
        return [self.at(path) for path in column.paths]

    def at(self, path: Path) -> Value:
        if len(path) < 2:
            return Value(f"record.get({str(path[0])!r})" if path else "record")
        return self._step(path)

    def unread(self, columns: Collection[Column], paths: Collection[Path]) -> Value:
        """What no path starts at."""
        taken = self.source.bind(frozenset(path[0] for path in paths if path), "taken")
        return Value(sorted_rest("record", taken))

    def _parent(self, path: Path) -> str:
        """A variable that holds the value at `path`, looked up once a row."""
        if path not in self._parents:
            code = self.at(path).code
            self._parents[path] = self.source.variable("parent")
            self.source.add(f"{self._parents[path]} = {code}")
        return self._parents[path]

    def _step(self, path: Path) -> Value:
        parent, step = self._parent(path[:-1]), path[-1]
        other = f"{self.source.bind(step_into, 'step_into')}({parent}, {step!r})"
        return Value(f"({parent}.get({str(step)!r}) if type({parent}) is dict else {other})")


class CellAccess(Access):
    """Reads CSV rows that are lists of texts."""

    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__()
        self._names = names
        self._indexes = {name: index for index, name in enumerate(names)}

    def open(self, source: Source) -> None:
        super().open(source)
        source.add("width = len(record)")

    def of_column(self, column: Column) -> list[Value]:
        return [self._cell(index) for index in self._sources(column) if index is not None]

    def at(self, path: Path) -> Value:
        index = self._index(path)
        return MISSING if index is None else self._cell(index)

    def unread(self, columns: Collection[Column], paths: Collection[Path]) -> Value:
        return Value(f"{self._unread_cells(columns, paths)}(record)")

    def sole_readers(self, columns: Collection[Column], expression_inputs: Collection[Path]) -> dict[int, DataType]:
        """By index, the cells that one column takes as its only source, and nothing else reads."""
        sources = [(self._sources(column), column.datatype) for column in columns]
        readers = Counter(chain(map(self._index, expression_inputs), *(indexes for indexes, _ in sources)))
        only = ((indexes[0], datatype) for indexes, datatype in sources if len(indexes) == 1)
        return {index: datatype for index, datatype in only if index is not None and readers[index] == 1}

    def _sources(self, column: Column) -> list[int | None]:
        return list(map(self._index, column.paths)) if column.index is None else [column.index]

    def _index(self, path: Path) -> int | None:
        return self._indexes.get(header_key(str(path[0]))) if len(path) == 1 else None

    def _cell(self, index: int) -> Value:
        return Value(f"(record[{index}] if width > {index} else None)", frozenset({str, NoneType}))

    def _unread_cells(self, columns: Collection[Column], paths: Collection[Path]) -> str:
        """The name of a function from a row's cells to a dict of those that nothing reads."""
        names, taken = self._names, {column.index for column in columns} | set(map(self._index, paths))

        def unread(cells: Sequence[str | None]) -> dict[str, str]:
            return {
                names[index] if index < len(names) else str(index): cell
                for index, cell in enumerate(cells)
                if index not in taken and cell is not None
            }

        return self.source.bind(unread, "unread")
