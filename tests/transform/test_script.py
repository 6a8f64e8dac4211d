import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from stream_ingest.errors import SetupError
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.script import Script
from tests.transform.sql_support import make_document


def script(source, result="string", given="string"):
    return Script(make_document({"out": {"type": result, "script": source}, "a": given}), 0)


def run(source, value=None, **types):
    compiled = script(source, **types)
    return compiled(*[value] * len(compiled.reads))


@pytest.mark.parametrize(
    ("source", "value", "expected"),
    [
        ("row['a'] + ':' + 80", "db", "db:80"),
        ("row.a; // as it is", "a\0é😀", "a\0é😀"),
        ("row.a * 2;", 2**40, 2**41),
        ("row.a / 2", 1, 0.5),
        ("!row.a", None, True),
        ("row.missing", None, None),
        ("{k: [row.a.x, undefined], t: new Date(0)}", {"x": 1}, {"k": [1, None], "t": "1970-01-01T00:00:00.000Z"}),
        ("const parts = row.a.split('/'); parts[1]", "x/y", "y"),
        ("if (row.a) return 'yes'; return 'no'", 0, "no"),
        ("new Date(row.a)", "2025-06-15T15:06:40.120456Z", datetime(2025, 6, 15, 15, 6, 40, 120000, UTC)),
        ("row.a", 2**64 - 1, 2**64 - 1),
        ("`${row.a}`", 2**53 + 1, "9007199254740993"),
        ("[row.a[0] - 1n, row.a[1], row.a[2] + 1]", [-(2**62), "1" * 20, 1e20], [-(2**62) - 1, "1" * 20, 10**20]),
    ],
)
def test_a_script_gives_its_value(source, value, expected):
    result = run(source, value)
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("source", "reads"),
    [
        ("row['a'] + row[\"early\"] + row.b.length", (0, 1, 4)),
        ("row?.b + row.late + row.out", (4,)),
        ("1", ()),
        ("row['a' + '']", (0, 1, 4)),
        ("Object.keys(row)", (0, 1, 4)),
        ("row.hasOwnProperty('b')", (0, 1, 4)),
        ("eval('ro' + 'w.b')", (0, 1, 4)),
    ],
)
def test_a_script_reads_only_what_it_names_among_the_columns_it_may_see(source, reads):
    calculated = {"type": "string", "script": "1"}
    columns = {"a": "string", "early": calculated, "out": calculated | {"script": source}, "late": calculated}
    assert Script(make_document(columns | {"b": "string"}), 2).reads == reads


@pytest.mark.parametrize("source", ["row[", "1) + (2", "return )"])
def test_a_syntax_error_is_found_at_load(source):
    with pytest.raises(SetupError, match="script: SyntaxError"):
        script(source)


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        ("null.x", "TypeError"),
        ("(() => { throw 'no' })()", "script: no"),
        ("(() => { try { for (;;); } catch { return 1 } })()", "ran longer than"),
        ("/(a+)+$/.test('a'.repeat(40) + 'b')", "ran longer than"),
        ("new Uint8Array(2 ** 30).length", "64 MiB of memory"),
        ("(function again() { again() })()", "call stack"),
        ("0 / 0", "the result is NaN"),
        ("[1 / 0]", "the result is Infinity"),
        ("new Date('soon')", "invalid Date"),
        ("[new Date(NaN)]", "invalid Date"),
        ("new Date(8e15)", "cannot be stored"),
        ("'\\ud800'", "cannot be stored"),
        ("new Map()", "a Map cannot be"),
        ("2 ** 53 + 1", "calculate with BigInt"),
        ("require('fs')", "require is not defined"),
        ("std.open('notes.txt')", "std is not defined"),
        ("fetch('')", "fetch is not defined"),
    ],
)
def test_trouble_fails_one_row_and_the_script_goes_on(trouble, reason):
    compiled = script(f"row.a ? {trouble} : 7", result="int64")
    with pytest.raises(BadValue) as failure:
        compiled(True)
    assert reason in failure.value.reason
    assert compiled(False) == 7


def test_digits_are_never_lost_silently():
    with pytest.raises(BadValue) as failure:
        run("row.a + 1", 2**63)
    assert "BigInt" in failure.value.hint
    assert run("row.a", Decimal("19.90"), given="decimal") == 19.9
    with pytest.raises(BadValue, match="more digits"):
        run("row.a", Decimal("12345678901234567890.12"), given="decimal")


@pytest.mark.parametrize(
    "place",
    ["globalThis", "Math", "Object.prototype", "JSON.parse", "Date", "Object.getPrototypeOf([].values())", "row"],
)
def test_nothing_passes_from_one_row_to_the_next(place):
    compiled = script(f"var seen = {place}.kept; try {{ {place}.kept = row.a }} catch {{}}; seen")
    assert [compiled("first"), compiled("second")] == [None, None]


@pytest.fixture
def far_from_utc(monkeypatch):
    monkeypatch.setenv("TZ", "XXX-9")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    "source",
    [
        "new Date(2025, 0, 2, 3)",
        "new Date('2025-01-02T03:00:00')",
        "new Date('2025-01-02 03:00:00')",
        "new Date('2025-01-02T05:00:00+02:00')",
        "new Date('Jan 2, 2025 3:00 AM')",
        "new Date('Thu, 02 Jan 2025 04:00:00 +0100')",
        "new Date(Date.parse('2025/01/02 03:00'))",
        "new Date(new Date('2025-01-02').setHours(3))",
        "new Date(new Date('Jan 2 2025').setHours(3))",
        "new Date(Date.UTC(2025, 0, 2, new Date(3 * 3600e3).getHours(), new Date().getTimezoneOffset()))",
        "new Date(String(new Date(1735786800000)).replace(' GMT+0000', ''))",
    ],
)
def test_local_time_is_utc_whatever_the_host_says(far_from_utc, source):
    assert run(source) == datetime(2025, 1, 2, 3, tzinfo=UTC)


def test_a_script_runs_on_any_thread():
    compiled = script("row.a + 1")
    assert compiled(0) == 1
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(compiled, range(50))) == list(range(1, 51))
