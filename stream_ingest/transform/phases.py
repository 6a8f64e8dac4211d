"""The steps before and after a compiled loop, which take a few dozen rows at a time.

Repeating each step is faster than taking all three for every row in turn, and so few rows still stay in the cache.
"""

from collections.abc import Callable, Iterable
from io import BytesIO
from typing import Any

from stream_ingest import jsontext
from stream_ingest.model import Row

_MOST_ROWS = 64
_MOST_VALUES = 1024


def rows_at_once(columns: int) -> int:
    return min(_MOST_ROWS, _MOST_VALUES // max(columns, 1) + 1)


def decode_each(decode: Callable[[bytes], Any], records: Iterable[bytes]) -> list[Any]:
    """None for each that does not fit."""
    decoded: list[Any] = []
    unread = map(decode, records)
    while True:
        try:
            decoded.extend(unread)
            return decoded
        except ValueError, RecursionError:
            decoded.append(None)


def encode_from(start: int, rows: list[Row], doubts: dict[int, Any]) -> None:
    """Replace each row with its JSON, or else put the exception in `doubts`."""
    try:
        # Encoding rows singly grows each one's buffer many times over.
        rows[start:] = map(bytes.rstrip, BytesIO(jsontext.encoder.encode_lines(rows[start:])))
    except Exception:  # Encoded alone, only the row that causes it is rejected.
        for index in range(start, len(rows)):
            try:
                rows[index] = jsontext.encode(rows[index])
            except Exception as error:
                doubts[index] = error
