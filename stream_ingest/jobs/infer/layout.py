"""Tells JSON from CSV by a file's first lines, and finds a CSV file's delimiter, title lines and header."""

import csv
import re
from collections import Counter
from itertools import islice, product
from typing import Any

from stream_ingest.decode.csv_plain import as_arrays
from stream_ingest.decode.csv_rows import DELIMITERS
from stream_ingest.jobs.infer.fields import Field

_ROWS, _LINES = 100, 1000
_JSON = re.compile(r'\s*(\[\s*)?\{|\s*\[\s*\]|(.*\n){1,3}\{\s*"[^"]*"\s*:')
_SEPARATOR_LINE = re.compile(r"sep=(.)\s*")  # Excel's way to name a file's delimiter.


def is_json(head: str) -> bool:
    return bool(_JSON.match(head))


def csv_details(head: str) -> dict[str, Any]:
    """`format_details` for text that starts like this."""
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", head)
    if named := _SEPARATOR_LINE.fullmatch(lines[0]):
        lines[0] = ""
    texts = {"": lines[:_LINES]}
    if '\\"' in head:  # Web servers write a quote inside a cell so.
        texts["\\"] = [re.sub(r'\\[\\"]', "_", line) for line in texts[""]]
    delimiters = named[1] if named else DELIMITERS + " "
    delimiter, escape = max(product(delimiters, texts), key=lambda way: _fitness(texts[way[1]], way[0]))
    rows = _rows(texts[escape], delimiter)
    if not rows:
        return {"header": True}
    width = _usual_width(rows)
    # What comes before the first full row is a title, though a spreadsheet pads it with empty cells.
    start = next(
        (n for n, (_, cells) in enumerate(rows) if len(cells) == width and not _is_title(cells, rows[n + 1 :])), 0
    )
    if not _is_header(rows[start][1]) and any(sum(map(bool, cells)) > 1 for _, cells in rows[:start]):
        start = 0  # Short rows of data, and not a title.
    line, first = rows[start]
    details: dict[str, Any] = {"delimiter": delimiter, "header": _is_header(first)}
    if escape:
        details["escape"] = escape
    if start or named:
        details["skip_head"] = line
    if any(cells[0].startswith("#") and len(cells) != width for _, cells in rows[start:]):
        details["skip_comments"] = not first[0].startswith("#")
    return details


def _rows(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """Rows that are not blank, each after the number of lines before it."""
    reader, rows, before = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " "), [], 0
    for cells in islice(reader, _ROWS):
        if any(map(str.strip, cells)):
            rows.append((before, cells))
        before = reader.line_num
    return rows


def _usual_width(rows: list[tuple[int, list[str]]]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width], width))


def _fitness(lines: list[str], delimiter: str) -> tuple[float, bool, int]:
    """The right delimiter gives rows of one width, with quotes only around cells. Spaces must give many cells."""
    rows = _rows(lines, delimiter)
    width = _usual_width(rows) if rows else 0
    if width < (5 if delimiter == " " else 2):
        return 0, False, 0
    alike = sum(len(cells) == width for _, cells in rows) / len(rows)
    texts = (f"\n{line.rstrip()}\n".encode() for line in lines)
    tidy = sum(bool(as_arrays(text, delimiter.encode(), b'"')) for text in texts) / len(lines)
    return alike * (0.2 + tidy) * (0.5 if delimiter == " " else 1), delimiter != ",", width


def _is_title(cells: list[str], later: list[tuple[int, list[str]]]) -> bool:
    if cells[0].startswith("#") and cells[0][1:].strip() and later and _is_header(later[0][1]):
        return True
    filled = sum(map(bool, map(str.strip, cells)))
    is_sparse = len(cells) > 1 and filled * 2 <= len(cells) and bool(cells[0].strip())
    return is_sparse and any(_is_header(row) and all(row) for _, row in later[:5])


def _is_header(cells: list[str]) -> bool:
    """Names are text. Beside them, only an unnamed column or a year is let pass."""
    names = [cell.strip() for cell in cells if cell.strip() and not re.fullmatch(r"(19|20)\d\d", cell)]
    for name in names:
        field = Field("")
        field.add(name)
        if field.datatype()["type"] != "string" or field.doubt():
            return False
    return bool(names)
