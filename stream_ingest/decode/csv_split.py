"""Cuts CSV text into rows and cells. A row with broken quoting is refused alone; reading goes on at the next line."""

import csv
import io
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from stream_ingest.decode.chunks import BATCH_ROWS, BOM, Chunks, malformed, too_large
from stream_ingest.decode.csv_dialect import LINE_END, TOO_WIDE, Cells, Dialect, as_record
from stream_ingest.model import BadMessage, Fault

# How far an open quote is followed, which keeps one that never closes from taking all memory.
MAX_QUOTED_LINES = 200_000
MAX_QUOTED_BYTES = 8 * 2**20

_FEWEST_TELLING_DELIMITERS = 4
_HOLDS_ROWS = malformed(
    "a quoted cell holds whole rows",
    "look for a stray quote on its first and last lines; if the cell is as meant, replay publishes it",
)


class Splitter:
    """Gives rows a batch at a time: their bytes, their records or faults, and their first lines.

    Comments are left out.
    """

    def __init__(self, dialect: Dialect, chunks: Chunks, max_row_bytes: int) -> None:
        self.dialect = dialect
        self._blocks = _whole_lines(chunks, max_row_bytes)
        self._lines: list[bytes] = []
        self._at = 0
        self._line = 1  # The number of the line at `_at`.
        self._no_lookahead_before = 0
        self.width = 0  # The cells that a row must have, once a header has said.

    def skip(self, count: int) -> None:
        while count and self._has_more():
            step = min(count, len(self._lines) - self._at)
            self._advance(step)
            count -= step

    def take(self, most: int = BATCH_ROWS) -> tuple[list[bytes], list[Any], range | list[int]] | None:
        if not self._has_more():
            return None
        raws = list(map(bytes.rstrip, self._lines[self._at : self._at + most], repeat(LINE_END)))
        count = len(raws)
        numbers: range | list[int] = range(self._line, self._line + count)
        comment = self.dialect.comment
        if not all(raws) or (comment and any(map(bytes.startswith, raws, repeat(comment)))):
            numbers = [number for number, raw in zip(numbers, raws, strict=True) if self._is_row(raw)]
            raws = list(filter(self._is_row, raws))
        if (rows := self.dialect.each_line(raws)) is not None:
            self._advance(count)
            return raws, rows, numbers
        return self._take_with_care(count)

    def _take_with_care(self, count: int) -> tuple[list[bytes], list[Any], list[int]]:
        """Among these lines some are bad, or part of a longer row. The others are still read together."""
        first, quote = self._line, self.dialect.quote.encode()
        lines = list(map(bytes.rstrip, self._lines[self._at : self._at + count], repeat(LINE_END)))
        whole = [line if self._is_row(line) and not line.count(quote) % 2 else b"" for line in lines]
        found = zip(whole, self.dialect.good_lines(whole), strict=True)
        records = [record if line else None for line, record in found] + [None]
        raws, values, numbers = list[bytes](), list[Any](), list[int]()
        while (index := self._line - first) < count:
            if (end := records.index(None, index)) > index:
                raws += lines[index:end]
                values += records[index:end]
                numbers += range(first + index, first + end)
                self._advance(end - index)
            elif self._is_row(lines[index]):
                numbers.append(self._line)
                raw, value = self._one_row()
                raws.append(raw)
                values.append(value)
            else:
                self._advance(1)
        return raws, values, numbers

    def _is_row(self, line: bytes) -> bool:
        return bool(line) and line[:1] != self.dialect.comment

    def _advance(self, count: int) -> None:
        self._at += count
        self._line += count

    def _has_more(self) -> bool:
        if self._at * 2 >= len(self._lines):
            del self._lines[: self._at]
            self._at = 0
        return self._reach(self._at)

    def _reach(self, index: int) -> bool:
        while index >= len(self._lines):
            if (block := next(self._blocks, None)) is None:
                return False
            self._lines += lines_of(block)
        return True

    def _one_row(self) -> tuple[bytes, bytes | Fault]:
        raw = self._lines[self._at].rstrip(LINE_END)
        value, count = self.dialect.row(raw), 1
        may_run_on = isinstance(value, Fault) and value is not TOO_WIDE
        if may_run_on and self._line >= self._no_lookahead_before and (extent := self._extent()) > 1:
            count = extent
            raw = b"".join(self._lines[self._at : self._at + count]).rstrip(LINE_END)
            value = self.dialect.row(raw)
            if isinstance(value, list) and _holds_rows(value, self.dialect.delimiter):
                value = _HOLDS_ROWS
        self._advance(count)
        return raw, as_record(value)

    def _extent(self) -> int:
        """How many lines the row here takes, or 1 if it does not end well."""
        reader = self.dialect.reader(self._following())
        try:
            cells = next(reader)
            if self.width in (0, len(cells)):
                return int(reader.line_num)
        except csv.Error:
            pass
        # A quote opened on any line in between would end in the same place, so none need look again.
        self._no_lookahead_before = self._line + reader.line_num - 1
        return 1

    def _following(self) -> Iterator[str]:
        size = 0
        for index in range(self._at, self._at + MAX_QUOTED_LINES):
            if not self._reach(index) or (size := size + len(self._lines[index])) > MAX_QUOTED_BYTES:
                return
            yield self._lines[index].decode(self.dialect.encoding, "replace")


def lines_of(block: bytes) -> list[bytes]:
    """With their ends. BytesIO is faster, but takes no carriage return for one."""
    return block.splitlines(keepends=True) if b"\r" in block else io.BytesIO(block).readlines()


def _holds_rows(cells: Cells, delimiter: str) -> bool:
    """Two stray quotes in one column make valid CSV. What gives them away is that each line is a full row, with its
    numbers in the same columns."""
    fewest = max(_FEWEST_TELLING_DELIMITERS, len(cells) - 1)
    for index, cell in enumerate(cells):
        if len(cell) >= fewest and cell.count(delimiter) >= fewest:
            rows = [line.split(delimiter) for line in cell.splitlines()]
            rows[0][:0] = cells[:index]
            rows[-1] += cells[index + 1 :]
            if len(rows) > 1 and set(map(len, rows)) == {len(cells)}:
                shapes = {tuple(text[:1].isdigit() for text in row[:index] + row[index + 1 :]) for row in rows}
                return len(shapes) == 1 and any(*shapes)
    return False


def _whole_lines(chunks: Chunks, max_row_bytes: int) -> Chunks:
    """Blocks that end where a line does, without a leading byte order mark."""
    pending: list[bytes] = []
    size, mark = 0, BOM
    for chunk in chunks:
        # A carriage return at the very end may be half of a line end.
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if end:
            yield b"".join((*pending, chunk[:end])).removeprefix(mark)
            pending, size, mark = [], 0, b""
        pending.append(chunk[end:])
        size += len(chunk) - end
        if size > max_row_bytes:
            raise BadMessage(too_large("a line", max_row_bytes))
    yield b"".join(pending).removeprefix(mark)
