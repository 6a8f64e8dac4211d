"""The same 20 columns in every format, and under every feature of a transform."""

import base64
import bz2
import csv
import gzip
import io
import zipfile
import zlib

import cramjam
import fastavro
import lz4.frame
import orjson
import zstandard

from tests.benchmarks.case import BASELINE, Case, groups, json_lines
from tests.benchmarks.workload import COLUMNS, TOO_OLD, column, columns_with, transform, typed

PACKED = 500
_NAMES = [each["name"] for each in COLUMNS]
_GEO = ("country", "city", "asn")


def _zip(data):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr("rows.json", data)
    return archive.getvalue()


def _codec(name, compress, named=False, **options):
    """A codec without magic bytes has to be `named` in the transform."""
    return Case(
        name,
        f"JSON lines under {name}, {PACKED} a message",
        [transform(compression=name if named else "")],
        encode=lambda rows: compress(json_lines(rows)),
        per_message=PACKED,
        **options,
    )


def _csv(rows, **options):
    text = io.StringIO()
    flat = (row | row["geo"] | {"cached": str(row["cached"]).lower()} for row in rows)
    csv.writer(text, lineterminator="\n", **options).writerows([row[name] for name in _NAMES] for row in flat)
    return text.getvalue().encode()


_BY_INDEX = columns_with(**{name: {"source": {"from_input_index": index}} for index, name in enumerate(_NAMES)})
_BY_NAME = columns_with(**{name: {"source": {"from_input_field": name}} for name in _NAMES})

_AVRO_TYPES = {"status": "int", "bytes": "long", "received": "int", "wait_ms": "double", "cached": "boolean"}
_AVRO_TYPES |= {"upstream_ms": ["null", "int"], "referer": ["null", "string"], "logged": "long", "asn": "int"}


def _avro_record(name, fields, *more):
    described = [{"name": field, "type": _AVRO_TYPES.get(field, "string")} for field in fields]
    return {"type": "record", "name": name, "fields": [*described, *more]}


_AVRO_SCHEMA = _avro_record(
    "Request", [name for name in _NAMES if name not in _GEO], {"name": "geo", "type": _avro_record("Geo", _GEO)}
)
_AVRO_PARSED = fastavro.parse_schema(_AVRO_SCHEMA)


def _avro_rows(rows):
    return [typed(row) | {"geo": row["geo"], "logged": row["logged"]} for row in rows]


def _avro_message(rows):
    message = io.BytesIO()
    message.write(b"\0\0\0\0\1")  # Confluent's framing, for the first schema of a new registry.
    fastavro.schemaless_writer(message, _AVRO_PARSED, *rows)
    return message.getvalue()


def _avro_file(rows):
    file = io.BytesIO()
    fastavro.writer(file, _AVRO_PARSED, rows)
    return file.getvalue()


def _firehose(rows):
    records = [{"data": base64.b64encode(json_lines(part)).decode()} for part in groups(rows, 10)]
    return orjson.dumps({"requestId": "delivery-1", "timestamp": 1_700_000_000_000, "records": records})


def _pod(row):
    return {"name": row["node"], "namespace": "edge", "labels": {"site": row["host"], "tier": "cache"}}


_SQL = "SELECT lower(method) AS method, bytes * 8 AS bytes, * FROM {STREAM}"
_CALCULATED = [
    column("verb", "string", expression="lower(method)"),
    column("address", "string", expression="concat(host, path)"),
    column("traffic", "uint64", expression="bytes + received"),
    column("outcome", "string", expression="iif(status >= 500, 'error', 'ok')"),
    column("shard", "string", expression="left(trace, 2)"),
]
_SCRIPTED = column("address", "string", script="row['host'] + row['path']")
_REST = column("rest", "map", catch_all=True, elements=[{"type": "string"}, {"type": "string"}])
_FLATTENING = {"active": True, "map_flattening_strategy": {"left": ".", "right": ""}}
_SLICES = {"slice_flattening_strategy": {"left": "[", "right": "]"}}
_HOPS = [column(f"hops[{index}]", "string") for index in range(2)]
_FLAT_GEO = columns_with(**{name: {"source": {"from_input_field": f"geo.{name}"}} for name in _GEO})
# The envelope has a timestamp too, which moves the row's own aside.
_INSIDE_FIREHOSE = columns_with(timestamp={"source": {"from_input_field": "data.timestamp"}})

FORMATS = [
    BASELINE,
    Case("csv", "CSV by index, one row a message", [transform(_BY_INDEX, kind="csv")], 1, encode=_csv),
    Case(
        "csv-packed",
        f"CSV by index, {PACKED} rows a message",
        [transform(_BY_INDEX, kind="csv")],
        1,
        encode=_csv,
        per_message=PACKED,
    ),
    Case(
        "csv-quoted",
        "CSV with every cell quoted, one row a message",
        [transform(_BY_INDEX, kind="csv")],
        encode=lambda rows: _csv(rows, quoting=csv.QUOTE_ALL),
    ),
    Case(
        "csv-breaks",
        f"CSV with a line break in a cell of every 20th row, {PACKED} rows a message",
        [transform(_BY_INDEX, kind="csv")],
        reshape=lambda rows: [row if at % 20 else row | {"agent": f"{row['agent']}\n-"} for at, row in enumerate(rows)],
        encode=_csv,
        per_message=PACKED,
    ),
    Case(
        "csv-header",
        "CSV by name: a header and one row in every message",
        [transform(_BY_NAME, kind="csv", format_details={"header": True})],
        encode=lambda rows: ",".join(_NAMES).encode() + b"\n" + _csv(rows),
    ),
    Case("array-1", "a JSON array of one row a message", encode=orjson.dumps, needs_kafka=True),
    Case(
        "gzip-1",
        "one row a message, each under gzip",
        encode=lambda rows: gzip.compress(json_lines(rows), 6),
        needs_kafka=True,
        size=0.6,
    ),
    _codec("zstd", zstandard.compress, target=1),
    _codec("gzip", lambda data: gzip.compress(data, 6)),
    _codec("zlib", zlib.compress),
    _codec("deflate", lambda data: zlib.compress(data, wbits=-15), named=True),
    _codec("zip", _zip),
    _codec("lz4", lz4.frame.compress),
    _codec("snappy", lambda data: bytes(cramjam.snappy.compress(data))),
    _codec("bzip2", bz2.compress, target=None, size=0.4),
    Case(
        "avro",
        "Avro in Confluent's framing, with a registry; as a file, a container",
        [transform(kind="avro")],
        0.5,
        reshape=_avro_rows,
        encode=_avro_message,
        encode_file=_avro_file,
        faults=(TOO_OLD,),
        avro_schema=_AVRO_SCHEMA,
        size=0.6,
    ),
    Case("sql", "SQL that replaces two columns", [transform(sql_transform=_SQL)], 0.45, size=0.6),
    Case("script", "one column made by JavaScript", [transform([*COLUMNS, _SCRIPTED])], None, size=0.4),
    Case("calculated", "five calculated fields more, to cost at most 25%", [transform(COLUMNS + _CALCULATED)], 0.8),
    Case(
        "unique-key",
        "unique_key, with no key repeated",
        [transform(unique_key=["trace"])],
        reshape=lambda rows: [row | {"trace": f"{row['trace'][:16]}{n:08x}"} for n, row in enumerate(rows)],
        distinct=True,
        size=0.6,
    ),
    Case("catch-all", "a catch_all map", [transform([*COLUMNS, _REST])], size=0.6),
    Case(
        "catch-all-keys",
        "a catch_all map, and a new key in every row",
        [transform([*COLUMNS, _REST])],
        reshape=lambda rows: [row | {row["trace"]: row["method"]} for row in rows],
        size=0.6,
    ),
    Case("flattening", "geo by flattening", [transform(_FLAT_GEO, format_details={"flattening": _FLATTENING})]),
    Case(
        "flattening-array",
        "and two columns more from a flattened array",
        [transform([*_FLAT_GEO, *_HOPS], format_details={"flattening": _FLATTENING | _SLICES})],
        reshape=lambda rows: [row | {"hops": [row["client"], row["host"]]} for row in rows],
    ),
    Case(
        "flattening-rest",
        "and catch_all, which takes four nested fields",
        [transform([*_FLAT_GEO, _REST], format_details={"flattening": _FLATTENING})],
        reshape=lambda rows: [row | {"pod": _pod(row)} for row in rows],
        size=0.6,
    ),
    Case(
        "envelope",
        "Firehose envelopes of 100 rows",
        [transform(_INSIDE_FIREHOSE, format_details={"subtype": "firehose"})],
        encode=_firehose,
        encode_file=lambda rows: b"\n".join(map(_firehose, groups(rows, 100))),
        per_message=100,
        size=0.6,
    ),
    Case(
        "envelope-1",
        "Firehose envelopes of one row",
        [transform(_INSIDE_FIREHOSE, format_details={"subtype": "firehose"})],
        encode=_firehose,
        needs_kafka=True,
        size=0.3,
    ),
]
