"""JSON read and written without changing a digit.

A number with a fraction or an exponent is parsed into a `Number`, which holds its text, and never into a float.
"""

import re
from collections.abc import Iterable
from datetime import datetime
from itertools import accumulate
from typing import Any

import msgspec

from stream_ingest.model import Fault, Row, whole_fault

Number = msgspec.Raw


def _spell_out(value: object) -> str:
    """A subclass of datetime, which msgspec does not take, writes itself."""
    if isinstance(value, datetime):
        return str(value)
    raise TypeError(f"JSON has no {type(value).__name__}")


decode = msgspec.json.Decoder(float_hook=Number).decode
encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=_spell_out)
encode = encoder.encode

_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_STEP = dict.fromkeys(b"[{", 1) | dict.fromkeys(b"]}", -1)
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 4000  # msgspec refuses integers a little longer.
_KINDS = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}


def of_rows(rows: Iterable[Row]) -> list[bytes]:
    """The JSON of each that is not None."""
    return [row if type(row) is bytes else encode(row) for row in rows if row is not None]


def as_lines(texts: list[bytes]) -> bytes:
    return b"\n".join([*texts, b""])


def as_text(value: Any) -> str:
    """A value as a string column holds it: text stays as it is, and anything else is its JSON."""
    if type(value) is str:
        return value
    text = encode(value).decode()
    return msgspec.json.decode(text, type=str) if text[0] == '"' else text  # Such as a date or a UUID.


def too_deep(raw: bytes, max_depth: int) -> bool:
    if len(raw) - len(raw.replace(b"{", b"").replace(b"[", b"")) <= max_depth:  # Twice as fast as count().
        return False
    outside_strings = b"".join(_ESCAPE.sub(b"", raw).translate(None, _NOT_STRUCTURE).split(b'"')[::2])
    return any(map(max_depth.__lt__, accumulate(map(_DEPTH_STEP.__getitem__, outside_strings))))


def may_hide_fault(raw: bytes, max_depth: int) -> bool:
    """Whether `parse_object` might refuse a row that passed a decoder which skips fields, and checks only syntax."""
    try:
        raw.decode()
    except UnicodeDecodeError:
        return True
    return too_deep(raw, max_depth) or (len(raw) > len(_LONG_NUMBER) and _LONG_NUMBER in raw.translate(_DIGITS_TO_ZERO))


def parse_object(raw: bytes, max_depth: int) -> dict[str, Any] | Fault:
    """One row of JSON, or why it is not one."""
    if too_deep(raw, max_depth):
        return whole_fault(
            "parse", "LIMIT_EXCEEDED", f"nested deeper than {max_depth} levels", "raise the table's max_depth"
        )
    try:
        value = decode(raw)
    except UnicodeDecodeError:
        return whole_fault("parse", "MALFORMED_RECORD", "invalid UTF-8", "JSON must be sent as UTF-8")
    except msgspec.DecodeError as error:
        hint = (
            "end each line with LF or CRLF, not CR" if b"}\r{" in raw else "each row must be one complete JSON object"
        )
        return whole_fault("parse", "MALFORMED_RECORD", str(error), hint)
    if type(value) is not dict:
        found = _KINDS.get(type(value), "a number")
        return whole_fault("parse", "MALFORMED_RECORD", f"expected a JSON object, found {found}")
    return value
