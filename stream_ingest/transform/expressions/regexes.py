"""Regular expressions, run by RE2, which never backtracks: no row can make a match take more than linear time."""

import re
from typing import Any

from stream_ingest.transform.expressions.coercion import failure, shown, to_text
from stream_ingest.transform.expressions.text import MAX_PIECES, check_pieces, split

# A match costs up to the pattern's size per byte, so a pattern that a row supplies must be small.
_MAX_ROW_PROGRAM = 500
# A search may read to the end of the text before settling on a short match, so a run of searches has a budget.
_MAX_BYTES_SEARCHED = 2**30
_LITERAL = re.compile(r"(?:[^\\.^$*+?{}\[\]|()]|\\[\\.^$*+?{}\[\]|()])+").fullmatch
_NEEDS_BACKTRACKING = re.compile(r"\(\?(?:<?[=!]|>)|\\[1-9]|[*+?]\+").search


class Regex:
    def __init__(self, pattern: str, where: str) -> None:
        import re2  # type: ignore[import-untyped]

        options = re2.Options()
        options.log_errors = False
        options.max_mem = 2**21
        try:
            # As bytes: the binding maps offsets back to characters in slow Python.
            self.compiled = re2.compile(pattern.encode(), options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            if _NEEDS_BACKTRACKING(pattern):
                cause += "; lookaround, backreferences and possessive repeats are not supported"
            raise failure(where, f"bad regex {shown(pattern)}: {cause[:200]}") from None
        self.literal = re.sub(r"\\(.)", r"\1", pattern) if _LITERAL(pattern) else ""


def constant_regex(value: Any, where: str) -> Regex | None:
    pattern = to_text(value, where)
    return None if pattern is None else Regex(pattern, where)


def row_regex(value: Any, where: str) -> Regex | None:
    if (pattern := to_text(value, where)) is None:
        return None
    if len(pattern) <= _MAX_ROW_PROGRAM and (regex := Regex(pattern, where)).compiled.programsize <= _MAX_ROW_PROGRAM:
        return regex
    raise failure(where, f"the regex {shown(pattern)} is too large to take from a row", "write it in the expression")


def matches_regex(text: str, regex: Regex) -> bool:
    return regex.compiled.fullmatch(text.encode()) is not None


def extract_regex(text: str, regex: Regex) -> list[str | None] | None:
    if (match := regex.compiled.search(text.encode())) is None:
        return None
    return [None if group is None else group.decode() for group in (match.group(), *match.groups())]


def explode(text: str, regex: Regex | None = None) -> list[str]:
    if regex is None or regex.literal or not text:
        return split(text, (regex and regex.literal) or ",", "explode")
    data, pieces, start, searched = text.encode(), [], 0, 0
    for match in regex.compiled.finditer(data):
        begin, end = match.span()
        if (searched := searched + len(data) - end) > _MAX_BYTES_SEARCHED:
            raise failure("explode", "the text has too many pieces for its length", "split() takes a plain separator")
        # An empty match splits only between two characters of a piece.
        if begin < end or (start < begin < len(data) and data[begin] & 0xC0 != 0x80):
            pieces.append(data[start:begin].decode())
            start = end
            if len(pieces) > MAX_PIECES:
                break
    return check_pieces("explode", [*pieces, data[start:].decode()])
