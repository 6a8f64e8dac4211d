import gzip
import json
import subprocess
import sys

import pytest

from stream_ingest import __version__
from tests.documents import document, save

COLUMNS = {"at": {"type": "datetime", "format": "auto", "primary": True}, "n": "uint8"}


@pytest.fixture
def cli(tmp_path):
    save(tmp_path, document(COLUMNS, sample_data={"at": "2025-06-15 12:00:00", "n": 1}))

    def call(*arguments, stdin=b"", python=()):
        command = [sys.executable, *python, "-m", "stream_ingest", *arguments]
        result = subprocess.run(command, cwd=tmp_path, input=stdin, capture_output=True)
        return result.returncode, result.stdout.decode(), result.stderr.decode()

    return call


def test_it_says_its_version(cli):
    code, output, _ = cli("--version")
    assert (code, output.split()[-1]) == (0, __version__)


def test_without_files_it_reads_the_sample_and_imports_nothing_heavy(cli):
    code, rows, report = cli("try", "events.json", "--now", "2025-07-01", python=("-X", "importtime"))
    assert (code, rows) == (0, '{"at":"2025-06-15T12:00:00Z","n":1}\n')
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "msgspec" in imported
    assert not imported & {"chdb", "quickjs", "confluent_kafka", "obstore", "lark", "psycopg", "fastavro", "rich"}


def test_rejects_are_explained_saved_and_make_it_exit_with_1(cli, tmp_path):
    lines = b'{"at":"2025-06-15","n":1}\n\n{"at":"2025-06-15","n":"\\u001b[2J"}\n{"at":"2025-01-01"}\n'
    options = ("--rejects", "bad.jsonl", "--now", "2025-06-20", "--max-age-days", "30")
    code, rows, report = cli("try", "events.json", "-", *options, stdin=gzip.compress(lines))
    assert (code, len(rows.splitlines())) == (1, 1)
    assert report.startswith("3 rows: 1 good, 2 rejected, 0 skipped")
    assert "first at stdin line 3" in report
    assert "\x1b" not in report
    records = [json.loads(line) for line in (tmp_path / "bad.jsonl").read_text().splitlines()]
    assert [(r["origin"]["line"], r["code"]) for r in records] == [
        (3, "TRANSFORM_EVALUATION_ERROR"),
        (4, "EVENT_TOO_OLD"),
    ]


def test_it_names_columns_that_never_got_a_value(cli):
    _, _, report = cli("try", "events.json", "-", "--max-age-days", "0", stdin=b'{"at":"2025-06-15","N":1}')
    assert "null in every row: n" in report
    late = b'{"at":"2025-06-15"}\n' * 30_000 + b'{"at":"2025-06-15","n":1}'
    assert "null in every row" not in cli("try", "events.json", "-", "--max-age-days", "0", stdin=late)[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.json"], "missing.json: No such file"),
        (["events.json", "missing.jsonl"], "missing.jsonl: No such file"),
        (["events.json", "--now", "soon"], "--now"),
        (["events.json", "--rejects", "events.json"], "would write over"),
    ],
)
def test_bad_usage_exits_with_2_and_one_line(cli, arguments, message):
    code, _, report = cli("try", *arguments)
    assert (code, len(report.splitlines())) == (2, 1)
    assert message in report


def test_check_reports_every_file(cli, tmp_path):
    save(tmp_path, document({"a": "strng"}, name="one"))
    (tmp_path / "two.json").write_text("{")
    code, _, report = cli("check", "events.json", "one.json", "two.json")
    assert code == 2
    assert [line.split(":")[:2] for line in report.splitlines()] == [
        ["ok", " events.json"],
        ["error", " one.json"],
        ["error", " two.json"],
    ]
