"""Calculated fields: a column's `expression`, in Adobe Data Prep's syntax, compiled into Python source.

An expression is checked whole when it is parsed. Its text reaches the source only through `repr()` or a bound name.
"""

import time
from collections.abc import Callable

from stream_ingest.errors import SetupError
from stream_ingest.logs import printable
from stream_ingest.transform.document import Path
from stream_ingest.transform.expressions import syntax
from stream_ingest.transform.expressions.emitter import Emitter
from stream_ingest.transform.expressions.generator import Generator, Reference

MAX_LENGTH = 4096


class Expression:
    def __init__(self, tree: syntax.Node) -> None:
        self._tree = tree
        paths: dict[Path, None] = {}

        def note(path: Path) -> tuple[str, None]:
            paths[path] = None
            return "field", None

        # Writing the source once finds every path, and every mistake.
        self.source(note, lambda _: "bound")
        self.paths = tuple(paths)

    def source(self, reference: Reference, bind: Callable[[object], str], now: Callable[[], float] = time.time) -> str:
        """One Python expression, which gives the value or raises BadValue. Its temporaries are named `_e<n>`.

        `reference` gives the source of a path's value, with its DataType if that is a whole column. `bind` names an
        object. `now` is the clock, in seconds since 1970.
        """
        return Generator(reference, Emitter(bind, now)).code(self._tree).source


def parse(text: str) -> Expression:
    """Raises SetupError with the position of the fault, in characters counted from 1."""
    try:
        if len(text) > MAX_LENGTH:
            problem = (
                f"{len(text):,} characters, where the most is {MAX_LENGTH:,}; move a part into a column of its own"
            )
            raise syntax.Mistake(MAX_LENGTH, problem)
        return Expression(syntax.read(text))
    except syntax.Mistake as mistake:
        raise SetupError(printable(f"expression, position {mistake.offset + 1}: {mistake}")) from None
