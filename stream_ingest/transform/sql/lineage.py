"""Follows rows and columns from {STREAM} up through a query's SELECTs.

Stars are written out here. That is how an alias beats the same name from `*`, how each row's number is carried to
the top, and how we learn which columns need never travel to ClickHouse and back.
"""

import copy
import re
from collections.abc import Iterable

from stream_ingest.transform.sql import rules, syntax
from stream_ingest.transform.sql.syntax import STREAM, Node, Refused, children

ROW = "__row"
_STARS = ("Asterisk", "QualifiedAsterisk", "ColumnsRegexpMatcher", "ColumnsListMatcher")


def inline_named_subqueries(tree: Node, named: dict[str, Node] | None = None) -> None:
    """Puts each `WITH name AS (SELECT …)` where it is used, which leaves one form of subquery to follow."""
    named = dict(named or {})
    for element in children(tree, "with"):
        if element["type"] == "WithElement":
            inline_named_subqueries(element["subquery"], named)
            named[element["name"]] = element["subquery"]
    if "with" in tree:
        tree["with"]["children"] = [node for node in children(tree, "with") if node["type"] != "WithElement"]
        if not children(tree, "with"):
            del tree["with"]
    for value in tree.values():
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, dict):
                inline_named_subqueries(child, named)
    if (name := tree.get("database_and_table_name", {}).get("name")) in named:
        alias = tree.pop("database_and_table_name").get("alias", name)
        tree["subquery"] = copy.deepcopy(named[name]) | {"alias": alias}
    elif tree.get("name") in ("in", "notIn"):
        for argument in children(tree, "arguments")[1:]:
            if argument["type"] == "Identifier" and argument["name"] in named:
                syntax.replace(argument, copy.deepcopy(named[argument["name"]]))


class Select:
    """One SELECT that the rows pass through, rewritten in place."""

    def __init__(self, union: Node, columns: list[str]) -> None:
        self.node = node = _only_select(union)
        rules.check_clauses(node)
        if not children(node, "tables"):
            raise Refused("must select FROM {STREAM}")
        self._table: Node = children(node, "tables")[0]["table_expression"]
        if any(n["type"] == "TableIdentifier" and n["name"] == STREAM for n in syntax.walk(self._expressions())):
            raise Refused(f"a subquery over {{STREAM}} inside an expression is refused: {rules.ALONE}")
        node.pop("order_by", None)  # Rows keep the order they came in.
        node.pop("order_by_all", None)
        subquery = self._table.get("subquery")
        self._source = Select(subquery["children"][0], columns) if subquery else None
        self._inputs: list[str] = self._source.outputs if self._source else columns
        table = subquery or self._table.get("database_and_table_name", {})
        self._qualifier = table.get("alias", table.get("name"))
        self._written = self._write_out_stars()
        self.outputs: list[str] = list(self._written)
        node["select"] = syntax.listing(self._written.values())
        for function in syntax.walk(self._expressions()):
            if any(argument["type"] in _STARS for argument in children(function, "arguments")):
                function["arguments"] = syntax.listing(self._arguments(function))
        shadowed = syntax.aliases(self._expressions())
        self._plain = {name for name, item in self._written.items() if item["type"] == "Identifier"} - shadowed
        # The columns that come out exactly as they went into the whole query.
        self.untouched: set[str] = self._plain & (self._source.untouched if self._source else set(columns))
        self.filters: bool = "where" in node or bool(self._source and self._source.filters)

    def _expressions(self) -> list[Node]:
        return [self.node[key] for key in ("with", "select", "where") if key in self.node]

    def _write_out_stars(self) -> dict[str, Node]:
        written: dict[str, Node] = {}
        for number, item in enumerate(children(self.node, "select")):
            for name, value in self._expand(item) if item["type"] in _STARS else [(self._name(item), item)]:
                if name not in written or "alias" not in written[name]:
                    written[name or f"__unnamed{number}_{len(written)}"] = value
                elif "alias" in value and value != written[name]:
                    raise Refused(f'"{name}" is given two different values')
        return {
            name: item if item["type"] == "Identifier" and item["name"] == name else item | {"alias": name}
            for name, item in written.items()
        }

    def _arguments(self, function: Node) -> Iterable[Node]:
        """As in `cityHash64(*)`, where the star must not take in the row number."""
        for argument in children(function, "arguments"):
            if argument["type"] in _STARS:
                yield from ({k: v for k, v in item.items() if k != "alias"} for _, item in self._expand(argument))
            else:
                yield argument

    def _name(self, item: Node) -> str:
        if "alias" in item or item["type"] != "Identifier":
            return str(item.get("alias", ""))
        parts = item.get("name_parts", [])
        return ".".join(parts[1:]) if parts[1:] and parts[0] == self._qualifier else str(item["name"])

    def _expand(self, star: Node) -> list[tuple[str, Node]]:
        names = self._inputs
        if "pattern" in star:
            names = [name for name in names if re.search(star["pattern"], name)]
        elif "column_list" in star:
            names = [self._name(node) for node in children(star, "column_list")]
        items = [(name, syntax.identifier(name)) for name in names]
        for transformer in children(star, "transformers"):
            items = _transform(transformer, items)
        return items

    def keep(self, wanted: Iterable[str], outer: set[str]) -> set[str]:
        """Cuts the SELECT down to the `wanted` outputs and the row number. Returns the stream's columns it reads.

        `outer` holds the names in enclosing WITH clauses, whose expressions may be used in here.
        """
        dropped = self._plain - set(wanted)
        items = [item for name, item in self._written.items() if name not in dropped]
        self.node["select"] = syntax.listing([*items, syntax.identifier(ROW)])
        outer = outer | syntax.mentions(self.node.get("with"))
        read = (syntax.mentions(self._expressions()) | outer) & set(self._inputs)
        return self._source.keep(read, outer) if self._source else read


def _only_select(union: Node) -> Node:
    selects = children(union, "list_of_selects")
    if union["type"] != "SelectWithUnionQuery":
        raise Refused("must be one SELECT … FROM {STREAM}")
    if len(selects) > 1 or selects[0]["type"] == "SelectIntersectExceptQuery":
        raise Refused(f"UNION, INTERSECT and EXCEPT between queries are refused: {rules.ALONE}")
    if any(value for key, value in union.items() if key not in ("type", "union_mode", "list_of_selects")):
        raise Refused("FORMAT, INTO OUTFILE and what follows them are refused; remove them")
    return selects[0] if selects[0]["type"] == "SelectQuery" else _only_select(selects[0])


def _transform(transformer: Node, items: list[tuple[str, Node]]) -> list[tuple[str, Node]]:
    named = {node["name"]: node for node in transformer.get("children", [])}
    if transformer.get("is_strict") and (unknown := sorted(named.keys() - dict(items).keys())):
        raise Refused(f'"{unknown[0]}" is not a column')
    if transformer["type"] == "ColumnsExceptTransformer":
        pattern = transformer.get("pattern")
        return [
            (name, item) for name, item in items if name not in named and not (pattern and re.search(pattern, name))
        ]
    if transformer["type"] == "ColumnsReplaceTransformer":
        return [(name, named[name]["children"][0] | {"alias": name} if name in named else item) for name, item in items]
    raise Refused("APPLY renames its columns, so none would be stored; use aliases or REPLACE")
