"""Finds rows whose `unique_key` a recent row of the same partition or file already had."""

from collections.abc import Callable

from stream_ingest import jsontext
from stream_ingest.model import Fault, FieldError, Messages, Row
from stream_ingest.pipeline.batch import DELETE, Batch

_Place = tuple[int, int | None]  # A message's offset and a row in it, or a file's line and None.


class DuplicateWindow:
    """Remembers the keys of at least the last `size` rows, and at most twice that.

    A duplicate renews its key, so the window depends only on the input since `start`, and can be rebuilt from it.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._older: dict[bytes, _Place] = {}
        self._newer: dict[bytes, _Place] = {}
        self._room = size
        self._newer_start: int | None = None
        self.start: int | None = None  # The offset of the oldest message that it remembers.

    def screen(self, batch: Batch) -> None:
        place_of = _places(batch)
        for index, row in enumerate(batch.rows):
            if row is None or row is DELETE or type(row) is bytes or (values := row.key_of(row)) is None:
                continue
            key, place = jsontext.encode(values), place_of(index)
            if not self._room:
                self._older, self._newer, self._room = self._newer, {}, self._size
                self.start, self._newer_start = self._newer_start, place[0]
            elif self.start is None:
                self.start = self._newer_start = place[0]
            self._room -= 1
            first = self._newer.setdefault(key, self._older.get(key, place))
            if first is not place:
                batch.refuse(index, _duplicate(row, key, first))


def _places(batch: Batch) -> Callable[[int], _Place]:
    source, carriers, numbers = batch.source, batch.carriers, batch.numbers
    if isinstance(source, Messages):
        return lambda index: (source.offsets[carriers[index]], numbers[index])

    def place(index: int) -> _Place:
        origin = source.origin(carriers[index])  # A replayed row may have come from Kafka.
        return (origin.line or 0, None) if origin.offset is None else (origin.offset, numbers[index])

    return place


def _duplicate(row: Row, key: bytes, first: _Place) -> Fault:
    where = f"line {first[0]}" if first[1] is None else f"offset {first[0]}, row {first[1]}"
    hint = "the first row with this key was kept; if these are different events, widen unique_key"
    error = FieldError(", ".join(row.document.unique_key), key.decode(), f"same key as {where}", hint)
    return Fault("transform", "DUPLICATE_ROW", f"duplicate of {where}", [error])
