"""Damaged and oversized input: rows or rejects, never a crash, a hang or all the memory."""

import gzip
import io
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from stream_ingest import jsontext
from stream_ingest.decode import envelopes
from stream_ingest.model import Messages
from stream_ingest.pipeline import Stamp
from tests.decode.harness import bare, column, container, record
from tests.decode.test_compression import PACKERS
from tests.decode.test_envelopes import cloudwatch, firehose
from tests.decode.test_json import ROWS, SAVED

SCHEMA = record(
    id="long",
    s=["null", "string"],
    at={"type": "long", "logicalType": "timestamp-millis"},
    price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    tags={"type": "map", "values": {"type": "array", "items": {"type": "enum", "name": "E", "symbols": ["A", "B"]}}},
)
DATUM = {"id": 1, "s": "é", "at": 1750000000000, "price": b"\1", "tags": {"k": ["A", "B"]}}
CSV = 'id,s\r\n1,"a\n""b"""\r\n2,é\\\r\n3,"c,d"\r\n'
LINES = SAVED["lines"](ROWS).encode()
CASES = {
    **{way: ({}, SAVED[way](ROWS).encode()) for way in ("lines", "array", "pretty objects", "objects at the margin")},
    **{name: ({"compression": name.split()[0]}, pack(LINES)) for name, pack in PACKERS.items()},
    "flattened": ({"format_details": {"flattening": {"active": True}}}, LINES),
    "firehose": ({"format_details": {"subtype": "firehose"}}, firehose(LINES, LINES)),
    "cloudwatch": ({"format_details": {"subtype": "cloudwatch"}}, cloudwatch("a", "b")),
    "cloudtrail": ({"format_details": {"subtype": "cloudtrail"}}, json.dumps({"Records": ROWS}).encode()),
    "stacked": (
        {"format_details": {"pretransforms": ["firehose/gzip", "cloudwatch"]}},
        firehose(gzip.compress(cloudwatch("a"), mtime=0)),
    ),
    "csv": ({"type": "csv", "format_details": {"header": True}}, CSV.encode()),
    "csv escaped": (
        {"type": "csv", "columns": [column("s", "string", 1)], "format_details": {"escape": "\\"}},
        CSV.encode(),
    ),
    "csv utf-16": ({"type": "csv", "format_details": {"header": True, "encoding": "utf-16"}}, CSV.encode("utf-16")),
    "avro": ({"type": "avro", "format_details": {"schema": SCHEMA}}, bare(SCHEMA, DATUM)),
    "avro framed": ({"type": "avro", "schemas": {1: json.dumps(SCHEMA)}.get}, b"\0\0\0\0\1" + bare(SCHEMA, DATUM)),
    **{
        f"avro {codec}": ({"type": "avro"}, container(SCHEMA, [DATUM] * 20, codec=codec, sync_interval=99))
        for codec in ("null", "deflate", "snappy")
    },
}


def damaged(data, rng):
    for _ in range(rng.choice((1, 1, 2, 5))):
        at = rng.randrange(len(data) + 1)
        marks = bytes(rng.choices(b'{}[]",:\\\n\r \0\xff', k=rng.randrange(1, 4)))
        insert = rng.choice((b"", marks, rng.randbytes(1), b"\xff" * 12, data[rng.randrange(at + 1) : at]))
        data = data[:at] + insert + data[at + rng.choice((0, 1, len(insert), 9, len(data))) :]
    return data


@pytest.mark.parametrize("name", CASES)
def test_damaged_bytes_give_rows_or_rejects_and_the_next_message_is_read(ingest, name):
    settings, good = CASES[name]
    table, rng = ingest(**settings), random.Random(name)
    rows = table.messages(good).rows
    assert rows
    for _ in range(100):
        data = damaged(good, rng)
        outcome = table.messages(data, good)
        assert outcome.rows[-len(rows) :] == rows
        assert len(table.replay(outcome.rejects).rejects) == len(outcome.rejects)
        file = table.file(data, rng.choice((3, 50, 9999)))
        if all(reject.origin.row is not None for reject in outcome.rejects):
            assert file.rows == outcome.rows[: -len(rows)]


SMALL_CSV = {"type": "csv", "format_details": {"header": True}}
BY_INDEX = {"type": "csv", "columns": [column("id", "int64", 0), column("s", "string", 1)]}


@pytest.mark.parametrize(
    ("settings", "good"),
    [
        ({}, LINES),
        ({}, json.dumps(ROWS).encode()),
        ({}, gzip.compress(LINES, mtime=0)),
        (SMALL_CSV, b'\xef\xbb\xbfid,s\r\n1,"a,b"\r\n"2",c\r\nx,d\r\n'),
        (SMALL_CSV, b"id, s\n1, a\n2, b\nid, s\n3, c"),
        (BY_INDEX, b'1,"a"\n2,"b"\n,\n'),
        (BY_INDEX | {"format_details": {"skip_head": 1, "skip_comments": True}}, b"title\n1,a\n2,#\n"),
        *(CASES[name] for name in ("firehose", "cloudwatch", "cloudtrail", "stacked")),
        (CASES["avro framed"][0], bare(SCHEMA, DATUM)),
    ],
)
def test_small_messages_read_together_give_what_each_gives_alone(ingest, settings, good):
    def described(outcome):
        return [(r.origin.row, r.origin.context, r.raw, r.code, r.errors) for r in outcome.rejects]

    table, rng = ingest(**settings), random.Random(1)
    payloads = [good if rng.random() < 0.4 else damaged(good, rng) for _ in range(400)]
    headers = [("__value_schema_id", b"\0\0\0\0\1")]
    alone = [table.messages(payload, headers=headers) for payload in payloads]
    together = table.messages(*payloads, headers=headers)
    assert together.rows == [row for outcome in alone for row in outcome.rows]
    assert described(together) == [reject for outcome in alone for reject in described(outcome)]
    assert [r.origin.offset for r in together.rejects] == [n for n, each in enumerate(alone) for _ in each.rejects]
    assert any(table.reader.decoder.gather(payloads, [headers] * len(payloads))[1])


def test_a_bug_in_opening_small_envelopes_costs_only_its_message(ingest, monkeypatch):
    table, split = ingest(format_details={"subtype": "firehose"}), envelopes.split_values
    monkeypatch.setattr(envelopes, "split_values", lambda data: 1 / 0 if b"2" in data else split(data))
    payloads = [firehose(b'{"id":%d}' % number) for number in (1, 2, 3)]
    [batch] = table.pipeline.process(Messages("in", 0, range(3), payloads, [None] * 3, [0] * 3, [None] * 3))
    assert [row and json.loads(row)["id"] for row in batch.rows] == [1, None, 3]
    assert batch.faults[1].code == "UNHANDLED_ERROR"


def test_an_avro_row_whose_schema_a_header_names_is_not_taken_for_a_prefixed_one(ingest):
    schemas = {1: record(id="long"), 2: record(a="long", b="long", c="long", d="long", id="long", e="long")}
    table = ingest("avro", schemas=lambda number: json.dumps(schemas[number]))
    payload = b"\0\0\0\0\1\2"
    assert table.messages(payload).ids == [1]
    assert table.messages(payload, payload, headers=[("__value_schema_id", b"\0\0\0\0\2")]).ids == [-1, -1]


def test_small_envelopes_read_together_keep_their_own_fields(ingest):
    columns = [column("logGroup", "string"), column("message", "int8")]
    table = ingest(columns=columns, format_details={"subtype": "cloudwatch"})
    outcome = table.messages(*(gzip.compress(cloudwatch("1", "x", group=str(n))) for n in range(700)))
    assert outcome.rows == [{"logGroup": str(n), "message": 1} for n in range(700)]
    mended = ingest(columns=columns[:1], format_details={"subtype": "cloudwatch"})
    assert mended.replay(outcome.rejects).rows == [{"logGroup": str(n)} for n in range(700)]


CAPPED = """
import resource, sys, zstandard
from tests.decode.harness import *
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
plain, flat, csv, avro = map(Ingest, sys.argv[1:])
writer = zstandard.ZstdCompressor(1).compressobj()
bomb = b"".join(writer.compress(bytes(2**20)) for _ in range(1024)) + writer.flush()
head = container(record(id="long"), []).replace(b"\\x08null", b"\\x12zstandard")
items = record(id={"type": "array", "items": record("Item", flag="boolean")})
cases = [
    (plain, bomb),
    (plain, b"[" * 100_000 + b"]" * 100_000),
    (plain, b'{"a":' * 100_000 + b"1" + b"}" * 100_000),
    (plain, b"[" + b"{}," * 20_000_000 + b"{}]"),
    (flat, b'{"' + b"k" * 500_000 + b'":{' + b",".join(b'"%d":1' % n for n in range(50_000)) + b"}}"),
    (csv, b"id,s\\n" + b"ab," * 20_000_000),
    (csv, b"id," + b"s" * 200_000 + b"\\n1" * 400_000),
    (avro, head + b"\\2" + bare("bytes", bomb) + head[-16:]),
    (avro, head + b"\\2" + bare("long", 2**40)),
    (avro, container(items, []) + b"\\2" + bare("bytes", bare("long", 10**7) + bytes(10**7 + 1)) + head[-16:]),
]
for table, payload in cases:
    print(table.messages(payload).refusal.code)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
def test_input_past_the_limits_is_refused_within_a_gibibyte(ingest):
    rest = column("rest", "map", catch_all=True, elements=[{"type": "string"}] * 2)
    flat = ingest(columns=[rest], **CASES["flattened"][0])
    tables = [ingest(), flat, *(ingest(**CASES[name][0]) for name in ("csv", "avro null"))]
    command = [sys.executable, "-c", CAPPED, *(table.pipeline.table.transforms[0] for table in tables)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert result.stdout.split() == ["LIMIT_EXCEEDED"] * 10, result.stderr


@pytest.mark.parametrize(
    ("header", "headers"), [(b"id," + b"s" * 250_000, None), (b"id,s", [("h", b"v" * 250_000)])], ids=["csv", "kafka"]
)
def test_rejects_that_each_copy_a_large_header_come_a_few_at_a_time(ingest, header, headers):
    pipeline = ingest(**CASES["csv"][0]).pipeline
    data = header + b"\n" + b"".join(b'%d,a\nx,a\n1,"a"b\n' % number for number in range(100))
    sources = [pipeline.process(Messages("in", 0, [0], [data], [None], [0], [headers]))]
    sources += [] if headers else [pipeline.process_file(io.BytesIO(data), "file")]
    for batches in map(list, sources):
        rejects = [batch.rejects(Stamp("group", "run")) for batch in batches]
        assert max(len(jsontext.encode(some)) for some in rejects) < 5 * 2**20
        assert [json.loads(row)["id"] for batch in batches for row in batch.rows if row] == list(range(100))
        found = [(reject.origin.row, reject.stage) for some in rejects for reject in some]
        assert found == [(row, ("", "transform", "parse")[row % 3]) for row in range(300) if row % 3]


def test_a_batch_of_wide_rows_holds_a_bounded_number_of_values(ingest):
    pipeline = ingest("csv", [column(f"c{index}", "int8", index) for index in range(600)]).pipeline
    row, nothing = b"1," * 599 + b"1\n", [None] * 1000
    for payloads in ([row * 1000], [row] * 1000):
        batches = list(pipeline.process(Messages("in", 0, range(1000), payloads, nothing, [0] * 1000, nothing)))
        assert max(map(len, batches)) * 600 < 300_000
        assert sum(len(list(filter(None, batch.rows))) for batch in batches) == 1000


@pytest.mark.parametrize(
    ("name", "line"),
    [("lines", b'{"id":\n'), ("lines", b' {"id":[\n'), ("lines", b' {"id":[\n\n'), ("csv", b'a","b\n')],
)
def test_a_flood_of_rows_that_never_close_is_read_in_one_pass(ingest, name, line):
    """Were each to look ahead to the end, this would outlast the suite's timeout."""
    payload = b"id,s\n" * (name == "csv") + line * 60_000
    found = list(ingest(**CASES[name][0]).reader.decoder.split(payload, None))
    assert sum(raw.count(line.strip()) for records in found for raw in records.raws) == 60_000
