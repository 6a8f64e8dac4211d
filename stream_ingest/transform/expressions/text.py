"""Text and hash functions. No row can make one give back much more than it was given."""

import hashlib
import zlib
from collections.abc import Callable
from typing import Any

from stream_ingest.transform.expressions.coercion import failure, shown, to_text

MAX_WIDTH = 1024
MAX_GROWTH = 64
MAX_TEXT = 2**26
MAX_PIECES = 100_000

_CHARSETS = ("UTF-8", "UTF-16", "UTF-16BE", "UTF-16LE", "US-ASCII", "ISO-8859-1", "WINDOWS-1252")
_CHARSET_SPELLINGS = {name.replace("-", ""): name for name in _CHARSETS} | {"ASCII": "US-ASCII"}


def _check_counts(where: str, *counts: int) -> None:
    if min(counts) < 0:
        raise failure(where, f"a position or length cannot be negative, and this one is {shown(min(counts))}")


def _check_growth(where: str, given: int, result: int) -> None:
    if result > MAX_WIDTH + MAX_GROWTH * given:
        raise failure(where, f"the result would be over {MAX_GROWTH} times as long as the arguments")
    if result > MAX_TEXT:
        raise failure(where, f"the result would be over {MAX_TEXT:,} characters long")


def check_pieces(where: str, pieces: list[str]) -> list[str]:
    if len(pieces) > MAX_PIECES:
        raise failure(where, f"the text has more than {MAX_PIECES:,} pieces")
    return pieces


def left(text: str, count: int) -> str:
    if count < 0:
        _check_counts("left", count)
    return text[:count]


def right(text: str, count: int) -> str:
    if count < 0:
        _check_counts("right", count)
    return text[-count:] if count else ""


def substr(text: str, start: int, length: int) -> str:
    if start < 0 or length < 0:
        _check_counts("substr", start, length)
    return text[start : start + length]


def instr(text: str, part: str, start: int = 0, occurrence: int = 1) -> int:
    if start < 0 or occurrence < 1:
        _check_counts("instr", start)
        raise failure("instr", "occurrences are counted from 1")
    found = text.find(part, start)
    while occurrence > 1 and found >= 0:
        found = text.find(part, found + (len(part) or 1))
        occurrence -= 1
    return found


def replacestr(text: str, old: str, new: str) -> str:
    if len(new) > len(old):
        _check_growth("replacestr", len(text) + len(new), len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def split(text: str, separator: str, where: str = "split") -> list[str]:
    if not separator:
        raise failure(where, "the separator is empty")
    return check_pieces(where, text.split(separator, MAX_PIECES)) if text else []


def join(separator: str, values: list[Any]) -> str:
    texts = [to_text(value, "join") or "" for value in values if value is not None]
    if len(separator) > 1:
        size = sum(map(len, texts))
        _check_growth("join", size + len(texts) + len(separator), size + len(texts) * len(separator))
    return separator.join(texts)


def _padding(where: str, text: str, width: int, pad: str) -> str:
    if not 0 <= width <= MAX_WIDTH:
        raise failure(where, f"the width must be between 0 and {MAX_WIDTH:,}, and this one is {shown(width)}")
    missing, pad = width - len(text), pad or " "
    return (pad * (missing // len(pad) + 1))[:missing] if missing > 0 else ""


def lpad(text: str, width: int, pad: str) -> str:
    return _padding("lpad", text, width, pad) + text


def rpad(text: str, width: int, pad: str) -> str:
    return text + _padding("rpad", text, width, pad)


def equals_ignoring_case(a: str | None, b: str | None) -> bool:
    return a is b if a is None or b is None else a.casefold() == b.casefold()


def to_charset(value: Any, where: str) -> str | None:
    if (name := to_text(value, where)) is None:
        return None
    if charset := _CHARSET_SPELLINGS.get(name.upper().replace("-", "").replace("_", "")):
        return charset
    raise failure(where, f"unknown charset {shown(name)}; use one of {', '.join(_CHARSETS)}")


def _encode(where: str, text: str, charset: str) -> bytes:
    try:
        # Java's UTF-16 is big-endian after a byte order mark; Python's follows the machine.
        return ("\ufeff" + text).encode("UTF-16BE") if charset == "UTF-16" else text.encode(charset)
    except UnicodeEncodeError as error:
        raise failure(where, f"{charset} has no {shown(text[error.start])}") from None


def hasher(name: str) -> Callable[..., str]:
    # Copying a hash is cheaper than having OpenSSL look the algorithm up again.
    fresh = hashlib.new(name, usedforsecurity=False).copy

    def digest(text: str, charset: str = "") -> str:
        state = fresh()
        state.update(_encode(name, text, charset) if charset else text.encode())
        return state.hexdigest()

    return digest


def crc32(text: str, charset: str = "") -> str:
    return f"{zlib.crc32(_encode('crc32', text, charset) if charset else text.encode()):08x}"
