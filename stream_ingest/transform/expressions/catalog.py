"""Every function: its arguments, its result, and what computes it."""

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from stream_ingest.transform.expressions import (
    arithmetic,
    comparison,
    containers,
    dates,
    operators,
    regexes,
    text,
    urls,
)
from stream_ingest.transform.expressions import parameters as p
from stream_ingest.transform.expressions.emitter import NULL, Code, Emitter, Parameter

ANY = p.or_null(p.VALUE)


@dataclass(frozen=True)
class Function:
    usage: str  # Its parameters as people read them: "?" ends an optional one, and "…" repeats the last.
    parameters: Sequence[Parameter]
    kind: type = object
    run: Callable[..., Any] | str = ""  # A function to call, or source with a {} for each argument.
    nullable: bool = False  # Whether arguments that are not null can give null.
    write: Callable[[Emitter, Sequence[Code]], Code] | None = None  # In place of `run`, for a form of its own.

    def accepts(self, count: int) -> bool:
        least = len(self.parameters) - self.usage.count("?")
        return least <= count and (self.usage.endswith("…") or count <= len(self.parameters))

    def parameter(self, position: int) -> Parameter:
        return self.parameters[min(position, len(self.parameters) - 1)]


def _converted(_emit: Emitter, codes: Sequence[Code]) -> Code:
    return codes[0]


def _is_set(_emit: Emitter, codes: Sequence[Code]) -> Code:
    return Code(f"(not {operators.is_null(codes[0])})", bool, False)


def _date(emit: Emitter, codes: Sequence[Code]) -> Code:
    if len(codes) == 1:
        return emit.convert(codes[0], p.DATE, "date")
    read = Code(emit.call(dates.read, codes[0].source, codes[1].source), datetime)
    return operators.coalesce(emit, [read, *codes[2:]])


_HASH = ("text, charset?", [p.TEXT, p.CHARSET], str)
_PAD = ("text, width, pad", [p.TEXT, p.INTEGER, p.TEXT], str)

FUNCTIONS = {
    "concat": Function("value, …", [p.or_null(p.TEXT)], write=operators.concat),
    **dict.fromkeys(("lower", "lcase"), Function("text", [p.TEXT], str, "{}.lower()")),
    **dict.fromkeys(("upper", "ucase"), Function("text", [p.TEXT], str, "{}.upper()")),
    "trim": Function("text", [p.TEXT], str, "{}.strip()"),
    "ltrim": Function("text", [p.TEXT], str, "{}.lstrip()"),
    "rtrim": Function("text", [p.TEXT], str, "{}.rstrip()"),
    "left": Function("text, count", [p.TEXT, p.INTEGER], str, text.left),
    "right": Function("text, count", [p.TEXT, p.INTEGER], str, text.right),
    "substr": Function("text, start, length", [p.TEXT, p.INTEGER, p.INTEGER], str, text.substr),
    "instr": Function("text, part, start?, occurrence?", [p.TEXT, p.TEXT, p.INTEGER, p.INTEGER], int, text.instr),
    "replacestr": Function("text, old, new", [p.TEXT] * 3, str, text.replacestr),
    "split": Function("text, separator", [p.TEXT] * 2, list, text.split),
    "explode": Function("text, regex?", [p.TEXT, p.REGEX], list, regexes.explode),
    "join": Function("separator, array", [p.TEXT, p.ARRAY], str, text.join),
    "lpad": Function(*_PAD, text.lpad),
    "rpad": Function(*_PAD, text.rpad),
    "equals": Function("a, b", [ANY] * 2, write=lambda emit, codes: operators.compare(emit, "==", *codes)),
    "equalsIgnoreCase": Function("a, b", [p.or_null(p.TEXT)] * 2, bool, text.equals_ignoring_case),
    # Regular expressions
    "extract_regex": Function("text, regex", [p.TEXT, p.REGEX], list, regexes.extract_regex, True),
    "matches_regex": Function("text, regex", [p.TEXT, p.REGEX], bool, regexes.matches_regex),
    # Hashes
    **{name: Function(*_HASH, text.hasher(name)) for name in ("md5", "sha1", "sha256", "sha512")},
    "crc32": Function(*_HASH, text.crc32),
    # URLs
    "get_url_protocol": Function("url", [p.TEXT], str, urls.protocol, True),
    "get_url_host": Function("url", [p.TEXT], str, urls.host, True),
    "get_url_port": Function("url", [p.TEXT], int, urls.port, True),
    "get_url_path": Function("url, full?", [p.TEXT, p.TRUTH], str, urls.path, True),
    "get_url_query_str": Function("url, anchor?", [p.TEXT, p.ANCHOR], dict, urls.query, True),
    # Dates
    "now": Function(
        "", [], write=lambda emit, _: Code(emit.call(dates.from_seconds, emit.call(emit.now)), datetime, False)
    ),
    "timestamp": Function(
        "", [], write=lambda emit, _: Code(emit.call(dates.to_milliseconds, emit.call(emit.now)), int, False)
    ),
    "date": Function("text, pattern?, default?", [ANY, p.READING_PATTERN, p.DATE], write=_date),
    "format": Function("date, pattern", [p.DATE, p.WRITING_PATTERN], str, dates.write),
    "dformat": Function("milliseconds, pattern", [p.INTEGER, p.WRITING_PATTERN], str, dates.dformat),
    "date_part": Function("part, date", [p.PART, p.DATE], int, dates.date_part),
    "set_date_part": Function("part, value, date", [p.PART, p.INTEGER, p.DATE], datetime, dates.set_date_part),
    "make_date_time": Function(
        "year, month, day, hour, minute, second, nanosecond, zone", [*[p.INTEGER] * 7, p.ZONE], datetime, dates.make
    ),
    "zone_date_to_utc": Function("date", [p.DATE], datetime, dates.in_zone),
    "zone_date_to_zone": Function("date, zone", [p.DATE, p.ZONE], datetime, dates.in_zone),
    # Objects
    "size_of": Function("value", [p.VALUE], int, containers.size_of),
    "is_empty": Function("value", [ANY], bool, containers.is_empty),
    "is_set": Function('"path"', [ANY], write=_is_set),
    "nullify": Function("", [], write=lambda _emit, _codes: NULL),
    "to_object": Function("key, value, …", [ANY] * 2, dict, containers.to_object),
    "str_to_object": Function("text, within_pair?, between_pairs?", [p.TEXT] * 3, dict, containers.str_to_object),
    "json_to_object": Function("text", [p.TEXT], object, containers.json_to_object, True),
    # Arrays
    "coalesce": Function("value, …", [ANY], write=operators.coalesce),
    "first": Function("value, …", [ANY], object, containers.first, True),
    "last": Function("value, …", [ANY], object, containers.last, True),
    "add_to_array": Function("array, value, …", [p.or_null(p.ARRAY), ANY], list, containers.add_to_array),
    "join_arrays": Function("array, …", [p.or_null(p.ARRAY)], list, containers.join_arrays),
    "to_array": Function("keep_nulls, value, …", [p.or_null(p.TRUTH), ANY], list, containers.to_array),
    "min": Function("value, …", [ANY], object, comparison.smallest, True),
    "max": Function("value, …", [ANY], object, comparison.largest, True),
    # Logic. A well-formed iif is read as the ?: operator, so its entry only explains a wrong count.
    "iif": Function("test, yes, no", [ANY] * 3),
    "decode": Function("key, case, result, …", [ANY] * 3, write=operators.decode),
    # Numbers
    **dict.fromkeys(("to_integer", "to_bigint"), Function("value", [p.INTEGER], write=_converted)),
    "to_float": Function("value", [p.DOUBLE], write=_converted),
    "to_decimal": Function("value", [p.DECIMAL], write=_converted),
    "round": Function("number, places?", [p.NUMBER, p.INTEGER], object, arithmetic.round_half_up),
    "floor": Function("number", [p.NUMBER], int, math.floor),
    "ceil": Function("number", [p.NUMBER], int, math.ceil),
    "abs": Function("number", [p.NUMBER], object, arithmetic.absolute),
    **dict.fromkeys(("uuid", "guid"), Function("", [], str, lambda: str(uuid.uuid4()))),
}
