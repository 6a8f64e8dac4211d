import json
from pathlib import Path

import pytest

from stream_ingest.decode import new_decoder, sample_payload
from stream_ingest.errors import SetupError
from stream_ingest.model import Limits
from stream_ingest.transform.loader import read_document
from tests.decode.harness import column, record
from tests.decode.test_envelopes import firehose

ROWS = [{"id": 1, "s": "a,b"}, {"id": 2, "s": None}]
CORPUS = Path(__file__).parents[3] / "shared/corpus/hydrolix/transforms"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"sample_data": '{"id":1}\n{"id":2}'},
        *({"compression": name} for name in ("zlib, gzip", "zstd", "lz4", "snappy", "bzip2", "xz", "zip", "deflate")),
        {"format_details": {"subtype": "cloudtrail"}},
        {"format_details": {"pretransforms": ["firehose/gzip", "cloudwatch"]}},
        {"format_details": {"subtype": "firehose"}, "sample_data": json.loads(firehose(b'{"id":1}\n{"id":2}'))},
        {"type": "csv", "format_details": {"header": True, "skip_head": 2, "delimiter": ";", "encoding": "utf-16"}},
        {"type": "csv", "columns": [column("id", "int8", 3)]},
        {"type": "csv", "columns": [column("id", "int8", 1)], "sample_data": ["a,1", "b,2"]},
        {"type": "avro"},
        {"type": "avro", "format_details": {"schema": record(id="int", s=["null", "string"])}},
    ],
    ids=lambda settings: json.dumps(settings)[:70],
)
def test_sample_data_becomes_a_message_of_the_transforms_own_format(ingest, settings):
    table = ingest(**{"sample_data": ROWS} | settings)
    outcome = table.both(sample_payload(table.pipeline.documents[0]))
    assert (outcome.ids, outcome.rejects) == ([1, 2], [])


def test_no_sample_gives_no_message(ingest):
    assert sample_payload(ingest().pipeline.documents[0]) is None


def test_a_sample_that_does_not_fit_its_schema_is_a_fault_of_the_transform(ingest):
    table = ingest("avro", format_details={"schema": record(id="int")}, sample_data={"id": "x"})
    with pytest.raises(SetupError, match="sample_data cannot be written as avro"):
        sample_payload(table.pipeline.documents[0])


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the published transforms are not here")
def test_every_published_sample_is_decoded():
    for path in CORPUS.glob("*.json"):
        document, _ = read_document(path)
        decoder = new_decoder(document, Limits())
        if path.stem == "aws-cloudfront-standard-logs":  # Its sample holds only a column that SQL supplies.
            with pytest.raises(SetupError, match="names no column"):
                sample_payload(document)
        elif payload := sample_payload(document):
            found = list(decoder.split(payload, None))
            assert found, path.name
            # The mPulse sample escapes its quotes with backslashes, which its own format_details do not allow.
            assert any(records.faults for records in found) == (path.stem == "mpulse"), path.name
