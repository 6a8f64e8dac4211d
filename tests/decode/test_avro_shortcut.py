"""The compiled reader against fastavro, on good and damaged rows of random schemas."""

import io
import itertools
import json
import random

import fastavro
import pytest

from stream_ingest.decode.avro_schema import BAD_DATA, Schema
from stream_ingest.decode.avro_shortcut import compile_shortcut
from stream_ingest.decode.records import Layout, as_dict
from tests.decode.harness import bare, record


def random_type(chance, names, depth=0):
    """A type, and a maker of its values."""

    def integer(bits):
        return chance.choice((1, -1)) * chance.getrandbits(chance.randint(1, bits))

    def text():
        return chance.choice(("a", "é", "東")) * chance.choice((0, 1, 21, 63, 64, 300))

    kind = chance.choice(("plain",) * 3 + ("enum", "fixed") + ("record", "array", "map", "union") * (depth < 3))
    if kind == "plain":
        return chance.choice(
            [
                ("boolean", lambda: chance.random() < 0.5),
                ("int", lambda: integer(31)),
                ("long", lambda: integer(63)),
                ("float", chance.random),
                ("double", chance.random),
                ("string", text),
                ("bytes", lambda: text().encode()),
                ({"type": "long", "logicalType": "timestamp-millis"}, lambda: integer(42)),
                ({"type": "int", "logicalType": "date"}, lambda: integer(16)),
                ({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}, lambda: chance.randbytes(3)),
                ({"type": "string", "logicalType": "unheard-of"}, text),
            ]
        )
    if kind == "enum":
        symbols = [f"s{number}" for number in range(chance.choice((2, 100)))]
        return {"type": kind, "name": next(names), "symbols": symbols}, lambda: chance.choice(symbols)
    if kind == "fixed":
        return {"type": kind, "name": next(names), "size": 3}, lambda: chance.randbytes(3)
    if kind == "record":
        return random_record(chance, names, depth + 1)
    inner, make = random_type(chance, names, depth + 1)
    if kind == "array":
        return {"type": kind, "items": inner}, lambda: [make() for _ in range(chance.randrange(4))]
    if kind == "map":
        return {"type": kind, "values": inner}, lambda: {text(): make() for _ in range(chance.randrange(3))}
    return inner if isinstance(inner, list) else ["null", inner], lambda: chance.choice((None, make()))


def random_record(chance, names, depth=0):
    fields = {f"f{number}": random_type(chance, names, depth) for number in range(chance.randint(1, 4))}
    schema = record(next(names), **{key: kind for key, (kind, _) in fields.items()})
    return schema, lambda: {key: make() for key, (_, make) in fields.items()}


def shortcut(schema):
    return compile_shortcut(schema.parsed, Layout([field["name"] for field in schema.parsed["fields"]], []))


def by_fastavro(schema, data):
    file = io.BytesIO(data)
    return fastavro.schemaless_reader(file, schema.parsed), file.tell()


def test_whatever_it_reads_fastavro_reads_alike():
    taken = total = 0
    for seed in range(400):
        chance = random.Random(seed)
        written, make = random_record(chance, (f"N{number}" for number in itertools.count()))
        schema = Schema(json.dumps(written))
        read = shortcut(schema)
        for _ in range(10):
            good = bare(written, make())
            at = chance.randrange(len(good))
            total += 1
            for data in (good, good[:at], good[:at] + chance.randbytes(1) + good[at + 1 :]):
                try:
                    found = read(data, 0)
                except BAD_DATA:
                    continue
                if found[1] <= len(data):
                    assert repr((as_dict(found[0]), found[1])) == repr(by_fastavro(schema, data)), seed
                    taken += data is good
    assert taken > total * 0.95


def test_a_named_type_is_read_wherever_it_is_used():
    written = record(home=record("Place", city="string"), work=["null", "Place"])
    row = {"home": {"city": "Leeds"}, "work": {"city": "York"}}
    data = bare(written, row)
    found, end = shortcut(Schema(json.dumps(written)))(data, 0)
    assert (as_dict(found), end) == (row, len(data))


@pytest.mark.parametrize(
    ("written", "data", "row"),
    [
        (record(next=["null", "Row"]), b"\2\0", {"next": {"next": None}}),
        (record(n="long"), b"\xff" * 9 + b"\1", {"n": -(2**63)}),
        (record(items={"type": "array", "items": "int"}), b"\3\4\2\4\0", {"items": [1, 2]}),  # A block with its size.
    ],
)
def test_what_it_leaves_is_still_read(written, data, row):
    found, end = Schema(json.dumps(written)).read(data, 0)
    assert (as_dict(found), end) == (row, len(data))
