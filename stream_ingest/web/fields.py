"""Finds where a reject's bad fields lie in its raw row."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from stream_ingest.decode.details import read_details
from stream_ingest.decode.records import header_key
from stream_ingest.model import Reject
from stream_ingest.transform.document import Document, Path

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"?|[{}\[\],:]|[^\s"{}\[\],:]+', re.DOTALL)
_DEEPEST = 64


class _Field(NamedTuple):
    path: Path
    value: str
    span: tuple[int, int]


def bad_spans(text: str, reject: Reject, document: Document | None) -> list[tuple[int, int]]:
    """A field is found by where the transform reads it and, failing that, by its value. `text` may be cut short."""
    if not any(error.column for error in reject.errors) or (document and document.type == "avro"):
        return []
    if document and document.type == "csv":
        fields = list(_csv_fields(text, reject.origin.context.get("header", ""), document))
    else:
        fields = list(_json_fields(text))
    # Of a repeated key the last wins, as in the decoder.
    by_path = {_spelt(field.path): field.span for field in fields}
    columns = {column.name: column for column in document.columns} if document else {}
    spans = []
    for error in reject.errors:
        paths: list[Path] = [(error.column,), (header_key(error.column),)]
        if column := columns.get(error.column):
            paths = [(column.index,)] if column.index is not None else [*column.paths, *paths[1:]]
        read = [by_path[path] for path in map(_spelt, paths) if path in by_path]
        alike = [field.span for field in fields if field.value == error.value]
        spans += ([span for span in read if span in alike] or read or alike)[:1]
    return spans


def _spelt(path: Path) -> tuple[str, ...]:
    """A JSON pointer does not tell an index from a key."""
    return tuple(map(str, path))


def _json_fields(text: str) -> Iterator[_Field]:
    """Each value, spanning its key too."""
    opened: list[tuple[Path, int]] = []  # The path and start of each container that is open.
    path: Path = ()
    start, wants_key = None, False
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == ":" or (token in "}]," and not opened):
            continue
        if token == ",":
            wants_key = isinstance(path[-1], str)
            path = (*path[:-1], path[-1] + 1) if isinstance(path[-1], int) else path
        elif token in ("}", "]"):
            (path, begun), wants_key = opened.pop(), False
            yield _Field(path, "", (begun, match.end()))
        elif wants_key:
            path, start, wants_key = (*path[:-1], _unquoted(token)), match.start(), False
        else:
            begun, start = match.start() if start is None else start, None
            if token not in ("{", "["):
                yield _Field(path, _unquoted(token), (begun, match.end()))
            elif len(opened) < _DEEPEST:
                opened.append((path, begun))
                path, wants_key = (*path, "" if token == "{" else 0), token == "{"
            else:
                return


def _unquoted(token: str) -> str:
    with suppress(ValueError):
        return str(json.loads(token)) if token.startswith('"') else token
    return token


def _csv_fields(text: str, header: str, document: Document) -> Iterator[_Field]:
    """Each cell, under its place and under its name in the header."""
    details = read_details(document, [])
    delimiter, quote = re.escape(details.delimiter), re.escape(details.quote)
    cell = re.compile(f"((?:{quote}[^{quote}]*{quote})*[^{delimiter}]*)(?:{delimiter}|\\Z)")
    names = [header_key(match[1].strip(details.quote)) for match in cell.finditer(header)]
    for place, match in enumerate(cell.finditer(text)):
        steps: Path = (place, *names[place : place + 1])
        for step in steps:
            yield _Field((step,), match[1].strip(details.quote), match.span(1))
