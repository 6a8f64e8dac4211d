"""A running worker under thresholds, reloads, supervision and outages."""

import json
import signal
import time

import psutil
import pytest

from tests.documents import document

IDS = document({"id": "int64"})


def rows(*ids, partition=0):
    return [{"value": json.dumps({"id": number}).encode(), "partition": partition} for number in ids]


def ids(deployment):
    return sorted(row["id"] for row in deployment.rows())


def filed(deployment):
    return sum(len(file["data"]) for file in deployment.files().values())


@pytest.mark.parametrize("deployment", [2], indirect=True)
def test_a_threshold_pauses_one_partition_until_it_is_resumed(deployment, wait_until):
    deployment.configure(IDS, {"stop_after": 1})
    tripping = {"value": b'{"id":"b"}\n{"id":"c"}\n{"id":2}', "partition": 0}
    deployment.produce([*rows(1, "a"), tripping, *rows(3, "d", 4), *rows(10, "e", 11, partition=1)])
    for _ in range(2):
        worker = deployment.start("--drain")
        assert (worker.wait(60), ids(deployment), filed(deployment)) == (3, [1, 2, 10, 11], 4)
        assert "at offset 3: rejects reached 2, and stop_after allows 1" in worker.log()
        assert "stream-ingest resume --table web.requests" in worker.log()
    deployment.start()
    wait_until(lambda: deployment.metrics().total("paused_partitions") == 1)
    wait_until(lambda: deployment.metrics().total("consumer_lag") == 3)
    assert "resumes at offset 3" in deployment.cli("resume", "--table", deployment.table).stderr
    wait_until(lambda: ids(deployment) == [1, 2, 3, 4, 10, 11])
    wait_until(lambda: deployment.metrics().total("paused_partitions") == 0)
    assert "is not paused" in deployment.cli("resume", "--table", deployment.table).stderr


def test_a_changed_transform_takes_effect_and_ends_a_pause_but_a_broken_one_is_refused(deployment, wait_until):
    worker = deployment.configure(IDS, {"stop_after": 0}).start()
    deployment.produce(rows(1, "-", 2))
    wait_until(lambda: deployment.metrics().total("paused_partitions"))
    deployment.write_transform(document({"id": "int46"}))
    wait_until(lambda: deployment.metrics().total("reloads_total", result="refused"))
    assert (ids(deployment), "keeps its old transforms" in worker.log()) == ([1], True)
    deployment.write_transform(document({"id": {"type": "int64", "default": 0}}, null_values=["-"]))
    deployment.produce(rows("-"))
    wait_until(lambda: ids(deployment) == [0, 1, 2])
    assert sorted(s.value for s in deployment.metrics() if s.name == "stream_ingest_transform_info") == [0, 1]


@pytest.mark.parametrize("settings", [{}, {"unique_key": "id"}])
def test_event_age_is_that_of_the_last_published_row(deployment, wait_until, settings):
    columns = {"id": "int64", "at": {"type": "epoch", "format": "s", "primary": True}}
    deployment.configure(document(columns, **settings)).start()
    ages = {1: 9000, 2: 3600, "bad": 0}
    lines = (json.dumps({"id": number, "at": int(time.time()) - age}) for number, age in ages.items())
    deployment.produce([{"value": "\n".join(lines).encode()}])
    wait_until(lambda: deployment.metrics().total("event_age_seconds_count") == 1)
    assert deployment.metrics().total("event_age_seconds_sum") == pytest.approx(3600, abs=600)


def test_duplicates_are_known_after_a_restart(deployment):
    deployment.configure(document({"id": "int64"}, unique_key="id"))
    for batch in (rows(1, 2, 1), rows(2, 3)):
        deployment.produce(batch)
        deployment.drain()
    assert ids(deployment) == [1, 2, 3]
    assert [reject["reason"] for reject in deployment.rejects()] == [
        "duplicate of offset 0, row 0",
        "duplicate of offset 1, row 0",
    ]


@pytest.mark.parametrize("deployment", [2], indirect=True)
def test_the_supervisor_restarts_a_worker_and_passes_signals_on(deployment, wait_until):
    supervisor = deployment.configure(IDS, watch_transforms=False).start("--workers", 2)
    wait_until(lambda: deployment.get("/readyz")[0] == 200)
    deployment.produce(rows(1) + rows(2, partition=1))
    wait_until(lambda: deployment.metrics().total("rows_total") == 2)
    workers = [child for child in psutil.Process(supervisor.pid).children() if "spawn_main" in str(child.cmdline())]
    workers[0].kill()
    deployment.produce(rows(3) + rows(4, partition=1))
    wait_until(lambda: deployment.metrics().total("rows_total") == 4 and deployment.get("/readyz")[0] == 200)
    assert (len(workers), deployment.metrics().total("worker_restarts_total")) == (2, 1)
    supervisor.send_signal(signal.SIGHUP)
    wait_until(lambda: deployment.metrics().total("reloads_total", result="applied") == 2)
    assert (supervisor.stop(), ids(deployment)) == (0, [1, 2, 3, 4])
    instances = [json.loads(line) for line in deployment.cli("runs", "--json").stdout.splitlines()]
    assert sorted(instance["status"] for instance in instances) == ["finished", "finished", "lost"]
    assert len({instance["run"] for instance in instances}) == 2


@pytest.mark.parametrize("deployment", [2], indirect=True)
def test_a_partition_that_moves_away_leaves_no_lag_behind(deployment, wait_until):
    deployment.configure(IDS, {"stop_after": 0}).start(host="one")
    deployment.produce(rows("x", 1) + rows("x", 2, partition=1))
    wait_until(lambda: deployment.metrics("one").total("consumer_lag") == 2)
    deployment.start(host="two")
    wait_until(lambda: [deployment.metrics(host).total("consumer_lag") for host in ("one", "two")] == [1, 1])
    assert ids(deployment) == []


def test_rows_flow_while_the_store_is_down_and_every_reject_is_filed_after(deployment, s3, wait_until):
    deployment.configure(IDS, rejects={"url": s3.new_url(), "options": s3.options, "flush_seconds": 0.5})
    s3.stop(kill=True)
    try:
        deployment.start()
        deployment.produce(rows(1, "a", 2))
        wait_until(lambda: deployment.metrics().total("retries_total", dependency="store") > 1)
        deployment.produce(rows("b", 3))
        wait_until(lambda: ids(deployment) == [1, 2, 3])
        assert deployment.get("/healthz")[0] == 200
    finally:
        s3.start()
    wait_until(lambda: filed(deployment) == 2)


def test_the_worker_outlasts_a_restart_of_the_broker(deployment, kafka, wait_until):
    deployment.configure(IDS).start()
    deployment.produce(rows(1))
    wait_until(lambda: ids(deployment) == [1] and deployment.get("/readyz")[0] == 200)
    kafka.stop(kill=True)
    try:
        wait_until(lambda: deployment.get("/readyz")[0] == 503)
        assert deployment.get("/healthz")[0] == 200
    finally:
        kafka.start()
    deployment.produce(rows(2))
    wait_until(lambda: deployment.get("/readyz")[0] == 200)
    wait_until(lambda: ids(deployment) == [1, 2])


@pytest.mark.parametrize("deployment", [4], indirect=True)
def test_several_workers_drain_together_also_under_eager_rebalancing(deployment):
    deployment.configure(IDS, kafka={"consumer": {"partition.assignment.strategy": "range"}})
    deployment.produce([message for partition in range(4) for message in rows(partition, "x", partition=partition)])
    deployment.drain("--workers", 2)
    assert (ids(deployment), filed(deployment)) == ([0, 1, 2, 3], 4)
    deployment.write_transform(document({"id": "int46"}))
    assert deployment.cli("run", "--workers", 2).returncode == 2
