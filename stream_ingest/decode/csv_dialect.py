"""Reads the cells of CSV rows under a transform's delimiter, quote, escape and encoding."""

import csv
import re
from collections.abc import Iterator
from itertools import repeat
from operator import itemgetter
from typing import Any

from stream_ingest import jsontext
from stream_ingest.decode.chunks import malformed
from stream_ingest.decode.csv_plain import as_arrays, can_rewrite, cells_of, has_few_quotes, quoted_as_arrays
from stream_ingest.decode.details import Details
from stream_ingest.model import Fault, whole_fault

type Cells = list[str]

LINE_END = b"\r\n"
MAX_CELLS = 200_000
_LINES_AT_ONCE = 256  # They stay in the cache through every pass, and an odd line slows no more than these.
TOO_WIDE = whole_fault("parse", "LIMIT_EXCEEDED", f"more than {MAX_CELLS} cells in a row")

_first = itemgetter(0)

csv.field_size_limit(2**31 - 1)  # Whole rows are bounded instead; the module's own bound on a cell is only 128 KiB.


class Dialect:
    def __init__(self, details: Details, encoding: str, padded: bool = False) -> None:
        """With `padded`, spaces after a delimiter are not part of the cell."""
        self._details, self._padded = details, padded
        self.encoding = encoding
        self.delimiter, self.quote = details.delimiter, details.quote
        self.comment = details.comment.encode() if details.skip_comments else None
        self._escape = details.escape if details.escape != details.quote else None
        self._can_rewrite = can_rewrite(self.delimiter, self.quote) and not padded
        # Bytes that show a row not to be blank.
        self.content_bytes = frozenset(range(33, 127)) - set((self.delimiter + self.quote + details.escape).encode())
        self._content = re.compile(b"[%b]" % re.escape(bytes(self.content_bytes)))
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

    def under(self, header: str) -> Dialect:
        """A header typed with a space after every delimiter shows that its rows are typed so too."""
        padded = self.delimiter != " " and header.count(self.delimiter + " ") == header.count(self.delimiter) > 0
        return Dialect(self._details, self.encoding, padded) if padded else self

    def reader(self, texts: Iterator[str]) -> Any:
        if self._escape:  # The csv module drops an escape before any character; "C:\dir" must keep it.
            texts = (self._escapes.sub(r"\1\2\2", text) if self._escape in text else text for text in texts)
        return csv.reader(texts, self._options)

    def each_line(self, lines: list[bytes]) -> list[bytes] | None:
        """The record of each of these lines, which have no ends, if every one is a whole row."""
        records = []
        for start in range(0, len(lines), _LINES_AT_ONCE):
            try:
                records += self._records(some := lines[start : start + _LINES_AT_ONCE])
            except UnicodeError, csv.Error:
                return None
            if len(records) != start + len(some):  # An unclosed quote ran on into the next line.
                return None
        return records

    def _records(self, lines: list[bytes]) -> list[bytes]:
        text = b"\n".join([b"", *lines, b""])
        if len(text) > MAX_CELLS and max(map(len, lines)) > MAX_CELLS:
            raise csv.Error("a line may hold too many cells")
        if self._can_rewrite and not (self._escape and self._escape.encode() in text):
            text = text if self.encoding == "utf-8" else text.decode(self.encoding).encode()
            delimiter, quote = self.delimiter.encode(), self.quote.encode()
            rewrite = as_arrays if has_few_quotes(text, quote) else quoted_as_arrays
            if arrays := rewrite(text, delimiter, quote):
                return arrays
        return list(map(jsontext.encode, self.reader(map(bytes.decode, lines, repeat(self.encoding)))))

    def first_bytes(self, lines: list[bytes]) -> bytes:
        """How each line starts, past any quotes. None may be empty."""
        starts, quote = bytes(map(_first, lines)), self.quote.encode()
        return b"".join([line.lstrip(quote)[:1] or quote for line in lines]) if quote in starts else starts

    def good_lines(self, lines: list[bytes]) -> list[Any]:
        """None for a bad line, and its neighbours still go by the batch."""
        if (arrays := self.each_line(lines)) is not None:
            return arrays
        if len(lines) == 1:
            return [None]
        step = 32 if len(lines) > 32 else 1
        return [row for start in range(0, len(lines), step) for row in self.good_lines(lines[start : start + step])]

    def cells(self, record: bytes) -> Cells | Fault:
        try:
            return cells_of(record)
        except UnicodeDecodeError:
            return self.bad_text

    def is_blank(self, raw: bytes, record: bytes | Fault) -> bool:
        if isinstance(record, Fault) or self._content.search(raw):
            return False
        return not isinstance(cells := self.cells(record), Fault) and not any(map(str.strip, cells))

    def row(self, raw: bytes) -> Cells | Fault:
        """One row, which may hold quoted line breaks."""
        if len(raw) > MAX_CELLS and raw.count(self.delimiter.encode()) > MAX_CELLS:
            return TOO_WIDE
        try:
            text = raw.rstrip(LINE_END).decode(self.encoding)
            text.encode()  # A few codecs let half of a surrogate pair through.
            rows = list(self.reader(iter((text,))))
        except UnicodeError:
            return self.bad_text
        except csv.Error:
            return self.bad_quoting
        return rows[0] or [""]


def as_record(cells: Cells | Fault) -> bytes | Fault:
    return cells if isinstance(cells, Fault) else jsontext.encode(cells)
