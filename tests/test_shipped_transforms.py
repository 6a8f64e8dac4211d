import gzip
from decimal import Decimal
from pathlib import Path

import pytest

from stream_ingest.decode import sample_payload
from tests.decode.harness import Ingest

FOLDER = Path(__file__).parents[1] / "transforms"
# Some values of each row of each transform's sample.
EXPECTED = {
    "cdn": [
        {"timestamp": "2027-01-02T09:15:42.120Z", "client_ip": "::ffff:203.0.113.24", "pop": "AMS", "asn": 64500},
        {"timestamp": "2027-01-02T09:15:43.007Z", "status": 404, "bytes": None, "cache_status": "NONE"},
    ],
    "nginx": [
        {"timestamp": "2027-01-02T09:15:42Z", "user": None, "method": "GET", "path": "/docs/index.html", "bytes": 5316},
        {"timestamp": "2027-01-02T09:15:44Z", "user": "deploy", "status": 201, "user_agent": "curl/8.11.0"},
        {"request": None, "method": None, "status": 400},
    ],
    "cloudfront": [
        {"timestamp": "2027-01-02T09:15:42Z", "host": "static.example.com", "ttfb_s": Decimal("0.003"), "query": "v=3"},
        {"status": 206, "client_port": 40112, "content_type": "video/mp4", "range_end": 1048575},
    ],
    "app-logs": [
        {"timestamp": "2027-01-02T09:15:42.120456Z", "attributes": {"order_id": "88123", "region": "eu-west"}},
        {"timestamp": "2027-01-02T09:15:43.000000Z", "level": "error", "error": {"type": "Declined", "code": 51}},
    ],
    "orders": [
        {"placed_at": "2027-01-02T09:15:42.120456Z", "total": Decimal("149.90"), "skus": ["LAMP-12", "BULB-3"]},
        {"customer_id": 977, "total": Decimal("0.30"), "discount": 0, "shipped_at": None},
    ],
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_shipped_transform_reads_its_own_sample(path, pack):
    table = Ingest(path)
    outcome = table.both(pack(sample_payload(table.pipeline.documents[0])))
    assert not outcome.rejects
    for row, expected in zip(outcome.rows, EXPECTED[path.stem], strict=True):
        assert {name: row[name] for name in expected} == expected
