"""A transform's columns, checked and ready to be compiled."""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from stream_ingest.errors import SetupError, suggest
from stream_ingest.model import Row
from stream_ingest.transform import times, values
from stream_ingest.transform.automatic import AUTOMATIC
from stream_ingest.transform.document import TIME_TYPES, Document, Path
from stream_ingest.transform.shape import Wanted
from stream_ingest.transform.shortcuts import null_integers, plain, takes_floats

if TYPE_CHECKING:
    from stream_ingest.transform.expressions import Expression
    from stream_ingest.transform.script import Script


class Plan:
    def __init__(self, document: Document, now: Callable[[], float], leaves_as_json: bool = True) -> None:
        self.document, self.now = document, now
        self.encodes_at_once = leaves_as_json and not document.unique_key and not document.sql
        self.columns = document.columns
        self.readers: dict[int, Callable[[Any], Any]] = {}
        self.last_seconds = {
            position: times.LastSecond()
            for position, column in enumerate(self.columns)
            if column.datatype.type in TIME_TYPES and not column.datatype.limits
        }
        self.expressions: dict[int, Expression] = {}
        self.scripts: dict[int, Script] = {}
        self._positions = {column.name: position for position, column in enumerate(self.columns)}
        self._problems: list[str] = []
        for position, column in enumerate(self.columns):
            with self._blaming(column.name):
                self.readers[position] = values.reader(column.datatype, now, self.last_seconds.get(position))
            with self._blaming(column.name):
                self._prepare_source(position)
        if self._problems:
            raise SetupError(*self._problems)
        self.primary = next((position for position, column in enumerate(self.columns) if column.primary), None)
        self.required = [position for position, column in enumerate(self.columns) if column.required]
        self.published = [position for position, column in enumerate(self.columns) if not column.suppress]
        self.row_type = self._struct(self.published)
        # Suppressed columns too, for the steps that still need them.
        everything = list(range(len(self.columns)))
        self.full_type = self.row_type if self.published == everything else self._struct(everything)
        self.input_paths = [path for column in self.columns for path in column.paths] + self.expression_inputs()

    @contextlib.contextmanager
    def _blaming(self, name: str) -> Iterator[None]:
        try:
            yield
        except SetupError as error:
            self._problems += [f'{self.document.file}: column "{name}": {problem}' for problem in error.problems]

    def _prepare_source(self, position: int) -> None:
        column = self.columns[position]
        if column.automatic and column.automatic not in AUTOMATIC:
            advice = suggest(column.automatic, AUTOMATIC) or "; WURFL device lookups are not supported"
            raise SetupError(f'unknown automatic value "{column.automatic}"{advice}')
        if column.expression:
            from stream_ingest.transform.expressions import parse

            self.expressions[position] = parse(column.expression)
            for first, *_ in self.expressions[position].paths:
                other = self._positions.get(str(first), 0)
                if other > position and self.columns[other].calculated:
                    raise SetupError(f'its expression reads "{first}", which is calculated later; move that column up')
        elif column.script:
            from stream_ingest.transform.script import Script

            self.scripts[position] = Script(self.document, position)

    def _struct(self, positions: list[int]) -> type[msgspec.Struct]:
        names = {f"c{position}": self.columns[position].name for position in positions}
        shared = {"document": self.document, "key_of": staticmethod(self._key_reader())}
        return msgspec.defstruct("Row", list(names), rename=names, gc=False, namespace=shared)

    def _key_reader(self) -> Callable[[Row], Any]:
        """Gives a row's unique key, or None if it has none. As in SQL, a key with a null in it equals no other."""
        attributes = [f"c{self._positions[name]}" for name in self.document.unique_key]
        if not attributes:
            return lambda _: None
        read = operator.attrgetter(*attributes)
        return read if len(attributes) == 1 else lambda row: None if None in (key := read(row)) else key

    def column_named(self, path: Path, reader: int) -> int | None:
        """The column that an expression's path starts at. None where it means the input, as its own name does."""
        position = self._positions.get(str(path[0]))
        return None if position == reader else position

    def calculation_inputs(self) -> set[int | None]:
        """The positions of the columns that expressions and scripts read."""
        named = (
            self.column_named(path, at) for at, expression in self.expressions.items() for path in expression.paths
        )
        return {*named, *(position for script in self.scripts.values() for position in script.reads)}

    def expression_inputs(self) -> list[Path]:
        return [
            path
            for position, expression in self.expressions.items()
            for path in expression.paths
            if self.column_named(path, position) is None
        ]

    def wanted(self) -> Wanted | None:
        """What the transform reads of a JSON row, or None if it needs the row whole."""
        if () in self.input_paths:
            return None
        wanted = Wanted()
        wanted.catches_rest = any(column.catch_all for column in self.columns)
        for column in self.columns:
            for path in column.paths:
                wanted.add(
                    path,
                    not takes_floats(column.datatype),
                    bool(null_integers(column.datatype)),
                    plain(column.datatype),
                )
        for path in self.expression_inputs():
            wanted.add(path, exact=True, integers=True)
        return wanted
