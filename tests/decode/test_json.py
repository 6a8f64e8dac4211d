import json
import random

import pytest

from tests.decode.harness import column

ROWS = [{"id": n, "s": 'a "}]\n,{\\', "in": [{"id": 9}, {"id": [8]}]} for n in (1, 2, 3)]
SAVED = {
    "lines": lambda rows: "\n".join(map(json.dumps, rows)),
    "windows": lambda rows: "\ufeff" + "".join(json.dumps(row) + "\r\n" for row in rows),
    "blank lines and indents": lambda rows: "\n \n" + "\n\n\t".join(map(json.dumps, rows)) + "\n\n",
    "joined files": lambda rows: "".join(f"\ufeff{json.dumps(row)}\n" for row in rows),
    "array": json.dumps,
    "tight array": lambda rows: json.dumps(rows, separators=(",", ":")),
    "pretty array": lambda rows: "\ufeff" + json.dumps(rows, indent=2).replace("\n", "\r\n"),
    "array at the margin": lambda rows: json.dumps(rows, indent=0),
    "an array a line": lambda rows: "\n".join(json.dumps([row]) for row in rows),
    "pretty objects": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows),
    "pretty objects that touch": lambda rows: "".join(json.dumps(row, indent="\t") for row in rows),
    "objects at the margin": lambda rows: "\n".join(json.dumps(row, indent=0) for row in rows),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("count", [1, 3, 4500])
def test_json_saved_any_way_gives_the_same_rows(ingest, way, count):
    rows = [ROWS[0] | {"id": n} for n in range(count)]
    outcome = ingest().both(SAVED[way](rows).encode())
    assert outcome == ([{"id": row["id"], "s": row["s"]} for row in rows], [])


@pytest.mark.parametrize("payload", [None, b"", b"\n", b"[]", b" [\n] \r\n", b"\xef\xbb\xbf"])
def test_a_message_without_rows_gives_nothing(ingest, payload):
    assert ingest().messages(payload, payload) == ([], [])


@pytest.mark.parametrize(
    "bad",
    [
        *(b'{"id":', b'{"id":2,"s":"p\xe2t"}', b'{"id":2,"s":"cut', b'{"id":[', b'{"id":2,', b"{", b"}", b"42"),
        *(b"[INFO] started", b"[1,2]", b'{"id":2}}', b'{"id":2} x', b'{"id":2}\0'),
        b'{\n  "id": 2,,\n  "in": [\n    {"id": 9}\n  ]\n}',
        b'{\n  "id": 2,\n  "in":\n    {"id": 9}',
    ],
)
def test_a_bad_line_costs_only_itself(ingest, bad):
    outcome = ingest().both(b'{"id":1}\n' + bad + b'\n{"id":3}\n{"id":4}')
    assert (outcome.ids, outcome.raws) == ([1, 3, 4], [bad])


@pytest.mark.parametrize("between", [b",", b",\n  "])
@pytest.mark.parametrize(
    "bad", [b"null", b'"a,]"', b"[1]", b"oops", b'{"id":2,}', b'{"id":2', b'{"id":[2}', b'{"s":"\xff"}', b'{"id":NaN}']
)
def test_a_bad_element_costs_only_itself(ingest, bad, between):
    outcome = ingest().both(b"[" + between.join([bad, b'{"id":1}', bad, b'{"id":3}']) + b"]")
    assert (outcome.ids, outcome.raws) == ([1, 3], [bad, bad])


@pytest.mark.parametrize("rest", [b"", b",", b',{"id":'])
def test_an_array_that_is_cut_off_says_so(ingest, rest):
    outcome = ingest().both(b'[{"id":1}' + rest)
    assert (outcome.ids, len(outcome.rejects)) == ([1], 1)


def test_utf16_is_named(ingest):
    assert "UTF-16" in ingest().both('{"id":1}\n'.encode("utf-16")).hint


@pytest.mark.parametrize("way", ["lines", "blank lines and indents", "pretty array", "pretty objects", "tight array"])
def test_a_reject_from_a_file_has_its_line(ingest, way):
    bad = set(random.Random(1).sample(range(6000), 20))
    text = SAVED[way]([{"id": f"bad{n}" if n in bad else n, "s": "x" * 50} for n in range(6000)])
    lines = [text.count("\n", 0, text.rindex("{", 0, text.index(f'"bad{n}"'))) + 1 for n in sorted(bad)]
    assert [reject.origin.line for reject in ingest().file(text.encode()).rejects] == lines


@pytest.mark.parametrize("way", ["lines", "array", "pretty objects"])
def test_too_many_rows_refuse_the_message_but_not_a_file(ingest, way):
    data = SAVED[way](ROWS).encode()
    assert ingest(limits={"max_rows": 3}).messages(data).ids == [1, 2, 3]
    table = ingest(limits={"max_rows": 2})
    assert table.messages(data).refusal.code == "LIMIT_EXCEEDED"
    assert table.file(data).ids == [1, 2, 3]


def test_the_size_limit_holds_for_a_plain_message_and_for_a_row_of_a_file(ingest):
    table, long = ingest(limits={"max_decompressed_bytes": 100}), b'{"id":1,"s":"%s"}' % (b"x" * 500)
    assert table.messages(long).refusal.code == table.file(long, 10).refusal.code == "LIMIT_EXCEEDED"


def flattening(**settings):
    return {"flattening": {"active": True, "map_flattening_strategy": {"left": "."}, **settings}}


@pytest.mark.parametrize(
    ("settings", "flat"),
    [
        ({}, {"a.b": '[5,{"c":1.10}]', "a.d.e": "x", "f": "{}"}),
        ({"depth": 1}, {"a.b": '[5,{"c":1.10}]', "a.d": '{"e":"x"}', "f": "{}"}),
        (
            {"slice_flattening_strategy": {"left": "[", "right": "]"}},
            {"a.b[0]": "5", "a.b[1].c": "1.10", "a.d.e": "x", "f": "{}"},
        ),
    ],
)
def test_flattening_names_nested_values(ingest, settings, flat):
    rest = column("rest", "map", catch_all=True, elements=[{"type": "string"}] * 2)
    table = ingest(columns=[rest], format_details=flattening(**settings))
    assert table.both(b'{"a":{"b":[5,{"c":1.10}],"d":{"e":"x"}},"f":{}}').rows == [{"rest": flat}]


def test_flattening_leaves_an_object_to_the_columns_that_read_it_whole(ingest):
    columns = [column("a", "json"), column("a.b", "int8"), column("p", "int8", source={"from_json_pointers": ["/c/d"]})]
    outcome = ingest(columns=columns, format_details=flattening()).both(b'{"a":{"b":1},"c":{"d":2}}\n{"a":')
    assert (outcome.rows, outcome.raws) == ([{"a": {"b": 1}, "a.b": 1, "p": 2}], [b'{"a":'])


def test_flattening_leaves_alone_a_huge_name_that_leads_to_no_column(ingest):
    payload = json.dumps({"a": {"b": 1}, "k" * 500_000: dict.fromkeys(range(50_000), 1)}).encode()
    assert ingest(columns=[column("a.b", "int8")], format_details=flattening()).messages(payload) == ([{"a.b": 1}], [])


def test_a_reject_is_replayed_under_flattening_added_later(ingest):
    columns = [column("a.b", "int8", required=True)]
    rejects = ingest(columns=columns).messages(b'{"a":{"b":1}}').rejects
    assert ingest(columns=columns, format_details=flattening()).replay(rejects).rows == [{"a.b": 1}]


@pytest.mark.parametrize("way", SAVED)
def test_a_file_is_read_without_holding_more_than_a_row_or_two(ingest, way):
    data = SAVED[way]([ROWS[0] | {"id": n} for n in range(500)]).encode()
    assert ingest(limits={"max_decompressed_bytes": 500}).file(data, 300).ids == list(range(500))


def test_a_bad_object_among_pretty_ones_that_touch_costs_only_itself(ingest):
    outcome = ingest().both(b'{\n "id": 1\n}{\n "id": oops\n}{\n "id": 3\n}')
    assert (outcome.ids, outcome.raws) == ([1, 3], [b'{\n "id": oops\n}'])
