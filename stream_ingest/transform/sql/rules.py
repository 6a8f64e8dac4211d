"""What a query may do: work on each row alone, and reach nothing but the row and the project's dictionaries."""

import functools
import re
from typing import NamedTuple

from stream_ingest.transform.sql.engine import engine
from stream_ingest.transform.sql.syntax import Node, Refused, children

ALONE = "each row must give at most one row, on its own"
_ACROSS_ROWS = re.compile(r"arrayJoin|neighbor|running[A-Z].*|rowNumberIn.*|block(Size|Number|SerializedSize)|grouping")
# Of the functions that ClickHouse says depend on more than their arguments, only these are let through, so a
# new way out to files or the network is refused before we have heard of it.
_HARMLESS = re.compile(
    r"now(InBlock)?(64)?|today|yesterday|UTCTimestamp|localtime|timezone|version|hostName|FQDN|rand.*|dict[A-Z].*"
    r"|generate(UUIDv\d|ULID|SnowflakeID)|dateTimeToUUIDv7|array(Partial.*|Shuffle|RandomSample)"
)
_OUTSIDE = re.compile(r"file|sleep.*|catboost.*|ai[A-Z].*|getClientHTTPHeader|__.*")
_ROW_SETTINGS = re.compile(
    r"short_circuit_function_evaluation|prefer_column_name_to_alias|transform_null_in|decimal_check_overflow"
    r"|(cast|function_json|formatdatetime|parsedatetime|splitby|regexp_dict)_\w+"
)
_CLAUSES = {"type", "with", "select", "tables", "where", "order_by", "order_by_all", "settings"}
_CLAUSE_NAMES = {"limit": "LIMIT", "group": "GROUP BY", "recursive": "WITH RECURSIVE"}


class Builtin(NamedTuple):
    name: str  # The one that its other spellings stand for.
    aggregate: bool
    pure: bool
    higher_order: bool


@functools.cache
def _builtins() -> dict[str, Builtin]:
    rows = engine().rows(
        "SELECT name, alias_to, case_insensitive, is_aggregate, deterministic, higher_order FROM system.functions"
    )
    found = {name: Builtin(name, False, True, False) for name in ("lambda", "exists", "grouping")}  # Syntax, unlisted.
    for name, original, any_case, aggregate, deterministic, higher_order in rows:
        found[name] = Builtin(original or name, aggregate, deterministic != 0, bool(higher_order))
        if any_case:
            found.setdefault(f"any case {name.lower()}", found[name])
    return found


@functools.cache
def _combinator() -> re.Pattern[str]:
    names = [name for (name,) in engine().rows("SELECT name FROM system.aggregate_function_combinators")]
    return re.compile(f"(?:{'|'.join(names)})$")


def builtin(name: str) -> Builtin | None:
    if found := _builtins().get(name) or _builtins().get(f"any case {name.lower()}"):
        return found
    stem = _combinator().sub("", name)  # As in sumIf.
    return found if stem != name and (found := builtin(stem)) and found.aggregate else None


def check_function(written: str, function: Builtin) -> None:
    if function.aggregate or _ACROSS_ROWS.fullmatch(function.name):
        raise Refused(f"{written}() is refused: {ALONE}")
    if _OUTSIDE.fullmatch(function.name) or not (function.pure or _HARMLESS.fullmatch(function.name)):
        raise Refused(f"{written}() is refused: a transform may read only its row and the project's dictionaries")


def check_settings(node: Node) -> None:
    for name in [change["name"] for change in node.get("changes", [])] + node.get("default_settings", []):
        if not _ROW_SETTINGS.fullmatch(name):
            raise Refused(f'the setting "{name}" cannot be changed; remove it')


def check_clauses(select: Node) -> None:
    """For a SELECT that the stream's rows pass through."""
    used = {key for key, value in select.items() if value} - _CLAUSES
    refused = sorted({_CLAUSE_NAMES.get(key.partition("_")[0], key.upper()) for key in used})
    if any(element.get("with_fill") for element in children(select, "order_by")):
        refused.append("WITH FILL")
    for element in children(select, "tables"):
        if "array_join" in element:
            refused.append("ARRAY JOIN")
        elif "table_join" in element:
            refused.append("JOIN (use dictGet for a lookup)")
        elif "sample_size" in element["table_expression"]:
            refused.append("SAMPLE")
    if refused:
        raise Refused(f"{' and '.join(refused)} {'are' if refused[1:] else 'is'} refused: {ALONE}")
