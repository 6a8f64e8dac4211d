"""Rewrites CSV lines as JSON arrays of their cells, so that msgspec can cut and type the cells in one step.

It takes a few passes in C over many lines at once. Lines with irregular quoting are left to the csv module.
"""

import io
import json
from operator import itemgetter

import msgspec

_first, _last = itemgetter(0), itemgetter(-1)
_ESCAPES = {b"\\": b"\\\\", b'"': b'\\"', b"\t": b"\\t"}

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


def as_arrays(text: bytes, delimiter: bytes, quote: bytes) -> list[bytes] | None:
    """Of UTF-8 lines that each lie between line feeds. None unless each quote opens or closes a cell, or is doubled."""
    for character, escaped in _ESCAPES.items():
        if character not in (delimiter, quote):
            text = text.replace(character, escaped)
    pieces = text.split(quote) if quote in text else [text]
    unquoted = pieces[::2]
    edges = list(filter(None, unquoted))
    beside_quotes = bytes(map(_first, edges)) + bytes(map(_last, edges))
    if beside_quotes.strip(delimiter + b"\n") or not len(pieces) % 2 or b"\n" in b"".join(pieces[1::2]):
        return None
    doubled = _ESCAPES.get(quote, quote)
    pieces[::2] = [piece.replace(delimiter, b'","') or doubled for piece in unquoted]
    return io.BytesIO(b"".join(pieces).replace(b"\n", b'"]\n["')).readlines()[1:-1]
