"""SQL as a tree. ClickHouse does the parsing and the printing, to and from JSON."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from stream_ingest.transform.sql.engine import engine, quote

type Node = dict[str, Any]

STREAM = "__stream"
_QUOTED_OR_COMMENT = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`(?:\\.|[^`\\])*`|--[^\n]*|\#[ !][^\n]*|/\*.*?\*/"""
_PLACEHOLDER = re.compile(rf"({_QUOTED_OR_COMMENT})|\{{\s*(?i:STREAM)\s*}}", re.DOTALL)
_BYTE = re.compile("[\udc80-\udcff]")


class Refused(Exception):
    """The SQL cannot be used, for a reason its author can act on."""


def parse(sql: str) -> Node:
    text = _PLACEHOLDER.sub(lambda found: found[1] or STREAM, sql)
    answer = engine().run(f"SELECT parseQueryToJSON({quote(text)})", "RawBLOB")
    tree: Node = json.loads(answer.decode(errors="surrogateescape"))
    return tree


def expression(sql: str) -> Node:
    selects = children(parse(f"SELECT {sql}"), "list_of_selects")
    found = children(selects[0], "select")
    if len(selects) > 1 or len(found) > 1 or selects[0].keys() - {"type", "select"}:
        raise Refused("must be one expression")
    return found[0]


def render(tree: Node) -> str:
    source = _escape_bytes(quote(json.dumps(tree, ensure_ascii=False)))
    return _escape_bytes(
        engine().run(f"SELECT formatQueryFromJSON({source})", "RawBLOB").decode(errors="surrogateescape")
    )


def _escape_bytes(sql: str) -> str:
    """A literal such as '\\xFF' is not text, and comes back from ClickHouse as the bare byte."""
    return _BYTE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02X}", sql)


def walk(tree: Any) -> Iterator[Node]:
    """Every node, parents first. A node may be changed in place when it is yielded."""
    if isinstance(tree, dict):
        if "type" in tree:
            yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for child in tree:
            yield from walk(child)


def children(node: Node, key: str) -> list[Node]:
    found: list[Node] = node.get(key, {}).get("children", [])
    return found


def replace(node: Node, other: Node) -> None:
    """Makes `node` into `other`, keeping its alias."""
    alias = {"alias": node["alias"]} if "alias" in node else {}
    other = dict(other)
    node.clear()
    node.update(other | alias)


def aliases(tree: Any) -> set[str]:
    return {node["alias"] for node in walk(tree) if "alias" in node}


def mentions(tree: Any) -> set[str]:
    """Every name that the identifiers could mean: `t.a.b` may be a column of that name, or `a.b`, or `a`."""
    paths = [node.get("name_parts", [node["name"]]) for node in walk(tree) if node["type"] == "Identifier"]
    return {".".join(path[start:end]) for path in paths for start in (0, 1) for end in range(start + 1, len(path) + 1)}


def is_lambda(node: Node) -> bool:
    return (node["type"], node.get("name")) == ("Function", "lambda")


def text_of(node: Node) -> str | None:
    """The value of a string literal."""
    return node["value"]["value"] if node["type"] == "Literal" and node["value"]["field_type"] == "String" else None


def listing(nodes: Iterable[Node]) -> Node:
    return {"type": "ExpressionList", "children": list(nodes)}


def identifier(name: str) -> Node:
    return {"type": "Identifier", "name": name}


def literal(text: str) -> Node:
    return {"type": "Literal", "value": {"field_type": "String", "value": text}}


def call(name: str, *arguments: Node) -> Node:
    return {"type": "Function", "name": name, "arguments": listing(arguments)}
