import os
import random
import subprocess
import sys
from decimal import Decimal

import pytest

from stream_ingest import jsontext
from stream_ingest.errors import SetupError
from stream_ingest.model import Fault
from stream_ingest.transform.sql import query
from stream_ingest.transform.sql.engine import Engine
from tests.transform.sql_support import Sql


@pytest.fixture
def queries(monkeypatch):
    """The text and input of every query from here on."""
    seen, run = [], Engine.run

    def record(self, sql, output="JSONCompactColumns", data=b""):
        seen.append((sql, data))
        return run(self, sql, output, data)

    monkeypatch.setattr(Engine, "run", record)
    return seen


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT lower(s) AS s, concat(s, toString(n)) AS out, * FROM {STREAM}",
        "SELECT *, lower(s) AS s, s || toString(n) AS out FROM { STREAM };",
        "SELECT s, n, lower(s) AS s, lower(s) AS s, s || '2' AS out FROM {STREAM} -- it's {STREAM}",
        "SELECT * REPLACE (lower(s) AS s), 'a2' AS out FROM {STREAM}",
        "SELECT * EXCEPT (s, out), lower(t.s) AS s, 'a2' AS out FROM {STREAM} AS t",
        "SELECT t.n, COLUMNS('^s$'), s || '2' AS out FROM (SELECT lower(s) AS s, n FROM {STREAM}) t",
        "SELECT t.*, helper AS out FROM (SELECT * FROM (SELECT lower(s) AS s, s || '2' AS helper, * FROM {STREAM})) t",
        "WITH a AS (SELECT lower(s) AS s, * FROM {STREAM}), b AS (SELECT * FROM a) SELECT s || '2' AS out, * FROM b",
        "WITH x -> lower(x) AS small, '2' AS two SELECT small(s) AS s, s || two AS out, * FROM {STREAM}",
        "WITH known AS (SELECT 2) SELECT 'a' AS s, 'a2' AS out, n FROM {STREAM} WHERE n IN known",
        "WITH lower(s) AS k SELECT k2 AS s, 'a2' AS out, n FROM (SELECT k AS k2, n FROM {STREAM})",
        "(SELECT 'a' AS s, 'a2' AS out, * FROM {STREAM} SETTINGS transform_null_in = 1)",
    ],
)
def test_an_alias_beats_the_same_name_from_a_star(sql):
    assert Sql(sql)({"s": "A", "n": 2, "out": "old"}) == [{"s": "a", "n": 2, "out": "a2"}]


def test_rows_keep_their_identity_through_filters_subqueries_and_sorting():
    sql = Sql(
        "SELECT toString(n * 2) AS out, * FROM (SELECT * FROM {STREAM} WHERE n % 3 != 0 ORDER BY n DESC) WHERE n > 1"
    )
    expected = [{"s": f"r{n}", "n": n, "out": str(n * 2)} if n % 3 and n > 1 else None for n in range(100)]
    assert sql(*({"s": f"r{n}", "n": n} for n in range(100))) == expected
    assert sql({"n": 0}, {"n": None}) == [None, None]
    assert sql() == []


def test_columns_left_out_become_null_unless_they_have_a_default():
    columns = {"a": "string", "b": "string", "c": {"type": "string", "default": "x"}}
    assert Sql("SELECT a FROM {STREAM}", columns)({"a": "1", "b": "2", "c": "x"}) == [{"a": "1", "b": None, "c": "x"}]


def test_a_star_inside_a_function_sees_only_the_declared_columns():
    sql = Sql("SELECT toString(tuple(* EXCEPT out)) AS out FROM {STREAM}")
    assert sql.out(s="a", n=1) == "('a',1)"


def test_odd_column_names_and_literals_survive():
    columns = dict.fromkeys(["a.b", "it's `x`", "null", "out"], "string")
    sql = Sql(r"""SELECT concat(a.b, "it's `x`", `null`, '{STREAM}\'', hex('\xff')) AS out, * FROM {STREAM}""", columns)
    assert sql({"a.b": "1", "it's `x`": "2", "null": "3"})[0]["out"] == "123{STREAM}'FF"


def elements(kind, *types):
    return {"type": kind, "elements": [t if isinstance(t, dict) else {"type": t} for t in types]}


@pytest.mark.parametrize(
    ("datatype", "values"),
    [
        ("uint64", [0, 2**64 - 1, None]),
        ("int64", [-(2**63), 2**63 - 1]),
        ("double", [1.0, 5e-324, 1.7976931348623157e308, *(random.Random(n).random() * 10**n for n in range(30))]),
        ("boolean", [True, False, None]),
        ("string", ["", "'); DROP --", "\\N", "null", "a\0\n\u2028/é😀", None]),
        ({"type": "decimal", "precision": 38, "scale": 2}, [Decimal("123456789012345678901234567890.10"), None]),
        ("uuid", ["123e4567-e89b-12d3-a456-426614174000"]),
        ("ip", ["::ffff:192.0.2.7", "2001:db8::1"]),
        ({"type": "epoch", "format": "s"}, ["2025-06-15T15:06:40Z", None]),
        (
            {"type": "epoch", "format": "s", "resolution": "ms"},
            ["2025-06-15T15:06:40.120Z", "1960-01-01T00:00:00.000Z"],
        ),
        ({"type": "epoch", "format": "s", "resolution": "ns"}, ["2025-06-15T15:06:40.123456789Z"]),
        ("json", [jsontext.decode('{"a":[1.10,null,12345678901234567890]}'), "text", "5", 5, None]),
        (elements("array", "string"), [[], ["a", None]]),
        (elements("array", elements("map", "string", "json")), [[{"k": {"x": 1}}, {}]]),
        (elements("map", "uint8", elements("array", "boolean")), [{"1": [True, None]}]),
    ],
)
def test_every_type_comes_back_as_it_went_in(datatype, values):
    rows = Sql("SELECT given AS out FROM {STREAM}", {"given": datatype, "out": datatype})(
        *({"given": v} for v in values)
    )
    assert jsontext.encode([row["out"] for row in rows]) == jsontext.encode(values)


@pytest.mark.parametrize(
    ("expression", "datatype", "expected"),
    [
        ("n / 2", "uint8", 3),
        ("nullIf(n, 7) / 2", "uint8", None),
        ("n", "double", 7.0),
        ("n", "boolean", True),
        ("n", "string", "7"),
        ("'12'", "uint32", 12),
        ("''", "uint32", None),
        ("NULL", "string", None),
        ("toDateTime('2025-01-01 09:00:00', 'Asia/Tokyo')", {"type": "epoch", "format": "s"}, "2025-01-01T00:00:00Z"),
        ("map('k', [n])", "json", {"k": [7]}),
        ("[n, 8]", elements("array", "string"), ["7", "8"]),
    ],
)
def test_results_are_cast_to_the_declared_type(expression, datatype, expected):
    result = Sql(f"SELECT {expression} AS out FROM {{STREAM}}", {"n": "int64", "out": datatype}).out(n=7)
    assert (result, type(result)) == (expected, type(expected))


def test_a_json_column_can_be_read_by_path_or_as_text():
    for expression in ("doc.user.name", "JSONExtractString(doc, 'user', 'name')"):
        sql = Sql(f"SELECT {expression} AS out, * FROM {{STREAM}}", {"doc": "json", "out": "string"})
        assert sql.out(doc={"user": {"name": "kim"}}) == "kim"


def test_a_column_with_a_default_suits_functions_that_refuse_nullable():
    columns = {"s": {"type": "string", "default": "a"}, "out": "string"}
    assert Sql("SELECT mapFromArrays([s], ['v'])['k'] AS out FROM {STREAM}", columns).out(s="k") == "v"


def test_only_the_columns_in_use_travel_and_never_in_the_sql_text(queries):
    sql = Sql("SELECT upper(s) AS out, * FROM (SELECT * FROM {STREAM})")
    queries.clear()
    assert sql({"s": "secret", "n": 987654}) == [{"s": "secret", "n": 987654, "out": "SECRET"}]
    [(text, data)] = queries
    assert "secret" not in text
    assert data == b'[[0],["secret"]]'


@pytest.mark.parametrize(
    ("expression", "datatype", "message"),
    [
        ("1 / n", "double", "not a finite number"),
        ("0 / n", "uint8", "not a finite number"),
        ("[1 / n]", elements("array", "double"), "not a finite number"),
        ("substring('é', 1, n + 1)", "string", "not valid UTF-8"),
    ],
)
def test_a_result_its_column_cannot_hold_fails_that_row(expression, datatype, message, queries):
    sql = Sql(f"SELECT {expression} AS out, n FROM {{STREAM}}", {"n": "int64", "out": datatype})
    queries.clear()
    good, bad = sql({"n": 1}, {"n": 0})
    assert good["out"] is not None
    assert bad.errors[0].column == "out"
    assert message in bad.reason
    assert len(queries) == 1


def test_a_time_that_clickhouse_would_bend_fails_its_row():
    columns = {"t": {"type": "epoch", "format": "s"}, "out": "string"}
    old, new = Sql("SELECT toYear(t) AS out FROM {STREAM}", columns)(
        *({"t": f"{y}-01-01T00:00:00Z"} for y in (1960, 2020))
    )
    assert "out of bounds" in old.reason
    assert new["out"] == "2020"


def test_a_failing_row_is_found_alone_and_others_change_once(queries):
    sql = Sql("SELECT s || '!' AS s, intDiv(100, n) AS out, * FROM {STREAM} WHERE n != 5")
    queries.clear()
    rows = sql(*({"s": "a", "n": n} for n in range(-700, 300)))
    assert rows.pop(705) is None
    assert rows.pop(700).reason == "sql_transform: Division by zero"
    assert [(row["s"], row["n"]) for row in rows] == [("a!", n) for n in range(-700, 300) if n not in (0, 5)]
    assert len(queries) < 40


def test_an_error_that_quotes_bad_bytes_is_still_that_rows_fault():
    bad, good = Sql("SELECT unhex(s)::UInt8 AS out FROM {STREAM}")({"s": "ff"}, {"s": "31"})
    assert bad.code == "TRANSFORM_EVALUATION_ERROR"
    assert good["out"] == "1"


@pytest.mark.parametrize(
    ("select", "good"),
    [
        ("toUInt32(assumeNotNull(s)) AS out FROM {STREAM}", "99999999999"),
        ("s::Int32 + 1 AS out, now64(6) AS s2 FROM {STREAM}", "1"),
        ("if(n % 5 = 0, 0, toFloat64(assumeNotNull(s))) AS out, toUInt8(n) AS n FROM {STREAM}", "1.5"),
        ("parseDateTimeBestEffort(s) AS out FROM (SELECT * FROM {STREAM} WHERE n % 5 != 0)", "2025-01-01"),
        ("arrayMap(x -> base64Decode(x), [s]) AS out FROM {STREAM}", "YQ=="),
        ("intDiv(n, s = 'ok') AS out, n % (s = 'ok') AS n2 FROM {STREAM}", "ok"),
        ("n % (s = 'ok') AS out FROM {STREAM}", "ok"),
        ("throwIf(s != 'ok', 'no good'), * FROM {STREAM}", "ok"),
        ("* FROM {STREAM} WHERE toUInt32(assumeNotNull(s)) >= 400", "404"),
    ],
)
def test_many_failing_rows_cost_few_queries_and_match_each_row_run_alone(select, good, queries):
    sql = Sql(f"SELECT {select}", {"s": "string", "n": "int64", "out": "string", "s2": "string"})
    chance = random.Random(1)
    inputs = [{"s": good if chance.random() < 0.5 else f"?bad{n}", "n": n} for n in range(2000)]
    queries.clear()
    together = sql(*inputs)
    assert len(queries) < 120
    assert 600 < sum(isinstance(row, Fault) for row in together) < 1100

    def summary(row):
        return row["out"] if isinstance(row, dict) else type(row)

    assert [summary(row) for row in together[-30:]] == [summary(sql(given)[0]) for given in inputs[-30:]]


def test_any_failure_costs_about_one_query_for_each_different_row(queries):
    sql = Sql("SELECT arrayMap((a, b) -> a, range(n), [1]) AS out FROM {STREAM}")
    queries.clear()
    rows = sql(*({"n": n % 20, "s": str(n)} for n in range(2000)))
    assert [isinstance(row, Fault) for row in rows] == [n % 20 != 1 for n in range(2000)]
    assert len(queries) < 300


def test_a_row_past_the_memory_cap_is_rejected_alone():
    small, huge = Sql("SELECT length(range(n)) + arraySum(range(n)) AS out FROM {STREAM}")({"n": 3}, {"n": 400_000_000})
    assert small["out"] == "6"
    assert huge.code == "LIMIT_EXCEEDED"


def test_a_row_past_the_time_cap_is_rejected(monkeypatch):
    sql = Sql("SELECT arrayFold((a, x) -> cityHash64(a, x), range(n), 0::UInt64) AS out FROM {STREAM}")
    monkeypatch.setattr(query, "MAX_SECONDS", 0.2)
    assert sql({"n": 3_000_000})[0].code == "LIMIT_EXCEEDED"


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("SELECT SUM(n) AS n FROM {STREAM}", "SUM() is refused: each row must give at most one row, on its own"),
        ("SELECT uniqExactIf(n, n > 1) AS n FROM {STREAM}", "uniqExactIf() is refused"),
        ("SELECT s FROM {STREAM} GROUP BY s", "GROUP BY is refused"),
        ("SELECT s FROM {STREAM} GROUP BY ALL", "GROUP BY is refused"),
        ("SELECT row_number() OVER () AS n FROM {STREAM}", "window function row_number() is refused"),
        ("SELECT * FROM (SELECT * FROM {STREAM} LIMIT 1)", "LIMIT is refused"),
        ("SELECT * FROM {STREAM} LIMIT 1 BY s", "LIMIT is refused"),
        ("SELECT DISTINCT * FROM {STREAM}", "DISTINCT is refused"),
        ("SELECT * FROM {STREAM} ORDER BY n WITH FILL", "WITH FILL is refused"),
        ("SELECT arrayJoin([1, 2]) AS n FROM {STREAM}", "arrayJoin() is refused"),
        ("SELECT UNNEST([1, 2]) AS n FROM {STREAM}", "UNNEST() is refused"),
        ("SELECT * FROM {STREAM} ARRAY JOIN [1, 2] AS x", "ARRAY JOIN is refused"),
        ("SELECT * FROM {STREAM} a, {STREAM} b", "JOIN (use dictGet for a lookup) is refused"),
        ("SELECT * FROM {STREAM} UNION ALL SELECT * FROM {STREAM}", "UNION"),
        ("SELECT * FROM {STREAM} EXCEPT SELECT * FROM {STREAM}", "UNION, INTERSECT and EXCEPT"),
        ("SELECT * FROM {STREAM} WHERE n IN (SELECT n + 1 FROM {STREAM})", "subquery over {STREAM}"),
        ("WITH t AS (SELECT n FROM {STREAM}) SELECT * FROM {STREAM} WHERE n IN t", "subquery over {STREAM}"),
        ("SELECT rowNumberInAllBlocks() AS n FROM {STREAM}", "rowNumberInAllBlocks() is refused"),
        ("SELECT file('notes.txt') AS s FROM {STREAM}", "file() is refused"),
        ("SELECT arrayMap(file, [s]) AS s FROM {STREAM}", "file() is refused"),
        ("SELECT * FROM file('notes.txt')", "table function file() is refused"),
        ("SELECT (SELECT * FROM url('file:///notes.txt')) AS s FROM {STREAM}", "table function url() is refused"),
        ("SELECT * FROM 'notes.csv'", 'unknown table "notes.csv"'),
        ("SELECT * FROM {STREAM} WHERE s IN `notes.csv`", '"notes.csv" is not a column'),
        ("SELECT * FROM {STREAM} WHERE n IN system.one", '"system.one" is not a column'),
        ("SELECT * FROM {STREAM} INTO OUTFILE 'notes.txt'", "INTO OUTFILE"),
        ("SELECT * FROM {STREAM} SETTINGS max_memory_usage = 0", 'setting "max_memory_usage" cannot be changed'),
        ("SELECT * FROM {STREAM}; SELECT 1", "Multi-statements are not allowed"),
        ("DROP TABLE {STREAM}", "must be one SELECT"),
        ("SELECT *, n AS __row FROM {STREAM}", '"__row" is reserved'),
        ("SELECT * EXCEPT STRICT (nope) FROM {STREAM}", '"nope" is not a column'),
        ("SELECT 1 AS n", "must select FROM {STREAM}"),
        ("SELECT lower(s AS s FROM {STREAM}", "Syntax error"),
        ("SELECT nope AS s FROM {STREAM}", "nope"),
        ("SELECT lower(n) AS s FROM {STREAM}", "lower"),
        ("SELECT [1] AS n FROM {STREAM}", "Array"),
        ("SELECT 1 AS n, 2 AS n FROM {STREAM}", '"n" is given two different values'),
    ],
)
def test_sql_that_cannot_work_row_by_row_is_refused_at_load(sql, problem):
    with pytest.raises(SetupError) as refusal:
        Sql(sql)
    assert problem in str(refusal.value)
    assert all(line.startswith("t.json: sql_transform: ") for line in refusal.value.problems)
    assert "/dev/fd" not in str(refusal.value)


def test_sql_that_drops_a_required_column_is_refused():
    with pytest.raises(SetupError, match='column "t" is required but not selected'):
        Sql("SELECT s FROM {STREAM}", {"t": {"type": "epoch", "format": "s", "primary": True}, "s": "string"})


def test_the_engine_ignores_the_hosts_zone_says_nothing_and_leaves_nothing_when_killed(tmp_path):
    program = """
import os, pathlib, sys
from tests.transform.sql_support import *
folder = write_dictionary(pathlib.Path(sys.argv[1]), "host,owner\\na,kim")
sql = Sql("SELECT toString(toDateTime(intDiv(0, n))) || dictGet('web_sites', 'owner', s) AS out FROM {STREAM}",
          dictionaries=folder)
print(sql({"n": 0}, {"n": 1, "s": "a"})[1]["out"], flush=True)
os._exit(0)
"""
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TZ": "Asia/Tokyo", "TMPDIR": str(scratch), "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", program, tmp_path], env=environment, cwd=scratch, capture_output=True)
    assert (done.stdout, done.stderr) == (b"1970-01-01 00:00:00kim\n", b"")
    assert list(scratch.iterdir()) == []
