"""Text from rows, made fit to show: what cannot be seen, or would reorder its neighbours, is spelt out."""

import re
from collections.abc import Iterable

from markupsafe import Markup, escape

_UNUSUAL = re.compile(r"[^ -~]")
_UNUSUAL_IN_BLOCK = re.compile(r"[^ -~\n]")


def _spelt(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # A byte that is not UTF-8, as `surrogateescape` leaves it.
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character if character.isprintable() else character.encode("unicode_escape").decode()


def visible(value: object) -> object:
    """Every value that a template prints passes through here, before it is escaped."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return _UNUSUAL.sub(lambda match: _spelt(match[0]), value)
    return "" if value is None else value


def cut(text: str, limit: int = 300) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def block(text: str, marked: Iterable[tuple[int, int]] = ()) -> Markup:
    """Lines of a row, with the given spans marked. Spelt characters stand out from text that only looks like them."""

    def one(match: re.Match[str]) -> str:
        spelt = _spelt(match[0])
        return spelt if spelt == match[0] else f'<span class="spelt">{spelt}</span>'

    def part(start: int, end: int) -> str:
        return _UNUSUAL_IN_BLOCK.sub(one, str(escape(text[start:end])))

    parts: list[str] = []
    done = 0
    for start, end in sorted(marked):
        if start >= done:
            parts += (part(done, start), f"<mark>{part(start, end)}</mark>")
            done = end
    return Markup("".join(parts) + part(done, len(text)))


def number(count: int) -> str:
    return f"{count:,}"


def share(part: int, whole: int) -> str:
    """Never rounded to all or nothing."""
    if not whole:
        return "–"
    if part in (0, whole):
        return f"{part // whole:.0%}"
    return f"{min(max(part / whole, 0.0001), 0.9999):.2%}"


def moment(time: str) -> str:
    return time[:19].replace("T", " ")
