"""What a topic's CSV cells look like, learned from its rows.

Each cell is decoded as the narrowest of a few types that nearly all rows fit. As with JSON, a shape never decides a
row's fate: a row that does not fit is read as a list of texts.
"""

import sys
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from stream_ingest import jsontext
from stream_ingest.transform.document import DataType
from stream_ingest.transform.shape import MAX_TEXT_LENGTH, MAX_TEXTS, NO_VALUE
from stream_ingest.transform.shortcuts import plain, takes_floats

_MAX_WIDTH = 2000
_FEWEST_LESSONS, _MOST_LESSONS = 32, 128
_STRAY_SHARE = 0.025  # Below this, the rows that do not fit cost less than a wider type for all.
_FINITE = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


class CellType(NamedTuple):
    annotation: Any
    kind: type
    is_plain: bool = False
    texts: frozenset[str] = frozenset()

    def test(self) -> Callable[[str], bool]:
        decode = msgspec.json.Decoder(self.annotation, strict=False).decode

        def fits(text: str) -> bool:
            try:
                decode(jsontext.encode(text))
            except ValueError:
                return False
            return True

        return fits


class Cell:
    """Goes from a number or boolean, through a few texts and plain text, to any text."""

    def __init__(self, datatype: DataType | None) -> None:
        """`datatype` is that of the cell's only reader, if it has just one."""
        self._texts: frozenset[str] | None = frozenset()  # None once they have proved to be many.
        self._wider = [CellType(str, str)]
        if datatype and (as_it_is := plain(datatype)) and as_it_is.kind is str:
            self._wider.insert(0, CellType(as_it_is.annotation, str, is_plain=True))
        self.type = _native_type(datatype) if datatype else None

    def strays(self, texts: list[str]) -> int:
        return len(texts) - (sum(map(self.type.test(), texts)) if self.type else 0)

    def widen(self, texts: list[str]) -> None:
        seen = None if self._texts is None else self._texts.union(texts)
        if seen and len(seen) <= MAX_TEXTS and max(map(len, seen)) <= MAX_TEXT_LENGTH:
            self._texts, self.type = seen, CellType(Literal[tuple(seen)], str, texts=seen)
        else:
            self._texts, self.type = None, self._wider.pop(0)


def _native_type(datatype: DataType) -> CellType | None:
    # Beside int, NO_VALUE refuses "1.0" and "1e3", which msgspec would otherwise round to an integer through a float.
    if (as_it_is := plain(datatype)) and as_it_is.kind is int:
        native = CellType(as_it_is.annotation | NO_VALUE, int, is_plain=True)
    elif datatype.type == "epoch":
        native = CellType(int | NO_VALUE, int)
    elif takes_floats(datatype):
        native = CellType(_FINITE, float)
    elif datatype.type == "boolean":
        native = CellType(bool, bool)
    else:
        return None
    return None if any(map(native.test(), datatype.null_values)) else native


class CellShape:
    def __init__(self, sole_readers: dict[int, DataType]) -> None:
        self._sole_readers = sole_readers
        self.cells: list[Cell] = []
        self.fewest = _MAX_WIDTH  # The cells that every row has.

    def learn(self, misfits: list[list[str]], among: int) -> bool:
        """Widen until few of a batch of `among` rows would be left out. Says whether anything changed."""
        lessons = [row for row in misfits[:: len(misfits) // _MOST_LESSONS + 1] if len(row) <= _MAX_WIDTH]
        if len(lessons) < _FEWEST_LESSONS or len(misfits) <= among * _STRAY_SHARE:
            return False
        before = self.fewest, [cell.type for cell in self.cells]
        self.fewest = min(self.fewest, *map(len, lessons))
        self.cells += [Cell(self._sole_readers.get(at)) for at in range(len(self.cells), max(map(len, lessons)))]
        texts = [[row[at] for row in lessons if at < len(row)] for at in range(len(self.cells))]
        for cell, seen in zip(self.cells, texts, strict=True):
            if cell.type is None:
                cell.widen(seen)
        strays = [cell.strays(seen) for cell, seen in zip(self.cells, texts, strict=True)]
        while sum(strays) / len(lessons) * len(misfits) > among * _STRAY_SHARE:
            worst = strays.index(max(strays))
            self.cells[worst].widen(texts[worst])
            strays[worst] = self.cells[worst].strays(texts[worst])
        return before != (self.fewest, [cell.type for cell in self.cells])
