"""`ingest`, into a topic and into PostgreSQL."""

import gzip
import io
import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

from stream_ingest.config import load_config
from stream_ingest.errors import Outage
from stream_ingest.jobs import ingest as ingest_module
from stream_ingest.jobs.ingest import Ingest
from stream_ingest.outputs import Sender
from stream_ingest.outputs.postgres import PostgresOutput
from tests.services.deployment import COMMAND
from tests.services.loading import Database, transform

ID = transform({"id": "int64"})
INGEST = ("ingest", "--table", "web.requests")


def text(*values):
    return "".join(json.dumps({"id": value}) + "\n" for value in values)


def reject_lines(deployment):
    return [reject["origin"]["line"] for reject in deployment.rejects()]


def filed(deployment):
    return sum(len(file["data"]) for path, file in deployment.files().items() if "/unknown/batch/" in path)


def load_in_process(deployment, content, patience=30):
    config = load_config(deployment.config_file)
    job = Ingest(config, config.tables[0], None, patience)
    with job.running():
        job.load(io.BytesIO(content.encode()), "rows.json", 0, lambda: None)
    return job.reports[0]


def fail_commits(monkeypatch, owner, plan):
    """`plan` says which calls of `commit` fail, and whether before or after their work."""
    real, steps = owner.commit, iter(plan)

    def commit(*arguments):
        step = next(steps, None)
        if step != "before":
            real(*arguments)
        if step:
            raise Outage("broker", "no answer")

    monkeypatch.setattr(owner, "commit", commit)


def test_of_100_rows_20_fail_at_transform_20_at_load_and_60_arrive(deployment, postgres):
    db = Database(postgres, deployment)
    document = transform({"id": "int64", "amount": "int32"}, "csv", format_details={"header": True})
    db.set_up("CREATE TABLE t (id int PRIMARY KEY, amount int CHECK (amount >= 0))", document)
    rows = [f"{n},many" if n % 5 == 3 else f"{n - 4},1" if n % 10 == 4 else f"{n},{n}" for n in range(100)]
    rows[9::10] = [f"{n},-1" for n in range(9, 100, 10)]
    (deployment.folder / "rows.csv.gz").write_bytes(gzip.compress("\n".join(["id,amount", *rows]).encode()))
    result = deployment.cli(*INGEST, "rows.csv.gz")
    assert result.returncode == 0
    assert "100 rows: 60 loaded, 40 rejected (20 at transform, 20 at load)" in result.stderr
    assert "10 rejected: CONSTRAINT_VIOLATION, first at rows.csv.gz line 6" in result.stderr
    assert db.rows() == [(n, n) for n in range(100) if n % 5 < 3]
    assert [(r["origin"]["file"], r["origin"]["line"], r["stage"], r["raw"]) for r in deployment.rejects()] == [
        ("rows.csv.gz", n + 2, "transform" if n % 5 == 3 else "load", rows[n]) for n in range(100) if n % 5 >= 3
    ]
    assert filed(deployment) == 40
    run = json.loads(deployment.cli("runs", "--json").stdout)
    assert (run["status"], run["published"], run["rejected"]) == ("finished", 60, 40)


def test_each_file_is_judged_alone_and_a_stopped_one_can_go_on(deployment):
    deployment.configure(ID, {"stop_after": 1})
    (deployment.folder / "a.json").write_text(text(1, "x", "y", 2, "z", 3))
    result = deployment.cli(*INGEST, "a.json", "-", input=text("w", 4))
    assert result.returncode == 3
    assert "committed up to row 3, line 3; to go on from there, add --skip-rows 3" in result.stderr
    assert (deployment.rows(), filed(deployment)) == ([{"id": 1}, {"id": 4}], 3)
    assert deployment.cli(*INGEST, "a.json", "--skip-rows", 3).returncode == 0
    assert [row["id"] for row in deployment.rows()] == [1, 4, 2, 3]
    assert reject_lines(deployment) == [2, 3, 1, 5]


def test_a_cut_off_file_fails_the_command_and_the_next_file_loads(deployment):
    deployment.configure(ID, delivery="at-least-once")
    (deployment.folder / "cut.gz").write_bytes(gzip.compress(text(*range(1000)).encode())[:20])
    (deployment.folder / "whole.json").write_text(text(-1))
    result = deployment.cli(*INGEST, "cut.gz", "whole.json")
    assert result.returncode == 1
    assert "could not be read to its end: unexpected EOF" in result.stderr
    assert deployment.rows() == [{"id": -1}]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["absent"], "No such file"), (["./a.json"], "given twice"), (["--transform", "tset"], 'try "test"')],
)
def test_bad_usage_loads_nothing(deployment, arguments, words):
    deployment.configure(ID)
    (deployment.folder / "a.json").write_text(text(1))
    result = deployment.cli(*INGEST, "a.json", *arguments)
    assert (result.returncode, deployment.rows()) == (2, [])
    assert words in result.stderr


@pytest.mark.parametrize("to_database", [False, True])
def test_failed_and_unanswered_commits_repeat_and_lose_nothing(deployment, postgres, monkeypatch, to_database):
    document, db = transform({"id": "int64"}, unique_key=["id"]), Database(postgres, deployment)
    monkeypatch.setattr(ingest_module, "_COMMIT_ROWS", 1)
    fail_commits(monkeypatch, Sender, ["before", None, "after"])
    if to_database:
        db.set_up("CREATE TABLE t (id int)", document, stop_after=20)
        fail_commits(monkeypatch, PostgresOutput, ["before", "after"])
    else:
        deployment.configure(document, {"stop_after": 20})
    report = load_in_process(deployment, text(*(n - 1 if n % 1000 == 1 else n for n in range(20_000))))
    loaded = [n for (n,) in db.rows()] if to_database else [row["id"] for row in deployment.rows()]
    assert loaded == [n for n in range(20_000) if n % 1000 != 1]
    assert reject_lines(deployment) == list(range(2, 20_000, 1000))
    assert (report.tally.published, report.tally.rejected, report.is_done) == (19_980, 20, True)


@pytest.mark.parametrize("successor", [(*INGEST, "-"), ("run", "--drain")])
def test_rejects_left_in_the_outbox_are_relayed_from_another_machine(deployment, postgres, monkeypatch, successor):
    db = Database(postgres, deployment)
    db.set_up("CREATE TABLE t (id int PRIMARY KEY)", ID)
    fail_commits(monkeypatch, Sender, ["before"])
    with pytest.raises(Outage):
        load_in_process(deployment, text(1, 1, "x"), patience=0)
    assert (db.rows(), deployment.rejects()) == ([(1,)], [])
    deployment.configure(ID, deployment.settings["tables"][0], host="elsewhere")
    assert deployment.cli(*successor, input="").returncode == 0
    assert (reject_lines(deployment), filed(deployment)) == ([2, 3], 2)
    assert db.query("TABLE stream_ingest_outbox") == []


def test_a_stalled_pipe_is_committed_and_a_signal_reports_how_far(deployment, wait_until):
    deployment.configure(ID)
    screen, terminal = pty.openpty()
    options = {"stdin": subprocess.PIPE, "stderr": terminal, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen([*COMMAND, *INGEST, "-"], cwd=deployment.folder, **options) as process:
        os.close(terminal)
        process.stdin.write((json.dumps({"id": 1, "padding": "x" * 1000}) + "\n").encode() * 5000)
        process.stdin.flush()
        wait_until(deployment.rows)
        process.send_signal(signal.SIGTERM)
        shown = b""
        with suppress(OSError):  # How a terminal says that its other end has closed.
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 1
    assert f"--skip-rows {len(deployment.rows())}\r\n" in shown.decode()
    assert "━" in shown.decode()
