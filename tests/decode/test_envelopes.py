import base64
import gzip
import json

import pytest

from stream_ingest.errors import SetupError
from tests.decode.harness import column

FIREHOSE = {"subtype": "firehose"}


def firehose(*records):
    encoded = [{"data": data if isinstance(data, str) else base64.b64encode(data).decode()} for data in records]
    return json.dumps({"requestId": "r1", "timestamp": 9, "records": encoded}).encode()


def cloudwatch(*messages, kind="DATA_MESSAGE", group="/app"):
    events = [{"id": str(n), "timestamp": 5, "message": message} for n, message in enumerate(messages)]
    return json.dumps({"messageType": kind, "logGroup": group, "logEvents": events}).encode()


def test_firehose_records_hold_lines_pretty_objects_or_objects_side_by_side(ingest):
    request = firehose(b'{"id":1}\n{"id":2}\n', b'{\n "id": 3\n}', b'{"id":4,"s":"}{"}{"id":5}', b"")
    assert ingest(format_details=FIREHOSE).both(request + request).ids == [1, 2, 3, 4, 5] * 2


def test_a_row_gains_its_envelopes_fields_and_keeps_its_own(ingest):
    columns = [column(name, "string") for name in ("requestId", "timestamp", "data.timestamp")]
    outcome = ingest(columns=columns, format_details=FIREHOSE).both(firehose(b'{"timestamp":1}'))
    assert outcome.rows == [{"requestId": "r1", "timestamp": "9", "data.timestamp": "1"}]


def test_cloudwatch_through_firehose_gives_a_row_per_event(ingest):
    columns = [column(name, "string") for name in ("logGroup", "message")]
    batches = cloudwatch("a", "b"), cloudwatch("ping", kind="CONTROL_MESSAGE"), cloudwatch("c", group="/db")
    table = ingest(columns=columns, format_details={"pretransforms": ["firehose/gzip", "cloudwatch"]})
    outcome = table.both(firehose(*map(gzip.compress, batches)))
    assert [tuple(row.values()) for row in outcome.rows] == [("/app", "a"), ("/app", "b"), ("/db", "c")]
    assert not outcome.rejects


def test_cloudtrail_gives_a_row_per_record(ingest):
    trail = b'{"Records":[{"id":1},7,{"id":3}]}'
    outcome = ingest(format_details={"subtype": "cloudtrail"}).both(gzip.compress(trail))
    assert (outcome.ids, outcome.raws) == ([1, 3], [b"7"])
    table = ingest(format_details={"pretransforms": ["cloudwatch", "cloudtrail"]})
    assert table.both(cloudwatch('{"eventVersion":"1.1","id":1}', '{"Records":[{"id":2}]}')).ids == [1, 2]


def test_a_reject_from_inside_an_envelope_is_that_row_and_replays_with_the_envelopes_fields(ingest):
    outcome = ingest(format_details=FIREHOSE).messages(firehose(b'{"id":1}\n{"id": "x"}\n{"id":3}'))
    assert (outcome.ids, outcome.raws) == ([1, 3], [b'{"id": "x"}'])
    fixed = ingest(columns=[column("id", "string"), column("requestId", "string")], format_details=FIREHOSE)
    assert fixed.replay(outcome.rejects) == ([{"id": "x", "requestId": "r1"}], [])


def test_a_record_that_will_not_open_costs_only_itself_and_replays_once_it_does(ingest):
    request = firehose(gzip.compress(b'{"id":1}'), "not base64!", b'{"id":2}\n{"id":3}')
    outcome = ingest(format_details={"subtype": "firehose/gzip"}).both(request)
    assert (outcome.ids, [reject.stage for reject in outcome.rejects]) == ([1], ["parse", "decompress"])
    replayed = ingest(format_details=FIREHOSE).replay(outcome.rejects)
    assert (replayed.ids, replayed.raws) == ([2, 3], [b'{"data": "not base64!"}'])


def test_a_row_without_its_envelope_is_refused_and_replays_under_a_plain_transform(ingest):
    table = ingest(format_details=FIREHOSE)
    outcome = table.both(b'{"id":1}')
    assert outcome.refusal.reason == "not a firehose envelope: Object missing required field `records`"
    assert ingest().replay(outcome.rejects + table.messages(b'{"id":2}\n{"id":3}').rejects).ids == [1, 2, 3]


def test_an_envelope_refused_as_a_plain_row_replays_as_its_rows(ingest):
    rejects = ingest(columns=[column("id", "int8", required=True)]).messages(firehose(b'{"id":1}\n{"id":2}')).rejects
    assert ingest(format_details=FIREHOSE).replay(rejects).ids == [1, 2]


@pytest.mark.parametrize("limits", [{"max_rows": 5}, {"max_decompressed_bytes": 5000}])
def test_limits_count_all_records_together(ingest, limits):
    record = gzip.compress(b'{"id":1}\n{"id":2}'.ljust(2000))
    table = ingest(format_details={"subtype": "firehose/gzip"}, limits=limits)
    assert len(table.both(firehose(record, record)).rows) == 4
    assert table.both(firehose(record, record, record)).refusal.code == "LIMIT_EXCEEDED"


@pytest.mark.parametrize(
    ("type", "details", "problem"),
    [
        ("json", {"subtype": "mPulse"}, "not supported"),
        ("json", {"pretransforms": ["cloudtrail", "firehose"]}, "must be the last"),
        ("avro", FIREHOSE, "needs a transform of type json"),
    ],
)
def test_envelopes_that_cannot_work_fail_at_load(ingest, type, details, problem):
    with pytest.raises(SetupError, match=problem):
        ingest(type, format_details=details)
