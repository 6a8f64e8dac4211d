"""Finds, in a few queries, every row on which one of the usual functions throws.

Each such call is swapped for a twin that cannot throw, and the query is run with two different stand-ins for the
failed values. Where a row's result depends on the stand-in, the real query has to make that call, and so fails.
A call that is guarded by `if` or filtered away changes nothing, so no good row is accused. Rows that the probe
misses are left to the caller.
"""

import copy
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from stream_ingest.model import Fault, Row, whole_fault
from stream_ingest.transform.sql import rules, syntax
from stream_ingest.transform.sql.engine import QueryError, quote
from stream_ingest.transform.sql.query import Query, split
from stream_ingest.transform.sql.syntax import Node

_RANDOM = re.compile(r"rand|generate|Shuffle|Random|UUIDv7|^uuid$", re.IGNORECASE)
_STRICT = re.compile(r"parseDateTime\w*|parseReadableSize|intDiv|modulo|positiveModulo|IPv[46]StringToNum|accurateCast")
_CONVERSION = re.compile(r"to(U?Int\d+|Float\d+|Decimal\d+|Date(32)?|DateTime(64)?|UUID|IPv[46])")
# An integer that overflows wraps round in the real function, though its twin gives NULL.
_NOT_DIGITS = r"NOT ifNull(match(toString(__0), '^[+-]?\\d+$'), 0)"


class _Twin(NamedTuple):
    function: str
    parameters: str
    value: str  # The call's value, and NULL where it fails.
    fails: str  # Whether a NULL value means that the real call throws.

    def definition(self, *, null: bool) -> str:
        stand_in = f"defaultValueOfArgumentType(assumeNotNull({self.value}))"
        body = self.value if null else f"if(isNull({self.value}) AND {self.fails}, {stand_in}, {self.value})"
        return f"({self.parameters}) -> {body}"


def _twin(node: Node) -> _Twin | None:
    if node["type"] != "Function" or (function := rules.builtin(node["name"])) is None:
        return None
    name, arguments = function.name, syntax.children(node, "arguments")
    names = [f"__{number}" for number in range(len(arguments))]
    given = ", ".join(names)
    value, fails = f"{name}OrNull({given})", " AND ".join(f"isNotNull({name})" for name in names)
    if name == "throwIf":
        value = "if(ifNull(__0, 0), NULL, 0)"
    elif re.fullmatch(r"base(32|58|64|64URL)Decode", name):
        decoded = f"tryB{name[1:]}(__0)"
        value = rf"if({decoded} = '' AND match(__0, '[^\\s=]'), NULL, {decoded})"
    elif name == "CAST" and (kind := syntax.text_of(arguments[-1])) and "Nullable" not in kind:
        value, fails = f"CAST(__0, {quote(f'Nullable({kind})')})", _NOT_DIGITS
    elif _CONVERSION.fullmatch(name):  # These throw only where the argument is not Nullable.
        fails = "NOT isNullable(__0)" + (f" AND {_NOT_DIGITS}" if "Int" in name else "")
    elif not _STRICT.fullmatch(name) or not rules.builtin(f"{name}OrNull"):
        return None
    elif "odulo" in name:  # A float gives NaN instead.
        fails += f" AND toTypeName({value}) NOT LIKE '%Float%'"
    return _Twin(name, given, value, fails)


class Probe:
    def __init__(self, query: Query) -> None:
        self._query = query
        self._texts: dict[tuple[str, bool], str] = {}

    def faults(self, rows: list[Row], indexes: Sequence[int]) -> dict[int, Fault]:
        chosen = [rows[index] for index in indexes]

        def results(nulled: str, keep_null: bool) -> dict[int, list[msgspec.Raw]]:
            if (nulled, keep_null) not in self._texts:
                self._texts[nulled, keep_null] = self._text(self._twins, nulled, keep_null)
            numbers, *columns = self._query.run(chosen, indexes, self._texts[nulled, keep_null])
            cells = zip(msgspec.json.decode(numbers), *map(split, columns), strict=True)
            return {index: [] if keep_null else row for index, *row in cells}

        faults = {}
        try:
            for function in dict.fromkeys(twin.function for twin in self._twins.values()):
                for keep_null in (False, True) if "where" in _top(self._query.tree) else (False,):
                    # The first is run again so that a change due to the clock is not taken for a failure.
                    first, nulled, again = (results(name, keep_null) for name in ("", function, ""))
                    for index in indexes:
                        if _differs(first.get(index), nulled.get(index), again.get(index)):
                            faults[index] = _fault(function)
        except QueryError:
            pass  # Some row fails in another way.
        return faults

    @functools.cached_property
    def _twins(self) -> dict[int, _Twin]:
        """By place in the tree, the calls whose twins accept the same arguments."""
        nodes = list(syntax.walk(self._query.tree))
        if any(node["type"] == "Function" and _RANDOM.search(node["name"]) for node in nodes):
            return {}
        twins: dict[int, _Twin] = {}
        for place, node in enumerate(nodes):
            if twin := _twin(node):
                try:
                    self._query.run([], [], self._text(twins | {place: twin}, "", False))
                except QueryError:
                    continue
                twins[place] = twin
        return twins

    def _text(self, twins: dict[int, _Twin], nulled: str, keep_null: bool) -> str:
        """Failed calls give NULL for the function `nulled`, and zero for the rest.

        WHERE treats NULL as false; with `keep_null` it tells them apart.
        """
        tree = copy.deepcopy(self._query.tree)
        nodes, top = list(syntax.walk(tree)), _top(tree)
        definitions = []
        for place, twin in twins.items():
            syntax.replace(nodes[place], syntax.call(f"__twin{place}", *syntax.children(nodes[place], "arguments")))
            definition = syntax.expression(twin.definition(null=twin.function == nulled))
            definitions.append(definition | {"alias": f"__twin{place}"})
        top["with"] = syntax.listing([*definitions, *syntax.children(top, "with")])
        if keep_null:
            top["where"] = syntax.call("isNull", top["where"])
        return self._query.text(tree)


def _top(tree: Node) -> Node:
    return syntax.children(tree, "list_of_selects")[0]


def _differs(
    first: list[msgspec.Raw] | None, nulled: list[msgspec.Raw] | None, again: list[msgspec.Raw] | None
) -> bool:
    if first is None or nulled is None or again is None:
        return (first is None) == (again is None) != (nulled is None)
    return any(before == after != during for before, during, after in zip(first, nulled, again, strict=True))


def _fault(function: str) -> Fault:
    reason = f"sql_transform: {function}() fails on this row"
    return whole_fault(
        "transform", "TRANSFORM_EVALUATION_ERROR", reason, "try the row alone for ClickHouse's own words"
    )
