"""Calculated fields in whole transforms, through `stream-ingest try`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import documents

PAGE = (Path(__file__).parents[2] / "docs/expressions.md").read_text()


def column(name, kind, expression=None, **more):
    return {"name": name, "datatype": {"type": kind, **({"expression": expression} if expression else {}), **more}}


def document(*columns, kind="json", **settings):
    return {"name": "orders", "type": kind, "settings": {"output_columns": columns, **settings}}


@pytest.fixture
def run(tmp_path):
    def run(transform, data):
        (tmp_path / "orders.json").write_text(json.dumps(transform))
        command = [sys.executable, "-m", "stream_ingest", "try", "orders.json", "-", "--rejects", "rejects.jsonl"]
        done = subprocess.run(command, input=data, capture_output=True, text=True, cwd=tmp_path, check=False)
        rejects = tmp_path / "rejects.jsonl"
        done.rows = list(map(json.loads, done.stdout.splitlines()))
        done.rejects = list(map(json.loads, rejects.read_text().splitlines())) if rejects.exists() else []
        return done

    return run


def test_the_manual_s_transform_and_its_load_error_are_true(run):
    text = re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1]
    done = run(json.loads(text), '{"bytes": "2048", "url": "https://CDN.example.com/a"}\n{}\n' * 100)
    large, empty = {"bytes": 2048, "host": "cdn.example.com", "size": "large"}, {"bytes": None, "host": None}
    assert done.rows == [large, empty | {"size": "small"}] * 100

    done = run(json.loads(text.replace("lower", "lowr")), "{}")
    assert done.returncode == 2
    assert re.search(r"```text\n(.*?)\n```", PAGE)[1] in " ".join(done.stderr.split())


def test_results_take_their_column_s_type_and_feed_later_columns(run):
    transform = document(
        column("at", "epoch", format="ms", resolution="ms"),
        column("hour", "datetime", "set_date_part('minute', 0, at)", format="02/01/2006"),
        column("name", "string", "upper(name)"),
        column("total", "decimal", "items[0].price * 3", precision=30, scale=2),
        column("label", "string", "name + ' ' + total"),
        column("parts", "array", "split(ids, ';')", elements=[{"type": "uint8"}]),
        column("zip", "string", r"address.zip\.code", default="none"),
    )
    done = run(
        transform, '{"at": 1750000000120, "name": "a", "items": [{"price": 12345678901234567.10}], "ids": "1;2"}'
    )
    assert done.stdout.strip() == (
        '{"at":"2025-06-15T15:06:40.120Z","hour":"2025-06-15T15:00:40Z","name":"A","total":37037036703703701.30,'
        '"label":"A 37037036703703701.30","parts":[1,2],"zip":"none"}'
    )


def test_csv_fields_are_read_by_their_header(run):
    transform = document(column("sum", "uint8", "a + ${unit price}"), kind="csv", format_details={"header": True})
    assert run(transform, "a,unit price\n1,2\n").rows == [{"sum": 3}]


@pytest.mark.parametrize(
    ("on_error", "outcome", "kept"), [("reject", "rejected", []), ("null", "nulled", [{"n": 0, "share": None}])]
)
def test_a_failure_belongs_to_its_column_and_follows_on_error(run, on_error, outcome, kept):
    transform = document(column("n", "uint8"), column("share", "double", "1 / n", on_error=on_error))
    done = run(transform, '{"n": 0}\n{"n": 4}\n')
    assert done.rows == [*kept, {"n": 4, "share": 0.25}]
    (reject,) = done.rejects
    assert (reject["outcome"], reject["code"]) == (outcome, "TRANSFORM_EVALUATION_ERROR")
    assert [(error["column"], error["message"]) for error in reject["errors"]] == [("share", "/: division by zero")]


def test_a_nanosecond_column_keeps_its_digits_when_passed_on(tmp_path):
    exact = {"type": "datetime", "format": "auto", "resolution": "ns"}
    columns = {
        "a": exact,
        "b": exact,
        "first": exact | {"expression": "coalesce(a, b)"},
        "text": {"type": "string", "expression": "b"},
    }
    moment = "2025-06-15T15:06:40.123456789Z"
    [row] = documents.process(documents.pipeline(tmp_path, documents.document(columns)), [{"b": moment}]).rows
    assert (row["first"], row["text"]) == (moment, moment)
