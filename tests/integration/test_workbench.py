import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from stream_ingest.cli.rejects import app
from stream_ingest.errors import RunError, SetupError
from stream_ingest.model import Origin
from stream_ingest.rejects.export import SCHEMA
from stream_ingest.rejects.store import Store
from stream_ingest.rejects.topic import encode, replay_mark
from tests.rejects.support import at, configure, file, filed_ids, reject
from tests.services.process import Process, wait_until

HOSTILE = "=1+1 [bold]\x1b[2J\u202e:smile:"
REJECTS = [
    *(reject(n) for n in range(1, 5)),
    reject(5, HOSTILE, "agent"),
    reject(6, raw="/wA=", raw_encoding="base64", stage="parse", code="MALFORMED_RECORD", errors=[], origin=Origin()),
    reject(7, outcome="nulled"),
    reject(8, table="removed", time=at(days=3)),
]


@pytest.fixture
def config(kafka, s3, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"url": s3.new_url(), "options": s3.options, "topic": kafka.topic("rejects", 2)}
    config = configure(tmp_path, kafka=kafka.client_properties, **settings)
    file(config, [*REJECTS, replay_mark(REJECTS[0])])
    return config


def run(*arguments, **options):
    return CliRunner().invoke(app, arguments, catch_exceptions=False, **options)


def lines(*arguments):
    return [json.loads(line) for line in run(*arguments, "--json").stdout_bytes.splitlines()]


def test_summary_names_the_cause_and_the_fix(config):
    text = run("summary").stdout
    assert text.startswith("3 rejected  web.requests  TRANSFORM_EVALUATION_ERROR  bytes  (transform)\n")
    assert '"unknown" ×3' in text
    assert 'add "unknown" to null_values' in text
    assert text.endswith("7 in all, from 5 causes.\n")
    assert [(c["column"], c["count"]) for c in lines("summary", "--outcome", "replayed")] == [("bytes", 1)]


def test_list_filters_and_prints_whole_records(config):
    def numbers(*options):
        return [[r.id for r in REJECTS].index(record["id"]) + 1 for record in lines("list", *options)]

    assert numbers() == [8, 7, 6, 5, 4, 3, 2]
    assert numbers("--outcome", "all", "--oldest-first", "-n", "2") == [1, 2]
    assert numbers("--code", "malformed_record,EVENT_TOO_OLD") == numbers("--stage", "parse") == [6]
    assert numbers("--column", "bytes", "--since", at(seconds=3), "--until", at(seconds=7)) == [4, 3]
    assert (numbers("--table", "web.removed"), numbers("--run", "another")) == ([8], [])
    assert lines("list", "--column", "agent") == [json.loads(encode(REJECTS[4]))]
    assert "There are more" in run("list", "-n", "2").stderr


def test_a_mistyped_filter_is_refused_with_advice(config):
    for option, value, advice in [
        ("--table", "web.request", 'try "web.requests"'),
        ("--stage", "prase", 'try "parse"'),
        ("--since", "soon", "is not a time"),
    ]:
        with pytest.raises(SetupError, match=advice):
            run("list", option, value)


def test_a_rows_text_stays_text(config):
    for arguments in (["list"], ["summary"], ["show", REJECTS[4].id], ["query", "SELECT value FROM rejects"]):
        assert r"=1+1 [bold]\x1b[2J\u202e:smile:" in (text := run(*arguments).stdout)
        assert "\x1b" not in text
    [row] = csv.DictReader(io.StringIO(run("list", "--csv", "--column", "agent").stdout))
    assert (row["value"], row["raw"], row["offset"]) == ("'" + HOSTILE, REJECTS[4].raw, "5")


def test_show_gives_the_exact_bytes_even_before_they_are_filed(config, kafka):
    assert run("show", REJECTS[5].id, "--raw").stdout_bytes == b"\xff\x00"
    kafka.produce(config.rejects.topic, [encode(reject(20))])
    assert run("show", reject(20).id, "--raw").stdout == reject(20).raw
    with pytest.raises(RunError, match="no reject has the id"):
        run("show", "nothing")


def test_query_runs_sql_over_the_documented_schema(config):
    sql = "SELECT column, count() AS n, min(time) AS first FROM rejects GROUP BY column ORDER BY n DESC LIMIT 1;"
    assert lines("query", sql) == [{"column": "bytes", "n": 5, "first": at(seconds=2)}]
    sql = "SELECT JSONExtractInt(raw, 'n') AS n, errors[1].value AS v FROM rejects"
    assert lines("query", sql, "--column", "agent") == [{"n": 5, "v": HOSTILE}]
    assert lines("query", "SELECT count() AS n FROM rejects", "--run", "another") == [{"n": 0}]
    with pytest.raises(SetupError, match="colum"):
        run("query", "SELECT colum FROM rejects")
    manual = (Path(__file__).parents[2] / "docs/rejects.md").read_text().partition("## SQL")[2]
    assert [name for name in SCHEMA if f"`{name}`" not in manual] == []


def test_tail_prints_the_latest_and_then_follows(config, kafka, tmp_path):
    sent = [reject(n, column="rare" if n == 21 else "bytes") for n in range(20, 60)]
    kafka.produce(config.rejects.topic, [{"value": encode(r), "partition": n % 2} for n, r in enumerate(sent)])
    assert [record["id"] for record in lines("tail", "-n", "3")] == [r.id for r in sent[-3:]]
    assert [record["id"] for record in lines("tail", "-n", "1", "--column", "rare")] == [sent[1].id]
    program = "from stream_ingest.cli.rejects import app; app()"
    process = Process([sys.executable, "-c", program, "tail", "-f"], tmp_path / "log", cwd=tmp_path)
    try:
        wait_until(lambda: sent[-1].id in process.log())
        kafka.produce(config.rejects.topic, [encode(reject(99))])
        wait_until(lambda: reject(99).id in process.log())
    finally:
        process.stop()


def test_prune_says_what_it_will_delete_and_asks(config):
    assert "6 rejects of web.requests" in run("prune", "--dry-run").stdout
    for answer in ("n\n", ""):
        with pytest.raises(RunError, match="nothing was deleted"):
            run("prune", input=answer)
    assert len(lines("list")) == 7
    run("prune", "--table", "web.removed", "--all", input="y\n")
    run("prune", "--older-than", "36500", "--yes")
    assert len(lines("list")) == 6
    run("prune", "--yes")
    assert Store(config.rejects).list("web") == []


def test_erase_has_a_dry_run_and_owns_up_to_what_is_not_filed_yet(config, kafka):
    store = Store(config.rejects)
    assert "Would erase 1 records" in run("erase", "--contains", ":smile:", "--dry-run").stderr
    assert REJECTS[4].id in filed_ids(store)
    assert run("erase", "--contains", ":smile:", input="y\n").exit_code == 0
    assert REJECTS[4].id not in filed_ids(store)
    kafka.produce(config.rejects.topic, [encode(REJECTS[4])])
    result = run("erase", "--contains", ":smile:", "--yes")
    assert (result.exit_code, "not filed yet" in result.stderr) == (1, True)
    with pytest.raises(SetupError, match="at least 3"):
        run("erase", "--contains", "", "--yes")


def test_the_commands_load_no_heavy_library_until_run():
    program = "import sys, stream_ingest.cli.rejects; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"obstore", "confluent_kafka", "chdb"} & set(loaded)
