"""A real Prometheus watches two workers."""

import json
import subprocess
import time

import pytest

from tests.services import monitoring, wait_until
from tests.services.prometheus import promtool

COLUMNS = [
    {"name": "time", "datatype": {"type": "epoch", "format": "s", "primary": True}},
    {"name": "n", "datatype": {"type": "uint32"}},
    {"name": "size", "datatype": {"type": "uint32", "on_error": "null"}},
]
TRANSFORM = {"name": "numbers", "type": "json", "settings": {"output_columns": COLUMNS}}
PARTITIONS = 6


def traffic():
    """For each partition: good rows, a bad one, one with a value to null, and a tombstone."""
    now = int(time.time())
    rows = [{"n": n, "size": n} for n in range(50)] + [{"n": "bad"}, {"n": 50, "size": "bad"}]
    values = [json.dumps(row | {"time": now}).encode() for row in rows] + [None]
    return [{"value": value, "partition": partition} for partition in range(PARTITIONS) for value in values]


@pytest.mark.parametrize("deployment", [PARTITIONS], indirect=True)
def test_prometheus_adds_up_to_the_topics_and_answers_every_query(deployment, prometheus):
    hosts = ("plain", "supervised")
    deployment.configure(TRANSFORM, rejects={"flush_seconds": 0.3})
    worker = deployment.start(host="plain")
    deployment.start("--workers", 2, host="supervised")
    server = prometheus([deployment.metrics_address(host) for host in hosts], [monitoring.ALERTS_FILE])

    def both_have_worked():
        deployment.produce(traffic())
        return all(deployment.metrics(host).total("messages_total") for host in hosts)

    wait_until(both_have_worked, interval=0.5)
    inputs = deployment.kafka.read(deployment.input_topic)
    worker.wait_for(lambda: server.query("sum(stream_ingest_messages_total)") == [len(inputs)])
    rejected = [record for record in deployment.rejects() if record["outcome"] == "rejected"]
    worker.wait_for(lambda: sum(len(file["data"]) for file in deployment.files().values()) == len(rejected))
    rounds = len(inputs) // len(traffic())
    assert (len(deployment.rows()), len(rejected)) == (51 * PARTITIONS * rounds, PARTITIONS * rounds)

    expected = {
        "bytes_total": sum(len(message) for message in inputs),
        'rows_total{outcome="published"}': len(deployment.rows()),
        'rows_total{outcome="rejected"}': len(rejected),
        'rows_total{outcome="skipped"}': sum(message.value() is None for message in inputs),
        'rejects_total{stage="transform", code="TRANSFORM_EVALUATION_ERROR"}': len(rejected),
        'nulled_columns_total{column="size"}': sum(row["size"] is None for row in deployment.rows()),
        "consumer_lag": 0,
        "archiver_lag": 0,
    }
    for series, total in expected.items():
        wait_until(lambda: server.query(f"sum(stream_ingest_{series})") == [total], 30, f"{series} to be {total}")  # noqa: B023

    def every_file_is_counted():
        files = list(deployment.store_folder.rglob("*-rejects-format-*.json"))
        return server.query("sum(stream_ingest_reject_files_total)") == [len(files)]

    wait_until(every_file_is_counted, 30)

    for query in (*monitoring.dashboard_queries(), monitoring.autoscaler_query()):
        if (query, True) not in monitoring.rule_test_queries():
            wait_until(lambda: server.query(query), 10, f"data for {query}")  # noqa: B023

    rules = [rule for group in server.api("rules")["groups"] for rule in group["rules"]]
    assert [(rule["health"], rule["state"] == "firing") for rule in rules] == [("ok", False)] * len(monitoring.alerts())

    for host in hosts:
        page = deployment.get("/metrics", host)[1]
        lint = subprocess.run([promtool(), "check", "metrics"], input=page, capture_output=True, text=True)
        assert (lint.returncode, lint.stdout + lint.stderr) == (0, "")
        assert "stream_ingest_rows_total" in page
