"""`rejects replay` on real Kafka, S3 and PostgreSQL."""

import gzip
import itertools
import json
import multiprocessing
import os
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from confluent_kafka import Producer

from stream_ingest.config import load_config
from stream_ingest.errors import Outage, RunError
from stream_ingest.jobs.replay import filing as replay_filing
from stream_ingest.jobs.replay import job as replay_job
from stream_ingest.jobs.replay import plan as replay_plan
from stream_ingest.jobs.replay.plan import Changes, Plan
from stream_ingest.model import Messages
from stream_ingest.outputs import Sender
from stream_ingest.pipeline import Pipeline, Stamp
from stream_ingest.rejects.filter import Filter
from stream_ingest.rejects.search import Search
from stream_ingest.rejects.topic import encode, replay_mark
from tests.rejects.support import file, write_hydrolix_file
from tests.services import Process, free_port, wait_until
from tests.services.deployment import COMMAND

TIME = "2025-06-15T15:06:40Z"


def transform(fixed=False, **settings):
    columns = [
        {"name": "time", "datatype": {"type": "datetime", "primary": True, "format": "auto"}},
        {"name": "n", "datatype": {"type": "int64"}},
        {"name": "bytes", "datatype": {"type": "uint64", "null_values": ["unknown"] if fixed else []}},
    ]
    return {"name": "cdn", "type": "json", "settings": {"output_columns": columns, **settings}}


def row(n, size="unknown", time=TIME):
    return json.dumps({"time": time, "n": n, "bytes": size}).encode()


def rejects_of(deployment, values):
    """What a worker would make of these messages."""
    config, count = load_config(deployment.config_file), len(values)
    messages = Messages(deployment.input_topic, 0, range(count), values, [None] * count, [0] * count, [None] * count)
    return [
        r for batch in Pipeline(config.tables[0]).process(messages) for r in batch.rejects(Stamp(config.group, "w"))
    ]


def stock(deployment, values, **settings):
    """Store the rejects of these messages, and then fix the transform."""
    deployment.configure(transform(), **settings)
    rejects = rejects_of(deployment, values)
    file(load_config(deployment.config_file), rejects)
    deployment.write_transform(transform(fixed=True))
    return rejects


def lines(deployment, *arguments):
    result = deployment.cli(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def replay(deployment, progress=lambda _: None, wanted=None, **changes):
    """In this process, so that a test can step in between two transactions."""
    config = load_config(deployment.config_file)
    job = replay_job.Replay(Plan(config, config.tables[0], wanted or Filter(), Changes(**changes)), Search(config))
    job.run(threading.Event(), progress)
    return job.report


def still_open(deployment):
    return list(Search(load_config(deployment.config_file)).records(Filter(), oldest_first=True))


def numbers(deployment):
    return sorted(row["n"] for row in deployment.rows())


def marks(deployment):
    return Counter(record["id"] for record in deployment.rejects() if record["outcome"] == "replayed")


@pytest.fixture
def small_chunks(monkeypatch):
    """Ten rejects a transaction."""
    monkeypatch.setattr(replay_job, "in_chunks", lambda rejects: replay_plan.in_chunks(rejects, most=10))
    monkeypatch.setattr(replay_job, "_TRANSACTION_SECONDS", 0)


def test_rejected_rows_are_explained_predicted_and_recovered_once(deployment, s3):
    deployment.configure(transform(), rejects={"url": s3.new_url(), "options": s3.options})
    sizes = {n: "unknown" if n % 5 == 0 else "lots" if n % 50 == 1 else n for n in range(500)}
    deployment.produce(
        {"value": row(n, size), "key": b"\xfe%d" % n, "headers": [("a", None)], "timestamp": 1000 + n}
        for n, size in sizes.items()
    )
    deployment.drain()
    [cause] = lines(deployment, "rejects", "summary")
    assert (cause["count"], cause["column"], cause["values"][0]["value"]) == (110, "bytes", "unknown")
    assert '"unknown"' in cause["hint"] and "null_values" in cause["hint"]

    (deployment.folder / "fixed.json").write_text(json.dumps(transform(fixed=True)))
    before = deployment.files()
    dry = deployment.cli("rejects", "replay", "--transform", "fixed.json", "--dry-run").stdout
    assert "100 of 110 rejects would be replayed" in dry and "10 still failing" in dry and '"bytes":null' in dry
    assert len(deployment.rows()) == 390

    deployment.write_transform(transform(fixed=True))
    [first] = lines(deployment, "rejects", "replay")
    assert (first["published"], first["still_failing"], first["new_rejects"]) == (100, 10, 0)
    [second] = lines(deployment, "rejects", "replay")
    assert (second["tried"], second["published"]) == (10, 0)

    assert numbers(deployment) == [n for n, size in sizes.items() if size != "lots"]
    recovered = deployment.kafka.read(deployment.output_topic)[391]
    assert (recovered.key(), recovered.timestamp()[1]) == (b"\xfe5", 1005)
    assert recovered.headers() == [("a", None), ("x-stream-ingest-replayed", b"true")]
    assert deployment.files() == before
    assert [cause["count"] for cause in lines(deployment, "rejects", "summary")] == [10]
    runs = [(run["status"], run["published"]) for run in lines(deployment, "runs") if ".replay." in run["run"]]
    assert runs == [("finished", 0), ("finished", 100)]


@pytest.mark.parametrize("deployment", [3], indirect=True)
def test_beside_a_worker_that_has_filed_nothing_yet_each_record_is_filed_once(deployment):
    deployment.configure(transform(), rejects={"flush_seconds": 3600}, watch_transforms=False)
    deployment.produce(map(row, range(300)))
    worker = deployment.start()
    worker.wait_for(lambda: len(deployment.rejects()) == 300)
    deployment.write_transform(transform(fixed=True))
    assert replay(deployment).rows.published == 300
    assert still_open(deployment) == []
    deployment.produce([row(300)])
    worker.wait_for(lambda: len(deployment.rejects()) == 601)
    assert worker.stop() == 0
    assert replay(deployment).rows.published == 1
    assert numbers(deployment) == list(range(301))
    assert sum(len(stored["records"]) for stored in deployment.files().values()) == 301
    causes = Search(load_config(deployment.config_file)).summary(Filter(outcomes=())).causes
    assert [(cause.outcome, cause.count) for cause in causes] == [("replayed", 301)]


def test_a_rival_fences_a_replay_and_finishes_its_work(deployment, small_chunks):
    stock(deployment, list(map(row, range(30))))
    rivals = []
    with pytest.raises(RunError, match=r"another replay of web\.requests took over"):
        replay(deployment, lambda _: rivals.append(replay(deployment)))
    assert [rival.rows.published for rival in rivals] == [20]
    assert numbers(deployment) == list(range(30))
    assert list(marks(deployment).values()) == [1] * 30


def test_killed_and_run_again_twice_at_once_it_publishes_each_row_once(deployment):
    stock(deployment, list(map(row, range(30_000))), table={"rows_per_message": 100})
    killed = Process([*COMMAND, "rejects", "replay"], deployment.folder / "replay.log", cwd=deployment.folder)
    killed.wait_for(lambda: next(deployment.kafka.stream(deployment.output_topic), None) is not None)
    assert killed.stop(signal.SIGKILL) == -signal.SIGKILL
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: deployment.cli("rejects", "replay"), range(2)))
    assert min(result.returncode for result in results) == 0
    for result in results:
        assert result.returncode == 0 or "error: another replay" in result.stderr, result.stderr
    assert numbers(deployment) == list(range(30_000))
    assert len(deployment.kafka.read(deployment.output_topic)) < 500
    assert still_open(deployment) == []
    assert sum(run["published"] for run in lines(deployment, "runs")) == 30_000


def test_a_long_replay_files_its_marks_as_it_goes_and_leaves_no_process(deployment, small_chunks, monkeypatch):
    monkeypatch.setattr(replay_job, "_WORTH_A_PROCESS", 10)
    stock(deployment, list(map(row, range(30))))

    def await_earlier_marks(report):
        if report.replayed.total() == 20:
            wait_until(lambda: len(still_open(deployment)) == 10)

    assert replay(deployment, await_earlier_marks).rows.published == 30
    assert (still_open(deployment), multiprocessing.active_children()) == ([], [])


def test_a_store_that_fails_midway_stops_the_replay_and_the_next_one_goes_on(deployment, small_chunks):
    stock(deployment, list(map(row, range(30))))
    read = replay_plan.Plan.rejects

    def read_half(*arguments):
        yield from itertools.islice(read(*arguments), 15)
        raise Outage("store", "gone")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Outage, match="gone"):
        patch.setattr(replay_plan.Plan, "rejects", read_half)
        replay(deployment)
    assert replay(deployment).rows.published == 20
    assert numbers(deployment) == list(range(30))


def test_marks_behind_an_open_transaction_are_waited_for(deployment, caplog, monkeypatch):
    monkeypatch.setattr(replay_filing, "_NOTICE_SECONDS", 0.5)
    rejects = stock(deployment, list(map(row, range(3))))
    worker = Producer(deployment.kafka.client_properties | {"transactional.id": f"{deployment.group}.worker"})
    worker.init_transactions(30)
    worker.begin_transaction()
    worker.produce(deployment.rejects_topic, b"pending")
    worker.flush(10)
    deployment.kafka.produce(deployment.rejects_topic, [encode(replay_mark(rejects[1]))])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(replay, deployment)
        wait_until(lambda: "waiting for an open transaction" in caplog.text or running.done())
        worker.abort_transaction()
    assert running.result().tried.total() == 2
    assert numbers(deployment) == [0, 2]


def test_a_message_that_now_splits_leaves_its_bad_rows_to_be_replayed_in_turn(deployment):
    deployment.configure(transform(compression="none"))
    [whole] = rejects_of(deployment, [gzip.compress(b"\n".join([row(0, 5), row(1), row(2, 7)]))])
    file(load_config(deployment.config_file), [whole])
    deployment.write_transform(transform())
    assert replay(deployment).rows.transform == 1
    [own] = still_open(deployment)
    assert (own.raw, own.origin.row, own.origin.offset, own.origin.headers) == (row(1).decode(), 1, 0, [])
    deployment.write_transform(transform(on_error="null"))
    assert replay(deployment).rows.nulled == 1
    assert [warning.outcome for warning in still_open(deployment)] == ["nulled"]
    assert not replay(deployment).tried
    assert numbers(deployment) == [0, 1, 2]


def test_late_rows_and_hydrolix_files_go_to_another_topic_once(deployment):
    stock(deployment, [row(0, 1, "1999-01-01T00:00:00Z")])
    store = Search(load_config(deployment.config_file)).store
    write_hydrolix_file(store, [json.loads(row(1)), json.loads(row(2, "lots")), "not JSON"], "invalid syntax")
    elsewhere = deployment.kafka.topic("late")
    [report] = lines(deployment, "rejects", "replay", "--max-age-days", 20_000, "--output-topic", elsewhere)
    assert (report["published"], report["still_failing"]) == (2, 2)
    assert not replay(deployment, max_age_days=0).replayed
    assert sorted(json.loads(message.value())["n"] for message in deployment.kafka.read(elsewhere)) == [0, 1]
    assert deployment.rows() == []
    refused = deployment.cli("rejects", "replay", "--output-topic", deployment.input_topic)
    assert refused.returncode == 2 and "is an input" in refused.stderr


def test_a_row_too_large_for_the_topic_stays_a_reject(deployment):
    small = deployment.kafka.topic("small", config={"max.message.bytes": 2000})
    stock(deployment, [row(0, "x" * 5000), row(1, "x")], table={"output_topic": small})
    as_text = transform()
    as_text["settings"]["output_columns"][2]["datatype"] = {"type": "string"}
    deployment.write_transform(as_text)
    report = replay(deployment)
    assert (report.rows.published, report.failing) == (1, {("LIMIT_EXCEEDED", ""): 1})
    assert [reject.origin.offset for reject in still_open(deployment)] == [0]


def test_a_dry_run_needs_no_broker_and_writes_nothing(deployment):
    stock(deployment, [row(0)], kafka={"bootstrap.servers": f"127.0.0.1:{free_port()}"})
    before = sorted(os.walk(deployment.store_folder))
    result = deployment.cli("rejects", "replay", "--dry-run", "--json")
    assert json.loads(result.stdout)["samples"] == [{"time": TIME, "n": 0, "bytes": None}]
    assert "only what is filed" in result.stderr
    assert sorted(os.walk(deployment.store_folder)) == before


@pytest.fixture
def loaded(deployment, postgres, small_chunks):
    """30 rejects for a PostgreSQL table that refuses number 7. Gives what the table holds."""
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE TABLE requests (time timestamptz, n bigint CHECK (n <> 7), bytes numeric)")
        target = {"output_topic": None, "postgres": {"url": url, "table": "requests"}}
        stock(deployment, list(map(row, range(30))), table=target)
        yield lambda: [n for (n,) in connection.execute("SELECT n FROM requests ORDER BY n")]


@pytest.mark.parametrize("diverted", [False, True])
def test_rows_in_postgres_are_not_repeated_after_a_crash_between_the_two_commits(deployment, loaded, diverted):
    def crash(*_):
        raise SystemExit

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        replay(deployment, lambda _: patch.setattr(Sender, "commit", crash))
    assert (len(loaded()), len(marks(deployment))) == (19, 9)
    report = replay(deployment, output_topic=deployment.output_topic if diverted else None)
    assert report.failing == ({} if diverted else {("CONSTRAINT_VIOLATION", "n"): 1})
    assert not replay(deployment).replayed
    expected = [n for n in range(30) if diverted or n != 7]
    assert sorted(loaded() + numbers(deployment)) == expected
    assert list(marks(deployment).values()) == [1] * len(expected)


def test_a_fenced_replay_cannot_load_postgres(deployment, loaded):
    with pytest.raises(RunError, match="another"):
        replay(deployment, lambda _: replay(deployment))
    assert loaded() == [n for n in range(30) if n != 7]
    assert list(marks(deployment).values()) == [1] * 29
