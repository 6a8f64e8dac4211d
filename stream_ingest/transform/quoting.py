"""Source values as they appear in a reject's texts: short, and always encodable."""

import json
from typing import Any

from stream_ingest import jsontext

LONGEST = 100


def excerpt(value: Any) -> str:
    """The start of a value's text."""
    if isinstance(value, str):
        text = value
    elif isinstance(value, bytes | jsontext.Number):
        text = bytes(value)[: 4 * LONGEST + 4].decode(errors="backslashreplace")
    elif isinstance(value, float):
        text = repr(value)
    else:
        try:
            text = jsontext.as_text(value)
        except TypeError, ValueError, OverflowError, RecursionError:
            text = f"<{type(value).__name__}>"
    if len(text) > LONGEST:
        text = text[:LONGEST] + "…"
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def quote(value: Any) -> str:
    """An excerpt as a JSON string, ready to paste into a transform."""
    return json.encoder.encode_basestring(excerpt(value))


def null_hint(value: Any) -> str:
    """The fix for a value that may be a placeholder, or else the type that could hold it."""
    if isinstance(value, list):
        return "use an array, json or string column for an array"
    if isinstance(value, dict):
        return "use a map, json or string column for an object, or read one of its fields with from_json_pointers"
    return f"add {quote(value)} to null_values if it means no value"
