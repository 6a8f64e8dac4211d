"""Pieces of Python source, and the few ways of putting them together. Only `constant` turns user text into source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from typing import Any

from stream_ingest.transform.expressions.coercion import to_text

VARIES = object()


@dataclass(frozen=True)
class Code:
    """Source that is safe as an operand, and what is known of its value."""

    source: str
    kind: type = object  # The class of the value unless it is null; `object` where that is unknown.
    nullable: bool = True
    value: Any = VARIES
    text: Code | None = None  # A time column's own text, which has every digit.


NULL = Code("None", value=None)


@dataclass(frozen=True)
class Parameter:
    """What a function wants of an argument."""

    convert: Callable[[Any, str], Any] | None = None
    kinds: tuple[type, ...] = ()  # Those that `convert` gives, and that therefore need no converting.
    takes_null: bool = False  # Otherwise a null argument makes the result null.
    convert_constant: Callable[[Any, str], Any] | None = None


class Emitter:
    def __init__(self, bind: Callable[[object], str], now: Callable[[], float]) -> None:
        self._bind = bind
        self.now = now
        self._bound: dict[int, tuple[object, str]] = {}
        self._temporaries = count()

    def name(self, thing: object) -> str:
        if id(thing) not in self._bound:
            self._bound[id(thing)] = (thing, self._bind(thing))
        return self._bound[id(thing)][1]

    def constant(self, value: Any) -> Code:
        if value is None:
            return NULL
        kind = type(value)
        source = f"({value!r})" if kind is int and value < 0 else repr(value) if kind in (str, int, bool) else None
        return Code(source or self.name(value), kind, False, value)

    def temporary(self) -> str:
        return f"_e{next(self._temporaries)}"

    def hold(self, code: Code) -> tuple[str, Code]:
        """Source that evaluates `code`, and code that gives the value again after that."""
        if code.source.isidentifier() or code.value is not VARIES:
            return code.source, code
        name = self.temporary()
        return f"({name} := {code.source})", replace(code, source=name)

    def call(self, function: object, *arguments: str) -> str:
        return f"{self.name(function)}({', '.join(arguments)})"

    def convert(self, code: Code, parameter: Parameter, where: str) -> Code:
        """Raises BadValue if `code` is a constant that the parameter cannot take."""
        if parameter.convert is None or code.kind in parameter.kinds:
            return code
        if code.value is not VARIES:
            return self.constant((parameter.convert_constant or parameter.convert)(code.value, where))
        if parameter.convert is to_text and code.text:
            return code.text
        if parameter.convert is to_text and code.kind is int:
            return self.unless_null([code], lambda number: self.call(str, number), str)
        kind = parameter.kinds[0] if len(parameter.kinds) == 1 else object
        # Raw input is tested for the usual class first; not so a datetime, which may lack a zone.
        if code.kind is not object or not parameter.kinds or kind is datetime:
            return Code(self.call(parameter.convert, code.source, repr(where)), kind)
        first, again = self.hold(code)
        converted = self.call(parameter.convert, again.source, repr(where))
        return Code(f"({again.source} if {first}.__class__ is {self.name(parameter.kinds[0])} else {converted})", kind)

    def unless_null(
        self,
        codes: Sequence[Code],
        build: Callable[..., str],
        kind: type,
        nullable: bool = False,
        guarded: Sequence[bool] | None = None,
    ) -> Code:
        """`build` applied to the codes' sources, or null if one of the guarded ones (by default, any) is null."""
        tests, sources = [], []
        for position, code in enumerate(codes):
            if code.nullable and (guarded is None or guarded[position]):
                first, code = self.hold(code)
                tests.append(f"{first} is None")
            sources.append(code.source)
        if not tests:
            return Code(f"({build(*sources)})", kind, nullable)
        return Code(f"(None if {' or '.join(tests)} else {build(*sources)})", kind)
