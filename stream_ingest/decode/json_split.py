"""Finds the rows in JSON text: lines, array elements and objects over several lines, in any mix.

Rows are cut out, not parsed. Well-formed text is cut a block at a time in C; around damage, brackets are counted so
that a bad row costs only itself. No byte is scanned more than a few times.
"""

import re
from collections.abc import Iterable, Iterator

from stream_ingest.decode.chunks import BATCH_BYTES, BOM, UTF16_BOMS, Chunks, malformed, too_large
from stream_ingest.decode.json_scan import (
    BRACES,
    STRING,
    array_elements,
    balance,
    is_one_value,
    plain_lines,
    plain_rows,
    side_by_side,
)
from stream_ingest.decode.records import Records
from stream_ingest.model import BadMessage

_GAP = re.compile(rb"\s*+(?:(?:" + BOM + rb"|\[\s*+\])\s*+)*+")
_ELEMENT_GAP = re.compile(rb"[\s,]*")
_SCALAR = re.compile(rb'.(?:[^",\]{\n]++|' + STRING + rb")*+|", re.DOTALL)
_TEXT = re.compile(STRING + rb'[^",\]{\n]*')
_ARRAY_OF_ROWS = re.compile(rb"\[\s*(?:[{\]]|\Z)")
_LOG_LINE = re.compile(rb'\[[^\[\]{"\n]*\][ \t]*[^\s\[]')  # Such as "[INFO] started".
_FIRST_KEY = re.compile(rb'\{\s{0,99}"[^"]{0,99}"|')
_UNCLOSED = malformed("unexpected EOF", "rows after this point may be missing", "the JSON array is never closed")


class _NeedMore(Exception):
    """The buffer ends before the row does."""


def split_json(data: bytes) -> Iterator[Records]:
    if len(data) <= 4 * BATCH_BYTES and (rows := plain_rows(data)):
        return iter((Records(rows, rows),))
    _refuse_utf16(data)
    return Splitter(data).records()


def _refuse_utf16(head: bytes) -> None:
    if head.startswith(UTF16_BOMS):
        raise BadMessage(malformed("invalid UTF-8", "this is UTF-16; JSON must be saved as UTF-8"))


class Splitter:
    def __init__(self, data: bytes, more: Chunks | None = None, max_row_bytes: int = 0) -> None:
        """With `more`, the text goes on past `data`, and rows are given their line numbers."""
        self._text = data
        self._more = more
        self._numbered = more is not None
        self._max_row_bytes = max_row_bytes
        self._at = 0
        self._line = 1
        self._first = True
        self._in_array = False
        self._next_margin_brace = 0  # Where the next line that begins with a brace is, if past `_at`.
        # How far each kind of search has already failed, so that it is not made again from every line.
        self._no_lookahead_before = self._no_object_before = self._no_array_line_before = 0

    def records(self) -> Iterator[Records]:
        while self._more or self._at < len(self._text):
            if self._first:
                _refuse_utf16(self._text)
            start, rows = self._at, list[bytes]()
            try:
                self._read_some(rows)
            except _NeedMore:
                starved = True
            else:
                starved = self._at == len(self._text)
            lines = self._number(rows, start) if self._numbered else ()
            if rows:
                yield Records(rows, rows, lines=lines)
            if starved and self._more:
                self._refill(self._more)
        if self._in_array:
            yield Records([b"["], [None], {0: _UNCLOSED}, lines=[self._line] if self._numbered else ())

    def _refill(self, more: Chunks) -> None:
        """Long rows double the buffer, so that rescanning them stays linear."""
        pieces = [self._text[self._at :]]
        size = pending = len(pieces[0])
        if pending > self._max_row_bytes:
            raise BadMessage(too_large(f"the row on line {self._line}", self._max_row_bytes))
        for chunk in more:
            pieces.append(chunk)
            size += len(chunk)
            if size >= 2 * pending or size > self._max_row_bytes:
                break
        else:
            self._more = None
        self._no_lookahead_before -= self._at
        self._no_object_before -= self._at
        self._no_array_line_before = 0
        self._text, self._at, self._next_margin_brace = b"".join(pieces), 0, 0

    def _number(self, rows: list[bytes], start: int) -> list[int]:
        text, line, lines = self._text, self._line, []
        self._line += text.count(b"\n", start, self._at)
        if self._line == line:
            return [line] * len(rows)
        if self._line - line == len(rows) and text.startswith(b"\n".join(rows), start):
            return list(range(line, self._line))
        counted = start
        for row in rows:
            start = text.find(row, start)
            line += text.count(b"\n", counted, start)
            lines.append(line)
            counted, start = start, start + len(row)
        return lines

    def _read_some(self, rows: list[bytes]) -> None:
        self._skip(_ELEMENT_GAP if self._in_array else _GAP)
        stop = min(self._at + BATCH_BYTES, len(self._text))
        if self._whole_elements(rows, stop) if self._in_array else self._whole_lines(rows, stop):
            self._first = False
            return
        while self._at < stop:
            opens_text, was_in_array = self._first, self._in_array
            row = self._element() if self._in_array else self._row()
            self._first = False
            if row:
                rows.append(row)
            elif opens_text:
                return  # An array has begun, and its elements may go by the block.
            elif not was_in_array:
                self._array_line(rows, stop)
            if not self._in_array:
                self._next_lines(rows, stop)
            self._skip(_ELEMENT_GAP if self._in_array else _GAP)

    def _skip(self, gap: re.Pattern[bytes]) -> None:
        self._at = _end(gap, self._text, self._at)

    def _within(self, position: int) -> int:
        """A position at which a row may be said to end, which the end of an unfinished buffer is not."""
        if 0 <= position < len(self._text):
            return position
        if self._more:
            raise _NeedMore
        return len(self._text)

    def _whole_lines(self, rows: list[bytes], stop: int) -> bool:
        text = self._text
        if self._more or stop < len(text):
            stop = text.rfind(b"\n", self._at, stop) + 1
        if stop > self._at and text[self._at] == BRACES[0] and (lines := plain_lines(text[self._at : stop])):
            rows += lines
            self._at = stop
        return bool(rows)

    def _whole_elements(self, rows: list[bytes], stop: int) -> bool:
        """Guesses where an element begins. If all before it is a valid array, the guess was right."""
        text, start = self._text, self._at
        if stop == len(text) and not self._more and (elements := array_elements(text[start:])):
            rows += elements
            self._at, self._in_array = stop, False
            return True
        opening = text[start : _end(_FIRST_KEY, text, start)] or b"{"
        for _ in range(4):
            if (stop := text.rfind(opening, start + 1, stop)) < 0:
                break
            block = text[start:stop].rstrip()
            if block.endswith(b",") and (elements := array_elements(block[:-1] + b"]")):
                rows += elements
                self._at = stop
                break
        return bool(rows)

    def _next_lines(self, rows: list[bytes], stop: int) -> None:
        """The plain lines between one bad line and the next."""
        text, at = self._text, self._at
        while text.startswith(b"\n{", at) and (end := text.find(b"\n", at + 1, stop)) > 0:
            line = text[at + 1 : end].rstrip()
            if line[-1] != BRACES[1] or not text.startswith(b"{", end + 1):
                break
            rows.append(line)
            at = end
        self._at = at

    def _array_line(self, rows: list[bytes], stop: int) -> None:
        """An array that ends with its line, as in a file of captured messages."""
        if self._at < self._no_array_line_before:
            return
        end = self._text.find(b"\n", self._at, stop)
        if end > 0 and (elements := array_elements(self._text[self._at : end])):
            rows += elements
            self._at, self._in_array = end, False
        self._no_array_line_before = end if end > 0 else stop

    def _take(self, end: int) -> bytes:
        start, self._at = self._at, end
        return self._text[start:end].rstrip()

    def _row(self) -> bytes | None:
        text, start = self._text, self._at
        if text[start] == ord("["):
            self._within(_end(_GAP, text, start + 1))
            if _ARRAY_OF_ROWS.match(text, start) or (self._first and not _LOG_LINE.match(text, start)):
                self._at, self._in_array = start + 1, True
                return None
        line_end = self._within(text.find(b"\n", start))
        if text[start] != BRACES[0] or is_one_value(memoryview(text)[start:line_end]):
            return self._take(line_end)
        return self._take(self._object_end(start, line_end))

    def _object_end(self, start: int, line_end: int) -> int:
        """An object that its first line does not complete is either printed over several, or broken."""
        text = self._text
        if start < self._no_object_before:
            return line_end
        if self._next_margin_brace <= start:
            self._next_margin_brace = text.find(b"\n{", start) + 1 or len(text)
        margin = self._next_margin_brace
        if is_one_value(memoryview(text)[start:margin]):
            return margin
        is_one_line = _end(_GAP, text, line_end) == margin
        end, closed = (line_end, False) if is_one_line else balance(text, start, margin)
        if closed and end <= line_end:
            return line_end
        if closed and (text.startswith(b"{", _end(_GAP, text, end)) or is_one_value(memoryview(text)[start:end])):
            return end
        if self._within(margin) < len(text) and (whole := self._past_margin(start, margin)):
            return whole
        self._no_object_before = end
        # The remains of a broken object stay together: an object nested in it must not pass for a row.
        return margin if text[line_end + 1 : line_end + 2] in b' \t"' else line_end

    def _past_margin(self, start: int, margin: int) -> int | None:
        """Some printers put nested objects at the margin too, but only where a value is due."""
        text = self._text
        if start < self._no_lookahead_before or text[max(start, margin - 9) : margin].rstrip()[-1:] not in b":[,":
            return None
        end, closed = balance(text, start, len(text))
        if closed and end > margin and is_one_value(memoryview(text)[start:end]):
            return end
        if not closed:
            self._within(end)
        self._no_lookahead_before = end
        return None

    def _element(self) -> bytes | None:
        text, start = self._text, self._at
        if text[start] == ord("]"):
            self._at, self._in_array = start + 1, False
            return None
        if text[start] in b"{[":
            end, closed = balance(text, start, len(text))
        else:
            end, closed = _end(_TEXT if text[start] == ord('"') else _SCALAR, text, start), True
        if self._within(end) == len(text) and not closed:
            self._in_array = False  # This row's own fault says that the text is cut off.
        return self._take(end).rstrip(b",")


def _end(pattern: re.Pattern[bytes], text: bytes, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def split_values(data: bytes) -> Iterable[list[bytes]]:
    """The rows of text from inside an envelope. Raises BadMessage only before it returns."""
    if data[:1] == b"{" and data.find(b"\n", 0, -1) < 0 and is_one_value(data):
        return ([data.rstrip()],)
    return (rows for records in split_json(data) for rows in side_by_side(records.raws))
