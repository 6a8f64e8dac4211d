"""Python source under construction. Text from a transform enters it only through `repr()` or `bind`."""

import hashlib
import linecache
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Source:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._depth = 0
        self._namespace: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def add(self, *lines: str) -> None:
        self._lines += ["    " * self._depth + line for line in lines]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.add(f"{header}:")
        self._depth += 1
        start = len(self._lines)
        yield
        if len(self._lines) == start:
            self.add("pass")
        self._depth -= 1

    def bind(self, value: object, stem: str = "bound") -> str:
        """The name by which the source can refer to `value`."""
        if value is None:
            return "None"
        if id(value) not in self._names:
            name = self._names[id(value)] = f"{stem}_{len(self._names)}"
            self._namespace[name] = value
        return self._names[id(value)]

    def variable(self, stem: str) -> str:
        """A name for the next line to assign, which no other line does."""
        return f"{stem}{len(self._lines)}"

    def build(self, function: str, title: str) -> Callable[..., Any]:
        """Run the source and return one of its functions, whose lines then show in tracebacks."""
        text = "\n".join(self._lines) + "\n"
        filename = f"<transform {title!r} {hashlib.sha256(text.encode()).hexdigest()[:8]} {id(self._namespace):x}>"
        exec(compile(text, filename, "exec"), self._namespace)
        built: Callable[..., Any] = self._namespace.pop(function)
        # With no modification time, linecache keeps the entry until we remove it.
        linecache.cache[filename] = (len(text), None, text.splitlines(True), filename)
        weakref.finalize(built, linecache.cache.pop, filename, None)
        return built
