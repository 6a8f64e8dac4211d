"""Cuts CSV text into rows and cells. A row with broken quoting is refused alone; reading goes on at the next line."""

import csv
import re
from collections.abc import Iterator
from itertools import repeat
from typing import Any, TypeAlias

from stream_ingest.decode.chunks import BATCH_ROWS, BOM, Chunks, malformed, too_large
from stream_ingest.decode.details import Details
from stream_ingest.model import BadMessage, Fault, whole_fault

Cells: TypeAlias = list[str]

# Bounds on one row, which keep an unclosed quote or a line of delimiters from taking all memory.
MAX_CELLS = 200_000
MAX_QUOTED_LINES = 200_000
MAX_QUOTED_BYTES = 8 * 2**20

_LINE_END = b"\r\n"
_TOO_WIDE = whole_fault("parse", "LIMIT_EXCEEDED", f"more than {MAX_CELLS} cells in a row")

csv.field_size_limit(2**31 - 1)  # Rows are bounded here; the module's own bound on a cell is only 128 KiB.


class Dialect:
    def __init__(self, details: Details, encoding: str) -> None:
        self.encoding = encoding
        self.delimiter, self.quote = details.delimiter, details.quote
        self.comment = details.comment.encode() if details.skip_comments else None
        self._escape = details.escape if details.escape != details.quote else None
        self._options = csv.reader(
            (), delimiter=self.delimiter, quotechar=self.quote, escapechar=self._escape, strict=True
        ).dialect
        escape, escapable = re.escape(details.escape), re.escape(details.escape + self.quote + self.delimiter)
        self._escapes = re.compile(f"({escape}[{escapable}])|({escape})")
        self.bad_text = malformed(
            f"invalid {encoding.upper()}", 'set format_details.encoding, such as "windows-1252" for Excel on Windows'
        )
        self.bad_quoting = malformed(
            f"extraneous or missing {self.quote} in quoted-field",
            f"close the quote, and write a quote inside a cell as {details.escape}{self.quote}; "
            f"if quotes are plain text here, set format_details.quote to a character that never occurs",
            "a quoted cell does not end at a delimiter or the end of a line",
        )

    def reader(self, texts: Iterator[str]) -> Any:
        if self._escape:  # The csv module drops an escape before any character; "C:\dir" must keep it.
            texts = (self._escapes.sub(r"\1\2\2", text) if self._escape in text else text for text in texts)
        return csv.reader(texts, self._options)

    def each_line(self, lines: list[bytes]) -> list[Cells] | None:
        """The cells of lines without their ends, if every one is a whole, good row."""
        if max(map(len, lines), default=0) > MAX_CELLS:
            return None
        delimiter, quote = self.delimiter, self.quote
        try:
            texts = (
                list(map(bytes.decode, lines))
                if self.encoding == "utf-8"
                else list(map(bytes.decode, lines, repeat(self.encoding)))
            )
            if self._escape:
                rows = list(self.reader(iter(texts)))
                return rows if len(rows) == len(lines) else None
            quoted = [text for text in texts if quote in text]
            if not quoted:
                return list(map(str.split, texts, repeat(delimiter)))
            # An unclosed quote runs on into the next quoted line, so that the reader ends too soon.
            read = self.reader(iter(quoted)).__next__
            return [read() if quote in text else text.split(delimiter) for text in texts]
        except (UnicodeError, csv.Error, StopIteration):
            return None

    def row(self, raw: bytes) -> Cells | Fault:
        """One row, which may hold quoted line breaks."""
        if len(raw) > MAX_CELLS and raw.count(self.delimiter.encode()) > MAX_CELLS:
            return _TOO_WIDE
        try:
            rows = list(self.reader(iter((raw.rstrip(_LINE_END).decode(self.encoding),))))
        except UnicodeError:
            return self.bad_text
        except csv.Error:
            return self.bad_quoting
        return rows[0] or [""]


class Splitter:
    """Gives rows a batch at a time, with their bytes and first lines. Comments are left out."""

    def __init__(self, dialect: Dialect, chunks: Chunks, max_row_bytes: int) -> None:
        self._dialect = dialect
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
        raws = list(map(bytes.rstrip, self._lines[self._at : self._at + most], repeat(_LINE_END)))
        count = len(raws)
        numbers: range | list[int] = range(self._line, self._line + count)
        comment = self._dialect.comment
        if b"" in raws or (comment and any(map(bytes.startswith, raws, repeat(comment)))):
            numbers = [number for number, raw in zip(numbers, raws, strict=True) if self._is_row(raw)]
            raws = list(filter(self._is_row, raws))
        if (rows := self._dialect.each_line(raws)) is not None:
            self._advance(count)
            return raws, rows, numbers
        raws, values, numbers, stop = [], [], [], self._line + count
        while self._line < stop:
            if self._is_row(self._lines[self._at].rstrip(_LINE_END)):
                numbers.append(self._line)
                raw, value = self._one_row()
                raws.append(raw)
                values.append(value)
            else:
                self._advance(1)
        return raws, values, numbers

    def _is_row(self, line: bytes) -> bool:
        return bool(line) and line[:1] != self._dialect.comment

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
            self._lines += block.splitlines(keepends=True)
        return True

    def _one_row(self) -> tuple[bytes, Cells | Fault]:
        raw = self._lines[self._at].rstrip(_LINE_END)
        value, count = self._dialect.row(raw), 1
        may_run_on = isinstance(value, Fault) and value is not _TOO_WIDE
        if may_run_on and self._line >= self._no_lookahead_before and (extent := self._extent()) > 1:
            count = extent
            raw = b"".join(self._lines[self._at : self._at + count]).rstrip(_LINE_END)
            value = self._dialect.row(raw)
        self._advance(count)
        return raw, value

    def _extent(self) -> int:
        """How many lines the row here takes, or 1 if it does not end well."""
        reader = self._dialect.reader(self._following())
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
            yield self._lines[index].decode(self._dialect.encoding, "replace")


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
