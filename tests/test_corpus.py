"""Transforms that Hydrolix has published, run unchanged through `try`. They are read in place, beside the project."""

import base64
import gzip
import json
import re
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from stream_ingest.cli import app
from tests.corpus_dictionaries import make_dictionaries

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus" / "hydrolix"
pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="the published transforms are not beside the project")

# For each valid sample: its number of rows, and values of the first that take more than copying.
SAMPLES = {
    # Milliseconds in a column that says nanoseconds, hence 1970.
    "akamai-datastream2-edgeworker": (1, {"timestamp": "1970-01-01T00:28:15.396Z", "resource_sc": 3.2}),
    "akamai-datastream2-edns": (1, {"ttl": 3, "answer": "NXDOMAIN", "city": "Dunedin", "country": "New Zealand"}),
    "akamai-datastream2": (1, {"reqTimeSec": "2024-09-03T08:46:05.000Z", "denied": False, "Edge_IP": None}),
    "akamai-siem": (1, {"ruleActions": ["alert", "alert", "deny"], "attackTypes": ["WAF"], "attack_bot": False}),
    "akamai-uls-eaa-access": (1, {"datetime": "2024-09-16T09:28:31Z", "errorCode": "0", "unknown": {}}),
    "akamai-uls-eaa-admin": (1, {"datetime": "2024-09-16T09:42:09Z"}),
    "akamai-uls-eaa-devinv": (1, {"riskPostureTiersId": [430, 429], "riskPostureTiersPassed": ["false", "true"]}),
    "akamai-uls-mfa-auth": (1, {"datetime": "2024-09-23T09:36:20.047Z", "isSuccess": True}),
    "akamai-uls-siae-dns": (1, {"queryResolvedAsn": [14618], "eventCseUrl": [], "eventSiteId": -1}),
    "apache-access-logs": (5, {"timestamp": "2037-12-27T06:30:00Z", "request_size": 4963, "response_time": 45}),
    "byteplus": (5, {"response_time_to_last_byte_ms": 45, "client_city": "Dunedin", "user_agent_category": "browser"}),
    "cloudfront-to-kinesis": (1, {"timestamp": "2024-08-02T04:13:00.802Z", "response_time_to_last_byte": 14}),
    "cribl": (1, {"_time": "2020-04-23T13:37:40.124Z"}),
    "datazoom": (1, {"event.timestamp": "1970-01-20T23:15:53.165Z"}),  # Seconds where it says milliseconds.
    "fastly-cdn-insights": (1, {"cache_was_cached": True, "origin_ip": None, "unknown": {"is_edge": "true"}}),
    "fastly": (1, {"time_start": "2006-01-02T15:04:05Z"}),
    "firehose-medialive-encoding": (1, {"timestamp": "2025-02-10T01:04:02.671Z", "level": "warning"}),
    "firehose-mediapackage-egress": (1, {"timestamp": "2025-06-05T00:09:31.372Z", "sentBytes": 654}),
    "firehose-mediapackage-metrics": (1, {"timestamp": "2025-02-21T02:44:00.000Z", "unit": "Count/Second"}),
    "nginx-web-access-logs": (1, {"timestamp": "2019-01-02T00:26:18Z", "primary": "2026-01-01T00:00:00Z"}),
    "prom-prom2hdx": (1, {"__hdx_timestamp__": "2022-12-07T11:29:19.121Z"}),
    "varnish": (7, {"cache_was_cached": True, "client_city": "Berlin", "origin_time_to_last_byte_ms": None}),
}


def firehose(record):
    return {
        "requestId": "r",
        "timestamp": 1,
        "records": [{"data": base64.b64encode(json.dumps(record).encode()).decode()}],
    }


# Input of our own, where a transform has no valid sample or one that leaves its SQL idle.
OWN_INPUT = {
    "akamai-datastream2": (
        {
            "reqTimeSec": "1735787045.5",
            "UA": "a%20b",
            "breadcrumbs": "//BC/%5Ba=192.0.2.1,c=g,l=12%5D,%5Ba=192.0.2.2,c=o,l=x%5D",
            "ewUsageInfo": "//77/3/1/-/0/1/9/0",
        },
        {"UA": "a b", "Edge_IP": "192.0.2.1", "Edge_TurnAroundTime": 12, "ew_eventHandler": "['onClientRequest']"},
    ),
    "aws-cloudfront-standard-logs": (
        gzip.compress(b"#Version: 1.0\n#Fields: date time\n2025-01-02\t03:04:05\tAKL50\t512\n"),
        {"timestamp": "2025-01-02T03:04:05Z", "bytes_server_to_client": 512},
    ),
    "cloudflare-basic": ({"EdgeStartTimestamp": "2025-01-02T03:04:05Z"}, {"timestamp": "2025-01-02T03:04:05.000Z"}),
    "cloudflare": (
        {"EdgeStartTimestamp": "2025-01-02T03:04:05Z", "EdgeEndTimestamp": "2025-01-02T03:04:07Z"},
        {"EdgeResponseTimeMS": 2000},
    ),
    "fastly-v2": (
        {"timestamp": "2025-01-02T03:04:05.678Z", "request_url": "/a.ts?b=1", "request_host": "live.example"},
        {"reqPath": "/a.ts", "file_extension": ".ts", "content_category": "live"},
    ),
    "firehose-waf-global": (
        firehose({"httpRequest": {"args": "q=a%20b", "headers": [{"name": "Host", "value": "example.com"}]}}),
        {"request_query_string": "q=a b", "http_headers": {"Host": "example.com"}},
    ),
    # Its layout has the seconds' token where the minutes' belongs, so the minutes are lost, as they are in Go.
    "tencent-edgeone": (
        gzip.compress(b'{"RequestTime": "2025-01-02T03:04:05Z"}'),
        {"RequestTime": "2025-01-02T03:00:05Z"},
    ),
}


def settings_of(name):
    return json.loads((CORPUS / "transforms" / f"{name}.json").read_text())["settings"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    dictionaries = make_dictionaries(CORPUS / "dictionaries", tmp_path_factory.mktemp("dictionaries"))

    def run(name, data=None):
        project = "reference" if name == "fastly-cdn-insights" else "akamai"
        arguments = ["try", CORPUS / "transforms" / f"{name}.json", *([] if data is None else ["-"])]
        arguments += ["--project", project, "--functions", CORPUS / "functions", "--dictionaries", dictionaries]
        arguments += ["--now", "2026-01-01T00:00:00Z", "--max-age-days", "0"]
        return CliRunner().invoke(app, list(map(str, arguments)), input=data)

    return run


def rows_of(result):
    assert result.exit_code == 0, (result.stderr, result.exception)
    return [json.loads(line) for line in result.stdout.splitlines()]


def copied_values(settings, record):
    """What plain text and number columns must hold, worked out without any of the product's code."""
    aliases = re.findall(r"(?i)\bas\s+(\w+)", settings.get("sql_transform") or "")
    for column in settings["output_columns"]:
        datatype, name = column["datatype"], column["name"]
        source = datatype.get("source") or {}
        value = record
        pointers = source.get("from_json_pointers")
        for step in pointers[0].split("/")[1:] if pointers else [source.get("from_input_field") or name]:
            value = value.get(step) if isinstance(value, dict) else None
        empty = ["", *(settings.get("null_values") or []), *(datatype.get("null_values") or [])]
        if name in aliases or datatype.get("suppress") or type(value) not in (str, int, float) or str(value) in empty:
            continue
        if convert := {"string": str, "double": float, "int": int, "uint": int}.get(datatype["type"].rstrip("123468")):
            yield name, convert(value)


def test_every_published_transform_is_covered():
    assert {path.stem for path in (CORPUS / "transforms").glob("*.json")} == {*SAMPLES, *OWN_INPUT, "mpulse"}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_valid_sample_comes_out_as_its_rows(run, name):
    count, expected = SAMPLES[name]
    rows, settings = rows_of(run(name)), settings_of(name)
    assert len(rows) == count
    assert {column: rows[0][column] for column in expected} == expected
    assert list(rows[0]) == [c["name"] for c in settings["output_columns"] if not c["datatype"].get("suppress")]
    sample = settings["sample_data"]
    if not isinstance(sample, str) and "records" not in sample:
        for row, record in zip(rows, sample if isinstance(sample, list) else [sample], strict=True):
            copied = dict(copied_values(settings, record))
            assert {column: row[column] for column in copied} == copied


@pytest.mark.parametrize("name", OWN_INPUT)
def test_input_of_our_own_comes_out_as_its_row(run, name):
    data, expected = OWN_INPUT[name]
    [row] = rows_of(run(name, data if isinstance(data, bytes) else json.dumps(data)))
    assert {column: row[column] for column in expected} == expected


def test_sql_measures_latency_from_the_rows_own_time(run):
    before = int(time.time())
    [row] = rows_of(run("cloudflare", '{"EdgeStartTimestamp": "2025-01-01T00:00:00Z"}'))
    assert before <= 1735689600 + row["hdx_source_latency"] <= time.time()


def test_the_cloudfront_sample_is_an_object_for_a_csv_transform(run):
    assert "sample_data cannot be written as csv" in str(run("aws-cloudfront-standard-logs").exception)


def test_the_mpulse_sample_has_quotes_and_numbers_that_its_transform_does_not_allow(run):
    as_published = run("mpulse")
    assert (as_published.exit_code, as_published.stdout) == (1, "")
    assert "MALFORMED_RECORD" in as_published.stderr
    requoted = re.sub(r'\\+"', '""', settings_of("mpulse")["sample_data"])
    assert "outside the int32 range" in run("mpulse", requoted).stderr
    # Its 32-bit columns are given times in milliseconds. All but the primary time are blanked here.
    [row] = rows_of(run("mpulse", re.sub(r"(?<=,)(?!1717007520000)\d{13}(?=,)", "null", requoted)))
    assert (row["timestamp"], row["geoLat"], row["geoPostalcode"]) == ("2024-05-29T18:32:00.000Z", 42.9621, "03103")
