"""Reads the cells of CSV rows under a transform's delimiter, quote, escape and encoding."""

import csv
import re
from collections.abc import Iterator
from itertools import repeat
from typing import Any, TypeAlias

from stream_ingest.decode.chunks import malformed
from stream_ingest.decode.details import Details
from stream_ingest.model import Fault, whole_fault

Cells: TypeAlias = list[str]

LINE_END = b"\r\n"
MAX_CELLS = 200_000
TOO_WIDE = whole_fault("parse", "LIMIT_EXCEEDED", f"more than {MAX_CELLS} cells in a row")

csv.field_size_limit(2**31 - 1)  # Whole rows are bounded instead; the module's own bound on a cell is only 128 KiB.


class Dialect:
    def __init__(self, details: Details, encoding: str, padded: bool = False) -> None:
        """With `padded`, spaces after a delimiter are not part of the cell."""
        self._details, self._padded = details, padded
        self.encoding = encoding
        self.delimiter, self.quote = details.delimiter, details.quote
        self.comment = details.comment.encode() if details.skip_comments else None
        self._escape = details.escape if details.escape != details.quote else None
        self._options = csv.reader(
            (),
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self._escape,
            skipinitialspace=padded,
            strict=True,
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

    def under(self, header: str) -> "Dialect":
        """A header typed with a space after every delimiter shows that its rows are typed so too."""
        padded = self.delimiter != " " and header.count(self.delimiter + " ") == header.count(self.delimiter) > 0
        return Dialect(self._details, self.encoding, padded) if padded else self

    def reader(self, texts: Iterator[str]) -> Any:
        if self._escape:  # The csv module drops an escape before any character; "C:\dir" must keep it.
            texts = (self._escapes.sub(r"\1\2\2", text) if self._escape in text else text for text in texts)
        return csv.reader(texts, self._options)

    def each_line(self, lines: list[bytes]) -> list[Cells] | None:
        """The cells of lines without their ends, if every one is a whole, good row."""
        if max(map(len, lines), default=0) > MAX_CELLS:
            return None
        try:
            texts = (
                list(map(bytes.decode, lines))
                if self.encoding == "utf-8"
                else list(map(bytes.decode, lines, repeat(self.encoding)))
            )
            if self._escape or self._padded:
                rows = list(self.reader(iter(texts)))
                return rows if len(rows) == len(lines) else None
            if all(rows := self._plain_cells(texts)):
                return rows
            # An unclosed quote runs on into the next of these lines, so that the reader ends too soon.
            read = self.reader(text for text, row in zip(texts, rows, strict=True) if not row).__next__
            return [row or read() for row in rows]
        except (UnicodeError, csv.Error, StopIteration):
            return None

    def good_lines(self, lines: list[bytes]) -> list[Cells]:
        """No cells for a bad line, and its neighbours still go by the batch."""
        if (rows := self.each_line(lines)) is not None:
            return rows
        if len(lines) == 1:
            return [[]]
        step = 32 if len(lines) > 32 else 1
        return [row for start in range(0, len(lines), step) for row in self.good_lines(lines[start : start + step])]

    def _plain_cells(self, texts: list[str]) -> list[Any]:
        """None for a line with several quoted cells, or odd quoting. On the rest, str methods beat the csv module."""
        delimiter, quote = self.delimiter, self.quote
        rows: list[Any] = []
        for text in texts:
            if quote not in text:
                rows.append(text.split(delimiter))
            elif len(parts := text.split(quote, 3)) == 3:
                cells, rest = parts[0].split(delimiter), parts[2].split(delimiter)
                is_whole_cell = not cells[-1] and not rest[0]
                rest[0] = parts[1]
                cells[-1:] = rest
                rows.append(cells if is_whole_cell else None)
            else:
                rows.append(None)
        return rows

    def row(self, raw: bytes) -> Cells | Fault:
        """One row, which may hold quoted line breaks."""
        if len(raw) > MAX_CELLS and raw.count(self.delimiter.encode()) > MAX_CELLS:
            return TOO_WIDE
        try:
            rows = list(self.reader(iter((raw.rstrip(LINE_END).decode(self.encoding),))))
        except UnicodeError:
            return self.bad_text
        except csv.Error:
            return self.bad_quoting
        return rows[0] or [""]
