"""Ways to find where a JSON value ends without building it."""

import io
import re
from collections.abc import Iterable, Iterator
from operator import itemgetter

import msgspec

from stream_ingest.decode.chunks import BATCH_ROWS

_skim = msgspec.json.Decoder(msgspec.Raw).decode
_skim_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_ends = itemgetter(0, -1)
BRACES = (ord("{"), ord("}"))

STRING = rb'"(?:[^"\\\n]++|\\.?)*+"?'  # One that is never closed ends with its line.
_TO_BRACKETS = re.compile(rb'(?:[^"{}\[\]]++|' + STRING + rb")*+(?:([\[{]+)|([\]}]+))?")


def is_one_value(text: bytes | memoryview) -> bool:
    try:
        _skim(text)
    except ValueError, RecursionError:
        return False
    return True


def plain_lines(block: bytes) -> list[bytes] | None:
    """The lines, if each has the look of a whole object."""
    lines = list(filter(None, map(bytes.strip, io.BytesIO(block))))  # BytesIO finds line ends faster than split().
    return lines if all(map(BRACES.__eq__, map(_ends, lines))) else None


def plain_rows(data: bytes) -> list[bytes] | None:
    """The rows of a whole text, if it is plain lines or one valid array."""
    return plain_lines(data) if data[:1] == b"{" else array_elements(data[1:]) if data[:1] == b"[" else None


def balance(text: bytes, start: int, stop: int) -> tuple[int, bool]:
    """Where the brackets opened at `start` close, and True; or else where the next row begins, and False."""
    at, depth = start, 0
    is_object = text[start] == BRACES[0]
    while (match := _TO_BRACKETS.match(text, at, stop)) and match.lastindex:
        first, end = match.span(match.lastindex)
        if match.lastindex == 2:
            if end - first >= depth:
                return first + depth, True
            depth -= end - first
        else:
            if depth and text[first] == BRACES[0]:
                before = text[at - 1 : first].rstrip()[-1:]
                if before == b"," and depth == 1 and is_object:
                    return first, False
                if text[first - 1] == ord("\n") and before not in b":[,":
                    return first, False
            depth += end - first
        at = end
    return stop, False


def array_elements(rest_of_array: bytes) -> list[bytes] | None:
    try:
        return list(map(bytes, _skim_array(b"[" + rest_of_array)))
    except ValueError, RecursionError:
        return None


def side_by_side(raws: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Parts objects that follow each other on one line, as AWS writes them."""
    rows: list[bytes] = []
    for raw in raws:
        # A search for one byte is faster than for two.
        if raw.find(b"}{", raw.find(b"}")) >= 0 and not is_one_value(raw):
            start = 0
            while raw.startswith(b"{", start):
                end, closed = balance(raw, start, len(raw))
                if not closed or not raw.startswith(b"{", end):
                    break
                rows.append(raw[start:end])
                start = end
                if len(rows) >= BATCH_ROWS:
                    yield rows
                    rows = []
            raw = raw[start:]
        rows.append(raw)
    yield rows
