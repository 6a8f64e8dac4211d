"""JSON input of other shapes than the standard job's, to find any that falls onto a slow path."""

import random
from datetime import datetime
from itertools import islice

import orjson

from tests.benchmarks.case import NO_SLOW_CORNER, Case
from tests.benchmarks.workload import COLUMNS, FAULTS, TOO_OLD, clean_rows, column, columns_with, iso, transform

_ALWAYS_SENT = ("timestamp", "status", "bytes")
_LEVELS = ("event", "detail", "http", "exchange", "edge", "request")
_TEXT = {"type": "string"}
_CONTAINERS = [column("tags", "array", elements=[_TEXT]), column("labels", "map", elements=[_TEXT, _TEXT])]


def _each(change):
    return lambda rows: list(map(change, rows))


def _copied_columns(count):
    """The standard columns, then numbered copies of them, so that the mix of types stays the same."""
    columns = list(COLUMNS)
    for number in range(len(COLUMNS), count):
        copy, original = number // len(COLUMNS), COLUMNS[number % len(COLUMNS)]
        datatype = original["datatype"] | {"primary": False}
        if "source" in datatype:
            datatype["source"] = {"from_json_pointers": [f"/geo_{copy}/{original['name']}"]}
        columns.append({"name": f"{original['name']}_{copy}", "datatype": datatype})
    return columns


def _widen(rows, count):
    whole, rest = divmod(count, len(COLUMNS))
    others = clean_rows(len(rows))
    fields = [(copy, name) for copy in range(1, whole) for name in others[0]]
    fields += [(whole, each["name"]) for each in COLUMNS[:rest]]
    named = [(f"{name}_{copy}", copy, name) for copy, name in fields]
    return [row | {key: others[n - copy][name] for key, copy, name in named} for n, row in enumerate(rows)]


def _wide(count, target=NO_SLOW_CORNER):
    return Case(
        f"columns-{count}",
        f"{count} columns, judged per value",
        [transform(_copied_columns(count))],
        target,
        reshape=lambda rows: _widen(rows, count),
        values=count,
        size=24 / count,
    )


def _thin(rows, share):
    chance = random.Random(1).random
    return [{name: value for name, value in row.items() if name in _ALWAYS_SENT or chance() < share} for row in rows]


def _shuffle(rows):
    chance = random.Random(2)
    return [dict(chance.sample(list(row.items()), len(row))) for row in rows]


def _as_text(row):
    numbers = {name: str(row[name]) for name in ("bytes", "received", "wait_ms", "logged")}
    return row | numbers | {"cached": str(row["cached"]).lower(), "geo": row["geo"] | {"asn": str(row["geo"]["asn"])}}


def _nest(row):
    for level in reversed(_LEVELS):
        row = {level: row}
    return row


def _nested_columns():
    pointers = {}
    for each in COLUMNS:
        [inner] = each["datatype"].get("source", {}).get("from_json_pointers", [f"/{each['name']}"])
        pointers[each["name"]] = {"source": {"from_json_pointers": ["/" + "/".join(_LEVELS) + inner]}}
    return columns_with(**pointers)


def _with_containers(row):
    labels = {name: row[name] for name in ("method", "protocol", "node", "cached", "received")}
    return row | {"tags": row["path"].split("/") + row["host"].split(".")[:1], "labels": labels}


def _with_words(row):
    labels = {name: row[name] for name in ("method", "protocol", "node", "host", "cipher")}
    return row | {"tags": row["path"].split("/")[1:] + row["host"].split(".")[:2], "labels": labels}


def _respelt(spelling):
    return _each(lambda row: row | {"timestamp": datetime.fromisoformat(row["timestamp"]).strftime(spelling)})


def _times(name, about, spelling, **datatype):
    return Case(name, about, [transform(columns_with(timestamp=datatype))], reshape=_respelt(spelling))


def _scatter_times(rows):
    """Every time in the pool has a second of its own, within the last year."""
    seconds = iter(random.Random(3).sample(range(365 * 86_400), 2 * len(rows)))
    scattered = []
    for row in rows:
        first, second = (row["logged"] - 1000 * ago for ago in islice(seconds, 2))
        scattered.append(row | {"timestamp": iso(first), "logged": second} if TOO_OLD not in row.items() else row)
    return scattered


def _key_and_headers(number):
    headers = [("traceparent", b"00-%032x-01" % (number * 2_654_435_761)), ("source", b"edge")]
    return {"key": b"customer-%d" % (number * 7919 % 5000), "headers": headers}


def _alternating(number):
    return {"headers": [("x-hdx-transform", b"second" if number % 2 else b"requests")]}


def _packed(count):
    return Case(f"message-{count}", f"{count:,} JSON lines a message", per_message=count, needs_kafka=True)


def _cut_short(rows):
    return b"\n".join(orjson.dumps(row)[:-30] for row in rows)


SHAPES = [
    Case(
        "columns-3",
        "3 columns, judged per row",
        [transform(COLUMNS[:3])],
        1,
        reshape=_each(lambda row: {name: row[name] for name in _ALWAYS_SENT}),
    ),
    _wide(250, target=1),
    _wide(600),
    Case("numbers-as-text", "every number and boolean in quotes", reshape=_each(_as_text)),
    Case("sparse", "a third of the fields present", reshape=lambda rows: _thin(rows, 0.2)),
    Case("shuffled", "keys in another order in every row", reshape=_shuffle),
    Case("nested", "every field six objects deep", [transform(_nested_columns())], reshape=_each(_nest)),
    Case(
        "containers",
        "an array and a map more, of five values each",
        [transform(COLUMNS + _CONTAINERS)],
        reshape=_each(_with_containers),
    ),
    Case(
        "containers-text",
        "the same, with only words in them",
        [transform(COLUMNS + _CONTAINERS)],
        reshape=_each(_with_words),
    ),
    Case(
        "json-column",
        "an object of five values more, in a json column",
        [transform([*COLUMNS, column("labels", "json")])],
        reshape=_each(lambda row: row | {"labels": _with_containers(row)["labels"]}),
    ),
    Case("keys-as-data", "a new key in every row", reshape=_each(lambda row: row | {row["trace"]: 1})),
    _times("times-clf", "common log format times", "%d/%b/%Y:%H:%M:%S +0200", format="02/Jan/2006:15:04:05 -0700"),
    _times("times-auto", "RFC 2822 times under the format auto", "%a, %d %b %Y %H:%M:%S +0000", format="auto"),
    Case(
        "times-fraction",
        "an epoch in seconds with a fraction",
        [transform(columns_with(logged={"format": "s"}))],
        reshape=_each(lambda row: row | {"logged": row["logged"] / 1000}),
    ),
    Case("times-scattered", "every time in a different second", reshape=_scatter_times),
    Case("keys-headers", "a key and two headers on every message", label=_key_and_headers, needs_kafka=True),
    Case(
        "two-transforms",
        "two transforms, alternating by header",
        [transform(is_default=True), transform([*COLUMNS[:-1], column("node", "string")], name="second")],
        label=_alternating,
        needs_kafka=True,
    ),
    _packed(2),
    _packed(10),
    _packed(10_000),
    Case("bad-0", "no bad rows", bad=0),
    Case("bad-10", "10% bad rows", bad=0.1),
    Case("bad-100", "nothing but bad rows", target=0.2, bad=1, size=0.27),
    Case("malformed-100", "nothing but cut-off JSON", target=0.2, encode=_cut_short, bad=1, size=0.27),
    Case(
        "warnings-100",
        "a nulled column in every row",
        [transform(on_error="null")],
        0.2,
        bad=1,
        faults=tuple(fault for fault in FAULTS if fault != TOO_OLD),
        nulls_bad_values=True,
        size=0.27,
    ),
    Case("tables-50", "50 tables, each with its own topics", tables=50, needs_kafka=True),
]
