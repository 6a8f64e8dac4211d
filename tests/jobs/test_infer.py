import gzip
import json
import random
import subprocess
import sys
import time

import pytest

from stream_ingest import jsontext
from stream_ingest.decode import sample_payload
from stream_ingest.errors import RunError
from stream_ingest.jobs.infer import infer_transform
from tests.decode.harness import Ingest, Pipe, container, record

YEAR = time.gmtime().tm_year
CSV = f"When,Count,Note\n{YEAR}-01-02 03:04:05,1,a b\n{YEAR}-01-03 03:04:05,-,c\n"
CSV_ROWS = [
    {"When": f"{YEAR}-01-02T03:04:05Z", "Count": 1, "Note": "a b"},
    {"When": f"{YEAR}-01-03T03:04:05Z", "Count": None, "Note": "c"},
]


@pytest.fixture
def inferred(tmp_path):
    """The columns by name, the rows and the notes, after checking that the transform passes on the file."""

    def infer(data, encoding="utf-8", rejects=0):
        data = data.encode(encoding) if isinstance(data, str) else data
        proposal = infer_transform(Pipe(data, 4096), "file", "t", encoding)
        (path := tmp_path / "t.json").write_bytes(jsontext.encode(proposal.transform))
        table = Ingest(path)
        outcome = table.file(data)
        assert (len(outcome.rows), len(outcome.rejects)) == (proposal.rows, rejects)
        assert table.messages(sample_payload(table.pipeline.documents[0])) == (outcome.rows[:1], [])
        columns = {column["name"]: column["datatype"] for column in proposal.transform["settings"]["output_columns"]}
        return columns, outcome.rows, proposal.notes

    return infer


def lines(rows):
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize(
    ("values", "datatype"),
    [
        ([1, "-2", None], {"type": "int64"}),
        ([1, 2**63], {"type": "uint64"}),
        ([1, 2**64 + 1], {"type": "string"}),
        ([1, 2.5, 0.1 + 0.2], {"type": "double"}),
        (["0.12345678901234567890123"], {"type": "string"}),
        (["1", "007"], {"type": "string"}),
        (["-", 1, "N/A", ""], {"type": "int64", "null_values": ["-", "N/A"]}),
        (["NO", "NA", "-"], {"type": "string", "null_values": ["-"]}),
        ([True, "FALSE"], {"type": "boolean"}),
        (["192.0.2.1", "::1"], {"type": "ip"}),
        (["0b6f3c1e-52d4-4a7b-9c38-7e1d2f4a5b60"], {"type": "uuid"}),
        ([[1], [], [2.5]], {"type": "array", "elements": [{"type": "double"}]}),
        ([[{"a": 1}]], {"type": "json"}),
        ([{"a": 1}, 2], {"type": "json"}),
        ([{str(n): n} for n in range(200)], {"type": "json"}),
        ([*range(3000), "late surprise"], {"type": "string"}),
        ([1750000000, None], {"type": "epoch", "format": "s", "resolution": "s"}),
        (["1750000000.25", None], {"type": "epoch", "format": "s", "resolution": "ms"}),
        ([1750000000123456, None], {"type": "epoch", "format": "us", "resolution": "us"}),
        (["01/02/2001", "01/13/2001"], {"type": "datetime", "format": "1/2/2006", "resolution": "s"}),
        (["1.2.2001", "13.02.2001"], {"type": "datetime", "format": "2.1.2006", "resolution": "s"}),
        (["2001-02-03", "3 Feb 2001 10:00:00.5"], {"type": "datetime", "format": "auto", "resolution": "ms"}),
    ],
    ids=lambda value: json.dumps(value)[:50],
)
def test_a_type_is_proposed_only_if_it_holds_every_value(inferred, values, datatype):
    assert inferred(lines({"at": value} for value in values))[0] == {"at": datatype}


def test_an_order_of_day_and_month_is_never_guessed(inferred):
    columns, _, notes = inferred("day,n\n01/02/2025,1\n03/04/2025,2\n")
    assert columns["day"] == {"type": "string"}
    assert '"2/1/2006" (day first) or "1/2/2006"' in notes[0]


def test_the_primary_is_a_recent_time_that_every_row_has(inferred):
    now = int(time.time())
    row = {"born": "1980-01-01", "closed_at": now, "seen_at": now, "size": now}
    columns, _, notes = inferred(lines([row, row | {"closed_at": None}]))
    assert [name for name, datatype in columns.items() if datatype.get("primary")] == ["seen_at"]
    assert (columns["size"], notes) == ({"type": "int64"}, [])
    assert "over 3650 days old" in inferred('{"time":"1980-01-01"}')[2][0]


def test_nested_and_awkward_keys_become_columns(inferred):
    row = {"geo": {"a/b": 1, "in": {"x": 2}}, "geo_a/b": 3, 'q"\n': 4, "": 5, "sql_transform": 6}
    expected = {"geo_a/b": 1, "geo_in_x": 2, "geo_a/b_2": 3, "q__": 4, "unnamed": 5, "sql_transform": 6}
    assert inferred(gzip.compress(json.dumps([row], indent=2).encode()))[1] == [expected]


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        *(CSV.replace(",", delimiter) for delimiter in ";\t|"),
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "Report, first quarter\n\n" + CSV,
        "Report,,\n,,\n" + CSV + ",,\n",
        "sep=;\n" + CSV.replace(",", ";"),
        "# exported\n" + CSV + "# end\n",
        CSV.replace("\n", ",\n"),
    ],
)
def test_csv_saved_another_way_gives_the_same_rows(inferred, text):
    assert inferred(text)[1] == CSV_ROWS


@pytest.mark.parametrize("agent", ["Mozilla/5.0 (X11; Linux)", 'curl (a, \\"b\\"; c)'])
def test_a_log_parted_by_spaces_is_not_cut_at_what_its_quoted_cells_hold(inferred, agent):
    _, rows, _ = inferred("".join(f'{YEAR}-01-02T03:04:0{n}Z web 200 {n} "GET / HTTP/2" "{agent}"\n' for n in range(3)))
    assert list(rows[2].values())[1:] == ["web", 200, 2, "GET / HTTP/2", agent.replace("\\", "")]


def test_csv_without_usable_names_is_read_by_position(inferred):
    assert inferred("1,a\n2,b,c\n")[1][1] == {"column_1": 2, "column_2": "b", "column_3": "c"}
    assert inferred(",a,A\n1,2,3\n")[1] == [{"column_1": 1, "a": 2, "A": 3}]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_and_then_read(inferred, encoding):
    with pytest.raises(RunError, match="--encoding"):
        inferred("n,café\n1,é\n".encode(encoding))
    assert inferred("n,café\n1,é\n", encoding)[1] == [{"n": 1, "café": "é"}]


def test_rows_that_no_transform_could_read_are_pointed_out(inferred):
    assert "the first is on line 2" in inferred('{"a":1}\n{"a":\n{"a":3}', rejects=1)[2][0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"[]", "no rows"),
        (b"a,b\n", "no rows"),
        (gzip.compress(b"a,b\n1,2")[:-4], "cut off"),
        (container(record(), []), "Avro"),
    ],
    ids=range(5),
)
def test_a_file_with_nothing_to_learn_from_is_an_error(inferred, data, cause):
    with pytest.raises(RunError, match=cause):
        inferred(data)


def test_any_mix_of_values_gives_a_transform_that_accepts_them(inferred):
    pool = [0, -1, 2**63, 1e300, 1.5, True, None, "", " ", "-", "NaN", "null", " 1", "1e999", "yes", "::", "x", [], {}]
    pool += [1750000000, "1750000000123", f"{YEAR}-01-02", f" {YEAR}-01-02T03:04:05+02:00 ", "13/01/2025", "1/2/2025"]
    pool += [[None, 1], ["-"], [[1]], {"t": 1750000000}, {"t": "-"}, {"0": None}]
    rng = random.Random(5)
    for _ in range(40):
        choices = {f"time{n}": rng.sample(pool, rng.randrange(1, 4)) for n in range(10)}
        rows = [{name: rng.choice(values) for name, values in choices.items()} for _ in range(6)]
        assert len(inferred(lines(rows))[1]) == 6


def test_the_command_prints_a_transform_that_passes_try(tmp_path):
    def run(*arguments, **options):
        command = [sys.executable, "-m", "stream_ingest", *arguments]
        return subprocess.run(command, capture_output=True, check=True, cwd=tmp_path, **options).stdout

    (tmp_path / "t.json").write_bytes(run("infer", "-", input=gzip.compress(CSV.encode())))
    assert list(map(json.loads, run("try", "t.json", "-", input=CSV.encode()).splitlines())) == CSV_ROWS
