"""Which rejects a replay settles, and with which rows, for every format."""

import base64
import gzip
import io
import json

import fastavro
import msgspec
import pytest
import zstandard

from stream_ingest import jsontext
from stream_ingest.config import load_config
from stream_ingest.jobs.replay.plan import Changes, Plan
from stream_ingest.jobs.replay.report import Report
from stream_ingest.jobs.replay.retrial import Retrial
from stream_ingest.model import Messages
from stream_ingest.pipeline import DuplicateWindow, Stamp
from stream_ingest.rejects.filter import Filter
from stream_ingest.rejects.search import Search
from tests.rejects.support import file, write_hydrolix_file
from tests.services.deployment import to_toml
from tests.services.registry import SchemaRegistry

TIME = "2025-06-15T15:06:40Z"
STAMP = Stamp("ingest", "run")
GOOD, BAD = ({"time": TIME, "n": n, "bytes": size} for n, size in ((0, "5"), (1, "unknown")))
LINES = b"\n".join(map(jsontext.encode, (GOOD, BAD)))
RECOVERED = {"time": TIME, "n": 1, "bytes": None}
FIELDS = [{"name": name, "type": "long" if name == "n" else "string"} for name in GOOD]
SCHEMA = {"type": "record", "name": "Request", "fields": FIELDS}


def transform(fixed=False, kind="json", name="cdn", size="bytes", **settings):
    source = {"source": {"from_input_field": size}}
    columns = [
        {"name": "time", "datatype": {"type": "datetime", "primary": True, "format": "auto"}},
        {"name": "n", "datatype": {"type": "int64"}},
        {"name": "bytes", "datatype": {"type": "uint64", "null_values": ["unknown"] if fixed else [], **source}},
    ]
    return {"name": name, "type": kind, "settings": {"output_columns": columns, **settings}}


class Bench:
    def __init__(self, folder):
        self.folder, self.settings = folder, {}

    def use(self, *transforms, wanted=None, changes=None):
        for number, each in enumerate(transforms):
            (self.folder / f"{number}.json").write_text(json.dumps(each))
        table = {"project": "web", "name": "requests", "topics": ["in"], "output_topic": "out"}
        table["transforms"] = [f"{number}.json" for number in range(len(transforms))]
        settings = {"group": "ingest", "kafka": {"bootstrap.servers": "127.0.0.1:1"}, "rejects": {"url": "store"}}
        (self.folder / "config.toml").write_text(to_toml(settings | self.settings | {"tables": [table]}))
        self.config = load_config(self.folder / "config.toml")
        self.plan = Plan(self.config, self.config.tables[0], wanted or Filter(), changes or Changes())
        return self

    def reject(self, *values, headers=None):
        count, window, rejects = len(values), DuplicateWindow(100), []
        messages = Messages("in", 0, range(count), list(values), [None] * count, [0] * count, [headers] * count)
        for batch in self.plan.pipeline.process(messages):
            if self.plan.pipeline.documents[0].unique_key:
                window.screen(batch)
            rejects += batch.rejects(STAMP)
        file(self.config, rejects, max_bytes=10**6)
        return rejects

    def replay(self):
        """The rows. The rest is left in `settled`, `new` and `report`."""
        self.report, self.settled, self.new, rows = Report("web.requests"), [], [], []
        for batch, settled in Retrial(self.plan).attempt(list(self.plan.rejects(Search(self.config))), self.report):
            rows += map(json.loads, jsontext.of_rows(batch.rows))
            self.settled += settled
            self.new += batch.rejects(STAMP)
        return rows


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def avro(write, value):
    write(out := io.BytesIO(), SCHEMA, value)
    return out.getvalue()


def cloudwatch(kind="DATA_MESSAGE"):
    return jsontext.encode({"messageType": kind, "logEvents": [GOOD, BAD]})


def firehose(data):
    return jsontext.encode({"requestId": "r", "records": [{"data": base64.b64encode(data).decode()}]})


CSV = f"bytes;N;time\r\n5;0;{TIME}\r\nunknown;1;{TIME}\r\n"
CSV_DETAILS = {"header": True, "delimiter": ";"}
FLATTENING = {"active": True, "map_flattening_strategy": {"left": ".", "right": ""}}
FORMATS = {
    "array": (jsontext.encode([GOOD, BAD]), {}),
    "gzip": (gzip.compress(LINES), {"compression": "gzip"}),
    "zstd": (zstandard.compress(LINES), {}),
    "csv": (CSV.encode("utf-8-sig"), {"kind": "csv", "format_details": CSV_DETAILS}),
    "utf-16": (CSV.encode("utf-16"), {"kind": "csv", "format_details": CSV_DETAILS | {"encoding": "utf-16"}}),
    "container": (avro(fastavro.writer, [GOOD, BAD]), {"kind": "avro"}),
    "bare": (avro(fastavro.schemaless_writer, BAD), {"kind": "avro", "format_details": {"schema": SCHEMA}}),
    "confluent": (b"\0\0\0\0\1" + avro(fastavro.schemaless_writer, BAD), {"kind": "avro"}),
    "firehose": (firehose(LINES), {"format_details": {"subtype": "firehose"}}),
    "cloudwatch": (
        firehose(gzip.compress(cloudwatch())),
        {"format_details": {"pretransforms": ["firehose/gzip", "cloudwatch"]}},
    ),
    "cloudtrail": (jsontext.encode({"Records": [GOOD, BAD]}), {"format_details": {"subtype": "cloudtrail"}}),
    "flattened": (
        jsontext.encode({"time": TIME, "n": 1, "body": {"size": "unknown"}}),
        {"size": "body.size", "format_details": {"flattening": FLATTENING}},
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_rejected_row_of_every_format_fails_until_it_is_fixed(bench, name):
    message, settings = FORMATS[name]
    with SchemaRegistry() as registry:
        registry.register("requests", SCHEMA)
        bench.settings = {"schema_registry": {"url": registry.url}}
        [reject] = bench.use(transform(**settings)).reject(message)
        assert (bench.replay(), bench.settled, bench.new) == ([], [], [])
        assert bench.report.failing == {("TRANSFORM_EVALUATION_ERROR", "bytes"): 1}
        assert bench.report.rows.processed == 0
        assert bench.use(transform(True, **settings)).replay() == [RECOVERED]
    assert (bench.settled, bench.new) == ([reject], [])


def test_a_message_of_many_batches_is_marked_once(bench):
    rejects = bench.use(transform(compression="none")).reject(*[gzip.compress(b"\n".join([LINES] * 5000))] * 2)
    assert len(bench.use(transform()).replay()) == 10_000
    assert (bench.settled, len({reject.id for reject in bench.new})) == (rejects, 10_000)


def test_a_message_stays_whole_if_none_of_its_pieces_can_be_read(bench):
    bench.use(transform(compression="none")).reject(gzip.compress(CSV.encode()))
    assert (bench.use(transform()).replay(), bench.settled, bench.new) == ([], [], [])


def test_a_message_that_now_holds_no_rows_is_marked(bench):
    rejects = bench.use(transform()).reject(cloudwatch("CONTROL_MESSAGE"))
    assert bench.use(transform(format_details={"subtype": "cloudwatch"})).replay() == []
    assert bench.settled == rejects != []


def test_a_reject_without_its_bytes_is_not_marked(bench):
    bench.use(transform(compression="gzip"))
    [batch] = bench.plan.pipeline.process_file(io.BytesIO(b"not gzip"), "large.gz")
    file(bench.config, [msgspec.structs.replace(reject, raw="") for reject in batch.rejects(STAMP)])
    assert (bench.replay(), bench.settled) == ([], [])
    assert "not kept" in bench.report.failures()[0][1].reason


def test_duplicates_are_replayed_only_when_asked_for(bench):
    keyed = transform(unique_key=["n"])
    bench.use(keyed).reject(*[jsontext.encode(GOOD)] * 3)
    assert bench.replay() == []
    assert len(bench.use(keyed, wanted=Filter(codes=("DUPLICATE_ROW",))).replay()) == 2


def test_of_two_fixed_rows_with_one_key_the_second_becomes_a_duplicate(bench):
    rejects = bench.use(transform(unique_key=["n"])).reject(*[jsontext.encode(BAD)] * 2)
    assert bench.use(transform(True, unique_key=["n"])).replay() == [RECOVERED]
    assert bench.settled == rejects
    assert [(new.code, new.reason) for new in bench.new] == [("DUPLICATE_ROW", "duplicate of offset 0, row 0")]


def test_a_transform_file_stands_in_only_for_its_namesake(bench):
    details = {"kind": "csv", "name": "sheet", "format_details": CSV_DETAILS}
    both = transform(is_default=True), transform(**details)
    bench.use(*both).reject(LINES)
    [sheet] = bench.reject(CSV.encode(), headers=[("x-hdx-transform", b"sheet")])
    (bench.folder / "fixed.json").write_text(json.dumps(transform(True, **details)))
    assert bench.use(*both, changes=Changes(bench.folder / "fixed.json")).replay() == [RECOVERED]
    assert (bench.settled, list(bench.report.failing)) == ([sheet], [("TRANSFORM_EVALUATION_ERROR", "bytes")])


def test_a_message_for_an_unknown_transform_replays_once_that_exists(bench):
    bench.use(transform()).reject(jsontext.encode(BAD), headers=[("x-hdx-transform", b"new")])
    assert (bench.replay(), list(bench.report.failing)) == ([], [("UNKNOWN_TRANSFORM", "")])
    assert bench.use(transform(is_default=True), transform(True, name="new")).replay() == [RECOVERED]


def test_a_hydrolix_file_picks_its_transform_by_id(bench):
    bench.use(transform(is_default=True), transform(True, name="other") | {"uuid": "1234"})
    store = Search(bench.config).store
    key = write_hydrolix_file(store, [BAD])
    store.put(key, jsontext.encode(json.loads(store.get(key)) | {"transform_id": "1234"}))
    assert bench.replay() == [RECOVERED]


def test_a_row_that_sql_now_filters_out_is_marked(bench):
    rejects = bench.use(transform()).reject(LINES)
    assert bench.use(transform(True, sql_transform="SELECT * FROM {STREAM} WHERE n = 0")).replay() == []
    assert (bench.settled, bench.new, bench.report.rows.skipped) == (rejects, [], 1)
