"""Rewrites CSV lines as JSON arrays of their cells, so that msgspec can cut and type the cells in one step.

It takes a few passes in C over many lines at once. Lines with irregular quoting are left to the csv module.
"""

import io
import json
from operator import itemgetter

import msgspec

_first, _last = itemgetter(0), itemgetter(-1)
_ESCAPES = {b"\\": b"\\\\", b'"': b'\\"', b"\t": b"\\t"}
_FEW_QUOTES = 12

_strict = msgspec.json.Decoder(list[str]).decode
# Control characters are rare, so they are not looked for. msgspec refuses them, and this takes them as they are.
_lenient = json.JSONDecoder(strict=False).decode


def cells_of(array: bytes) -> list[str]:
    """Raises UnicodeDecodeError."""
    try:
        return _strict(array)
    except msgspec.DecodeError:
        cells: list[str] = _lenient(array.decode())
        return cells


def can_rewrite(delimiter: str, quote: str) -> bool:
    return set(delimiter + quote).isdisjoint("\\t") and delimiter != '"'


def has_few_quotes(text: bytes, quote: bytes) -> bool:
    """Going by the first line, whether `as_arrays` would be faster than the csv module."""
    return text.count(quote, 0, text.find(b"\n", 1)) <= _FEW_QUOTES


def as_arrays(text: bytes, delimiter: bytes, quote: bytes) -> list[bytes] | None:
    """Of UTF-8 lines that each lie between line feeds. None unless each quote opens or closes a cell, or is doubled."""
    text = _escaped(text, delimiter, quote)
    pieces = text.split(quote) if quote in text else [text]
    unquoted = pieces[::2]
    edges = list(filter(None, unquoted))
    beside_quotes = bytes(map(_first, edges)) + bytes(map(_last, edges))
    if beside_quotes.strip(delimiter + b"\n") or not len(pieces) % 2 or b"\n" in b"".join(pieces[1::2]):
        return None
    doubled = _ESCAPES.get(quote, quote)
    pieces[::2] = [piece.replace(delimiter, b'","') or doubled for piece in unquoted]
    return _bracketed(b"".join(pieces))


def quoted_as_arrays(text: bytes, delimiter: bytes, quote: bytes) -> list[bytes] | None:
    """For lines of many quotes: None unless every cell is quoted and holds none, which is nearly JSON already."""
    if quote != b'"' or not (text.startswith(b'\n"') and text.endswith(b'"\n')):
        return None
    between = quote + delimiter + quote
    lines = _escaped(text, delimiter, quote)[2:-2].split(b'"\n"')
    inner = b"\n".join(lines)
    if inner.count(quote) != 2 * inner.count(between):
        return None
    arrays = _bracketed(b"\n%b\n" % (inner if delimiter == b"," else inner.replace(between, b'","')))
    return arrays if len(arrays) == len(lines) else None


def _escaped(text: bytes, delimiter: bytes, quote: bytes) -> bytes:
    for character, escaped in _ESCAPES.items():
        if character not in (delimiter, quote):
            text = text.replace(character, escaped)
    return text


def _bracketed(text: bytes) -> list[bytes]:
    return io.BytesIO(text.replace(b"\n", b'"]\n["')).readlines()[1:-1]
