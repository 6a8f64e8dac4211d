import gzip
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
import zstandard

from stream_ingest.errors import SetupError
from tests.decode.harness import bare, column, container, record

ROW = record(id="long", s=["null", "string"])
ROWS = [{"id": n, "s": f"row {n}"} for n in range(5000)]
MICROS = {"type": "long", "logicalType": "timestamp-micros"}
TIMES = [column("id", "int64"), column("at", "datetime", format="auto", resolution="us")]


@pytest.fixture
def avro(ingest):
    return lambda schema, columns=None, **more: ingest("avro", columns, format_details={"schema": schema}, **more)


def test_bare_rows_are_read_and_a_bad_one_costs_only_itself(avro):
    one, two = bare(ROW, ROWS[1]), bare(ROW, ROWS[2])
    outcome = avro(ROW).messages(one, one[:-1], None, one + b"\0", gzip.compress(two), b'{"id":1}', b"\2\2\2\xff", two)
    assert outcome.rows == [ROWS[1], ROWS[2], ROWS[2]]
    reasons = [reject.reason for reject in outcome.rejects]
    assert (reasons[0], reasons[1], reasons[3]) == (
        "unexpected EOF",
        "bytes are left after the Avro row",
        "invalid UTF-8",
    )
    assert "looks like JSON" in outcome.rejects[2].errors[0].hint


def test_a_bare_row_that_begins_like_zlib_is_a_row(avro):
    schema = record(id="long", other="long")
    assert (payload := bare(schema, {"id": 60, "other": -1})) == b"x\x01"
    assert avro(schema).both(payload).ids == [60]


def test_logical_types_are_exact_and_unwrapped(avro):
    schema = record(
        price=["null", {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 9}],
        at=["null", MICROS],
        nanos={"type": "long", "logicalType": "timestamp-nanos"},
        day={"type": "int", "logicalType": "date"},
        key={"type": "string", "logicalType": "uuid"},
    )
    columns = [column("price", "decimal", scale=9), TIMES[1], column("nanos", "epoch", format="ns", resolution="ns")]
    table = avro(schema, [*columns, column("day", "string"), column("key", "uuid")])
    price, key = Decimal("-12345678901234567890123456789.123456789"), uuid.UUID(int=7)
    at = datetime(2250, 6, 15, 1, 2, 3, 999999, UTC)
    row = {"price": price, "at": at, "nanos": 1750000000123456789, "day": date(2025, 6, 15), "key": key}
    times = {"at": "2250-06-15T01:02:03.999999Z", "nanos": "2025-06-15T15:06:40.123456789Z", "day": "2025-06-15"}
    assert table.both(bare(schema, row)).rows == [{"price": price, "key": str(key), **times}]


def test_a_decimal_longer_than_its_declared_precision_is_not_rounded(avro):
    schema = record(id={"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 1})
    payload = bare(record(id="bytes"), {"id": (12345).to_bytes(2)})
    assert avro(schema, [column("id", "string")]).both(payload).ids == ["1234.5"]


def test_an_impossible_timestamp_costs_only_its_row_even_in_a_block(avro, ingest):
    schema, rows = record(id="long", at=MICROS), [{"id": 1, "at": 0}, {"id": 2, "at": 2**62}, {"id": 3, "at": 0}]
    singly = avro(schema, TIMES).messages(*(bare(schema, row) for row in rows))
    for outcome in (singly, ingest("avro", TIMES).both(container(schema, rows))):
        assert (outcome.ids, outcome.raws) == ([1, 3], [bare(schema, rows[1])])


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz"])
def test_containers_are_read_under_each_codec(ingest, codec):
    assert ingest("avro").both(container(ROW, ROWS[:900], codec=codec, sync_interval=3000)) == (ROWS[:900], [])


def test_zstandard_blocks_are_read(ingest):
    block = zstandard.compress(bare(ROW, ROWS[1]))
    head = container(ROW, []).replace(b"\x08null", b"\x12zstandard")
    assert ingest("avro").both(head + b"\2" + bare("bytes", block) + head[-16:]).rows == [ROWS[1]]


def test_one_large_block_of_rows_with_arrays_is_read_whole(ingest):
    schema = record(id="long", tags={"type": "array", "items": "string"})
    data = container(schema, [{"id": n, "tags": ["x" * 99] * 9} for n in range(5000)], sync_interval=2**30)
    assert ingest("avro").both(data).ids == list(range(5000))


def test_a_cut_off_container_is_never_a_partial_success(ingest):
    cut = container(ROW, ROWS)[:-3]
    assert ingest("avro").messages(cut).refusal.reason == "unexpected EOF"
    assert [reject.reason for reject in ingest("avro").file(cut).rejects] == ["unexpected EOF"]


@pytest.mark.parametrize(("claimed", "ids"), [(1, [0]), (3, [0, 1]), (2**60, []), (-1, [])])
def test_a_block_with_a_wrong_count_says_so(ingest, claimed, ids):
    head, block = container(ROW, []), bare(ROW, ROWS[0]) + bare(ROW, ROWS[1])
    outcome = ingest("avro").both(head + bare("long", claimed) + bare("bytes", block) + head[-16:])
    assert (outcome.ids, len(outcome.rejects)) == (ids, 1)


def test_a_reject_from_a_container_replays_with_the_writers_schema(ingest):
    outcome = ingest("avro", [column("id", "int8")]).messages(container(ROW, ROWS[127:129]))
    assert (outcome.ids, outcome.raws) == ([127], [bare(ROW, ROWS[128])])
    assert ingest("avro").replay(outcome.rejects) == ([ROWS[128]], [])


@pytest.mark.parametrize("limits", [{"max_rows": 4999}, {"max_decompressed_bytes": 40_000}])
def test_limits_count_all_blocks_together(ingest, limits):
    data = container(ROW, ROWS, codec="xz")
    assert ingest("avro", limits=limits).messages(data).refusal.code == "LIMIT_EXCEEDED"


@pytest.mark.parametrize("depth", [40, 41, 100_000])
def test_a_record_that_holds_itself_is_bounded_in_depth(avro, depth):
    table = avro(record(id="long", next=["null", "Row"]), limits={"max_depth": 40})
    outcome = table.messages(b"\2\2" * (depth - 1) + b"\2\0")
    assert (outcome.ids, [r.code for r in outcome.rejects]) == (([1], []) if depth == 40 else ([], ["LIMIT_EXCEEDED"]))


def doubling(levels):
    return record("R0") if not levels else record(f"R{levels}", a=doubling(levels - 1), b=f"R{levels - 1}")


@pytest.mark.parametrize(
    "field",
    [
        {"type": "array", "items": "null"},
        {"type": "array", "items": record("Empty")},
        {"type": "array", "items": {"type": "fixed", "name": "Nothing", "size": 0}},
        doubling(40),
        "Unknown",
    ],
    ids=range(5),
)
def test_a_schema_that_could_make_values_from_no_bytes_is_refused(avro, field):
    with pytest.raises(SetupError, match="not a usable Avro schema"):
        avro(record(id=field))


def test_flattening_applies_to_avro(ingest):
    schema = record(a=record("A", id="long"))
    details = {"schema": schema, "flattening": {"active": True}}
    table = ingest("avro", [column("a.id", "int8")], format_details=details)
    assert table.both(bare(schema, {"a": {"id": 1}})).rows == [{"a.id": 1}]


def test_framing_that_the_transform_does_not_expect_is_named(avro, ingest):
    framed = b"\0\0\0\0\1" + bare(ROW, ROWS[1])
    assert "Confluent's framing" in avro(ROW).both(framed).hint
    assert "[schema_registry]" in ingest("avro").both(framed).hint
    assert "format_details.schema" in ingest("avro").both(framed[5:]).hint
