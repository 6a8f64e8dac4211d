"""CSV rows, by position or under a header, with faults that name the likely mistake in the file's layout."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, chain, compress, islice, repeat
from operator import mul
from typing import Any, BinaryIO, NamedTuple

from stream_ingest import jsontext
from stream_ingest.decode.chunks import (
    BATCH_BYTES,
    BATCH_ROWS,
    BOM,
    SMALL_BYTES,
    UTF16_BOMS,
    Chunks,
    check_context_size,
    check_row_count,
    malformed,
    of_bytes,
    of_file,
    peek,
    too_large,
    with_faults,
)
from stream_ingest.decode.compression import MAGIC_FIRST_BYTES, Decompressor, recognise
from stream_ingest.decode.csv_dialect import LINE_END, Cells, Dialect, as_record
from stream_ingest.decode.csv_split import Splitter, lines_of
from stream_ingest.decode.details import Details
from stream_ingest.decode.flatten import Flattener
from stream_ingest.decode.records import Records, header_key
from stream_ingest.model import BadMessage, Fault, Headers, Limits
from stream_ingest.transform.document import Column

DELIMITERS = ",;\t|"
_MAX_HEADER_BYTES = 256 * 1024  # The header is stored with each reject.
_TITLE_LINES = 20
_ASCII = bytes(range(128))


class _Header(NamedTuple):
    raws: tuple[bytes, bytes]  # Without and with a byte order mark.
    names: tuple[str, ...]
    context: dict[str, str]
    dialect: Dialect


class CsvDecoder:
    flatten: Flattener | None = None

    def __init__(self, layers: list[str], limits: Limits, details: Details, columns: tuple[Column, ...]) -> None:
        self._decompressor = Decompressor(layers, limits.max_bytes)
        self._limits = limits
        self._details = details
        # Lines are found in bytes, so text whose ASCII is not ASCII, such as UTF-16, becomes UTF-8 first.
        self._transcodes = _ASCII.decode(details.encoding, "replace") != _ASCII.decode()
        self._dialect = Dialect(details, "utf-8" if self._transcodes else details.encoding)
        self._context = {"encoding": "utf-8"} if self._transcodes else {}
        by_name = [column for column in columns if column.index is None]
        self._wanted = {header_key(str(path[0])) for column in by_name for path in column.paths if path}
        self._needs_names = bool(self._wanted) and len(by_name) == len(columns)
        self._needs_cells = any(column.index and column.datatype.default is None for column in columns)
        self._header: _Header | None = None  # The last one read: a sender repeats it in every message.
        self._has_singles = self._decompressor.accepts_plain and not (
            details.header or details.skip_head or self._transcodes
        )
        odd_starts = MAGIC_FIRST_BYTES | set(self._dialect.comment or b"")
        self._plain_starts = bytes(self._dialect.content_bytes - odd_starts)

    def singles(self, payloads: list[bytes | None], headers: list[Headers | None]) -> list[Any]:
        if not self._has_singles:
            return [None] * len(payloads)
        most = min(SMALL_BYTES, self._limits.max_bytes)
        # An empty line stands in for what is not one row, and is dropped below.
        lines = [p.rstrip(LINE_END) if p and len(p) <= most else b"" for p in payloads]
        if b"\n" in (text := b"".join(lines)) or b"\r" in text:
            lines = [b"" if 10 in line or 13 in line else line for line in lines]
        return self._plain_records(lines, self._dialect) if any(lines) else [None] * len(lines)

    def gather(self, payloads: list[bytes | None], headers: list[Headers | None]) -> tuple[Records, list[int]]:
        """Under the header that `split` read last."""
        header = self._header
        if self._transcodes or (self._details.header and not header):
            return Records([], []), [0] * len(payloads)
        found = [self._row_lines(self._decompressor.small_message(payload), header) for payload in payloads]
        raws, counts = list(chain.from_iterable(found)), list(map(len, found))
        values = self._plain_records(raws, header.dialect if header else self._dialect)
        if not all(values):
            unjudged = iter(values)
            is_good = [None not in list(islice(unjudged, count)) for count in counts]
            kept = list(chain.from_iterable(map(repeat, is_good, counts, strict=True)))
            raws, values = list(compress(raws, kept)), list(compress(values, kept))
            counts = list(map(mul, counts, is_good, strict=True))
        return Records(raws, values, {}, *((header.names, header.context) if header else ())), counts

    def _row_lines(self, data: bytes, header: _Header | None) -> list[bytes]:
        """No lines unless the message starts as the last one did, and is short."""
        lines = lines_of(data.removeprefix(BOM))[self._details.skip_head :]
        if len(lines) > min(BATCH_ROWS, self._limits.max_rows) or data.startswith(UTF16_BOMS):
            return []
        lines = [line.rstrip(LINE_END) for line in lines]
        if header and not (lines and lines.pop(0) == header.raws[0] and header.raws[0] not in lines):
            return []
        return lines

    def _plain_records(self, lines: list[bytes], dialect: Dialect) -> list[Any]:
        """None for each line that is not plainly a whole row."""
        records, plain = dialect.good_lines(lines), self._plain_starts
        if all(lines) and not dialect.first_bytes(lines).translate(None, plain):
            return records
        return [
            record if line and (line[0] in plain or (record and self._is_row(line, record))) else None
            for line, record in zip(lines, records, strict=True)
        ]

    def _is_row(self, line: bytes, record: bytes) -> bool:
        is_text = not (recognise(line) or line.startswith((BOM, *UTF16_BOMS)))
        return is_text and line[:1] != self._dialect.comment and not self._dialect.is_blank(line, record)

    def parse(self, record: bytes, names: tuple[str, ...]) -> Cells | Fault:
        """The cells of a record under its header."""
        return self._checked(self._dialect.cells(record), len(names))

    def split(self, payload: bytes, headers: Headers | None) -> Iterator[Records]:
        data = self._decompressor.message(payload)
        if self._transcodes:
            data = b"".join(self._as_utf8(of_bytes(data)))
        read = partial(self._read, max_row_bytes=len(data))  # The whole has passed the size limit already.
        most_rows = len(data) // 2 + 1
        if most_rows > self._limits.max_rows or self._details.header:
            most_rows = 1 + data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)
        if most_rows > self._limits.max_rows:  # Not every line is a row, so count them.
            for count in accumulate(len(records.raws) for records in read(of_bytes(data))):
                check_row_count(count, self._limits)
        found = read(of_bytes(data, BATCH_BYTES))
        if (first := next(found, None)) is None:
            return found
        check_context_size(first.context, min(most_rows, self._limits.max_rows), self._limits)
        return chain((first,), found)

    def stream(self, file: BinaryIO) -> Iterator[Records]:
        chunks = self._decompressor.stream(of_file(file))
        yield from self._read(self._as_utf8(chunks) if self._transcodes else chunks)

    def restore(self, raw: bytes, context: dict[str, str]) -> Records:
        dialect = self._dialect
        if "encoding" in context:
            dialect = Dialect(self._details, context["encoding"])
        dialect = dialect.under(context.get("header", ""))
        value = dialect.row(raw.removeprefix(BOM))
        names: tuple[str, ...] = ()
        if self._details.header:
            cells = dialect.row(context.get("header", "").encode(dialect.encoding, "replace"))
            if "header" not in context:
                value = malformed("the row has no header", "it was sent without one; map columns by from_input_index")
            elif isinstance(cells, Fault):
                value = cells
            else:
                names = tuple(map(header_key, cells))
                value = self._header_fault(names, [context["header"]]) or value
        records = with_faults([raw], [as_record(value)], context)
        records.names = names
        return records

    def _as_utf8(self, chunks: Chunks) -> Chunks:
        encoding = self._details.encoding
        # Lone surrogates pass through, to spoil only their own rows.
        decoder = codecs.getincrementaldecoder(encoding)("surrogatepass" if encoding.startswith("utf") else "strict")
        try:
            for chunk in chunks:
                yield decoder.decode(chunk).encode(errors="surrogatepass")
            yield decoder.decode(b"", True).encode(errors="surrogatepass")
        except UnicodeError as error:
            raise BadMessage(malformed(f"invalid {encoding.upper()}", "check format_details.encoding")) from error

    def _read(self, chunks: Chunks, max_row_bytes: int = 0) -> Iterator[Records]:
        head, chunks = peek(chunks, 2)
        if head.startswith(UTF16_BOMS):
            raise BadMessage(malformed("invalid UTF-8", 'this is UTF-16; set format_details.encoding to "utf-16"'))
        splitter = Splitter(self._dialect, chunks, max_row_bytes or self._limits.max_bytes)
        splitter.skip(self._details.skip_head)
        header = self._read_header(splitter) if self._details.header else None
        if header:
            splitter.width, splitter.dialect = len(header.names), header.dialect
        repeats = header.raws if header else ()
        content, is_blank = bytes(self._dialect.content_bytes), self._dialect.is_blank
        while batch := splitter.take():
            raws, rows, lines = batch
            if self._dialect.first_bytes(raws).translate(None, content) or any(map(raws.__contains__, repeats)):
                # Files that were joined repeat their header, and spreadsheets save rows of empty cells.
                kept = [i for i, raw in enumerate(raws) if not (is_blank(raw, rows[i]) or raw in repeats)]
                raws, rows, lines = [raws[i] for i in kept], [rows[i] for i in kept], [lines[i] for i in kept]
            records = with_faults(raws, rows, {})
            if raws:
                records.lines = lines
                records.names, records.context = (header.names, header.context) if header else ((), self._context)
                yield records

    def _checked(self, row: Cells | Fault, width: int) -> Cells | Fault:
        if isinstance(row, Fault) or (len(row) == width if width else len(row) > 1 or not self._needs_cells):
            return row
        if len(row) == 1:
            hint = self._other_delimiter(row[0]) or (
                "check format_details.delimiter; skip_head drops title lines, and skip_comments drops comments"
            )
        elif width == 1:
            hint = "the header is one cell; if it is a title line, drop it with format_details.skip_head"
        elif len(row) > width:
            hint = f"a cell that holds {_shown(self._dialect.delimiter)} must be quoted"
        else:
            hint = "each row needs a cell, even an empty one, for every name in the header"
        expected = f"the header has {width}" if width else "the transform reads more"
        message = f"the row has {len(row)} cell{'s' * (len(row) > 1)}, but {expected}"
        return malformed("wrong number of fields", hint, message)

    def _other_delimiter(self, text: str) -> str:
        likely = max(DELIMITERS.replace(self._dialect.delimiter, ""), key=text.count)
        if likely not in text:
            return ""
        return f"the delimiter seems to be {_shown(likely)}; set format_details.delimiter to it"

    def _read_header(self, splitter: Splitter) -> _Header | None:
        while (batch := splitter.take(1)) and all(map(self._dialect.is_blank, batch[0], batch[1], strict=True)):
            pass
        if not batch:
            return None
        (raw,), (record,), (line,) = batch
        if self._header and self._header.raws[0] == raw:
            return self._header
        if len(raw) > _MAX_HEADER_BYTES:
            raise BadMessage(too_large("the header", _MAX_HEADER_BYTES))
        text = raw.decode(self._dialect.encoding, "replace")
        if (dialect := self._dialect.under(text)) is not self._dialect:
            cells = dialect.row(raw)
        else:
            cells = record if isinstance(record, Fault) else dialect.cells(record)
        if isinstance(cells, Fault):
            hint = cells is dialect.bad_quoting and self._other_delimiter(text)
            raise BadMessage(malformed(cells.reason, hint, "the header cannot be read") if hint else cells)
        names = tuple(map(header_key, cells))
        if self._header_fault(names, [text]):
            texts = [text]
            following, _, numbers = splitter.take(_TITLE_LINES) or ([], [], [])
            for later, number in zip(following, numbers, strict=True):
                texts += [*repeat("", number - line - len(texts)), later.decode(self._dialect.encoding, "replace")]
            raise BadMessage(self._header_fault(names, texts, line) or self._dialect.bad_text)
        self._header = _Header((raw, BOM + raw), names, self._context | {"header": text}, dialect)
        return self._header

    def _header_fault(self, names: tuple[str, ...], texts: list[str], line: int = 1) -> Fault | None:
        """`texts` are the lines from `line` on, in case the real header is further down."""
        if twice := [name for name, count in Counter(names).items() if count > 1 and name in self._wanted]:
            return malformed(f'the header names "{twice[0]}" twice', "rename one, or map columns by from_input_index")
        if not self._needs_names or not self._wanted.isdisjoint(names):
            return None
        hint = "the first line must name the columns; without a header, map them by from_input_index"
        for number, text in enumerate(texts, line):
            for delimiter in self._dialect.delimiter + DELIMITERS:
                words = {header_key(word) for word in re.split(f"[{re.escape(delimiter + self._dialect.quote)}]", text)}
                if self._wanted.isdisjoint(words):
                    continue
                hints = [self._other_delimiter(text)] if delimiter != self._dialect.delimiter else []
                if number > line:
                    hints.append(f"the header seems to be on line {number}, under a title line")
                    hints.append(f"set format_details.skip_head to {number - 1}")
                return malformed("the header names none of the transform's columns", "; ".join(hints) or hint)
        return malformed("the header names none of the transform's columns", hint)


def _shown(delimiter: str) -> str:
    return jsontext.encode(delimiter).decode()
