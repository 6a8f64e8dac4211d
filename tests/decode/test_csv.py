import csv
import io
import random

import pytest

from stream_ingest.errors import SetupError
from tests.decode.harness import column

BY_INDEX = [column("id", "int64", 0), column("s", "string", 1)]
CLEAN = 'id,s\n1,é\n2,"a,""b"""\n'
CLEAN_ROWS = [{"id": 1, "s": "é"}, {"id": 2, "s": 'a,"b"'}]


@pytest.fixture
def headed(ingest):
    return lambda columns=None, **details: ingest("csv", columns, format_details={"header": True, **details})


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        "\n,\n" + CLEAN.replace("\n", "\n\n,\n \n"),
        CLEAN.replace("id,s", '" ID ",S '),
        CLEAN.replace("\n2", "\nid,s\n2"),
        CLEAN.replace("\n2", "\n\ufeffid,s\n2"),
        CLEAN.replace("\n", ",,\n"),
        '"id", "s"\n1, é\n2, "a,""b"""',
        's,other,id\n"é",x,"1"\n"a,""b""",,2',
    ],
)
def test_csv_saved_another_way_gives_the_same_rows(headed, text):
    assert headed().both(text.encode()) == (CLEAN_ROWS, [])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"id;s\n1;a\n", 'the delimiter seems to be ";"'),
        (b'"id"\t"s"\n"1"\t"a"\n', 'the delimiter seems to be "\\t"'),
        (b"Orders, May\n\nid,s\n1,a\n", "set format_details.skip_head to 2"),
        (b"sep=;\nid;s\n1;a\n", '";"; set format_details.delimiter to it; the header seems to be on line 2'),
        (b"1,a\n2,b\n", "the first line must name the columns"),
        (b"id\nid,s\n1,a\n", "title line"),
        (b"id,s,ID\n1,a,2\n", "rename one"),
        (CLEAN.encode("utf-16"), 'set format_details.encoding to "utf-16"'),
        (b"id,s\n1,\xe9\n", "windows-1252"),
    ],
)
def test_a_layout_that_does_not_fit_is_named(headed, data, cause):
    outcome = headed().both(data)
    assert not outcome.rows
    assert cause in outcome.hint


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16", "utf-16-be", "utf-8-sig"])
def test_an_encoding_is_read_and_its_rejects_replay(headed, encoding):
    outcome = headed(encoding=encoding).both((CLEAN + "é,x").encode(encoding))
    assert outcome.rows == CLEAN_ROWS
    assert headed([column("id", "string")], encoding=encoding).replay(outcome.rejects).ids == ["é"]


def test_one_row_a_message_is_read_like_any_other(ingest):
    table = ingest("csv", BY_INDEX, format_details={"skip_comments": True})
    payloads = [b"1,a", b'2,"b,c"\r\n', b'3,"open', b'4,"d"', b"#5,e", b",", None, b'6,"f\ng"', b"7,h\n8,i", b"9;j"]
    outcome = table.messages(*payloads, b"\xef\xbb\xbf10,k", b"11,\xff")
    assert [row["s"] for row in outcome.rows] == ["a", "b,c", "d", "f\ng", "h", "i", "k"]
    assert outcome.raws == [b'3,"open', b"9;j", b"11,\xff"]
    assert 'seems to be ";"' in outcome.rejects[1].errors[0].hint
    records = table.reader.decoder.singles(payloads, [None] * len(payloads))
    assert list(map(bool, records[:4])) == [True, True, False, True]


def test_half_a_surrogate_pair_costs_only_its_row(ingest):
    outcome = ingest("csv", BY_INDEX, format_details={"encoding": "raw_unicode_escape"}).both(b"1,a\n2,\\ud800\n3,c")
    assert (outcome.ids, outcome.raws) == ([1, 3], [b"2,\\ud800"])


def test_every_format_detail_applies(ingest):
    details = {"delimiter": 9, "quote": "'", "escape": "\\", "comment": ";", "skip_comments": True, "skip_head": 2}
    data = b"title 'x\n\n;it's\n1\t'it\\'s\t\\\\'\n2\tC:\\dir\n3\t'a\n;b'\n"
    outcome = ingest("csv", BY_INDEX, format_details=details).both(data)
    assert ([row["s"] for row in outcome.rows], outcome.rejects) == (["it's\t\\", "C:\\dir", "a\n;b"], [])


def test_a_short_row_is_fine_by_index_but_never_shifted_under_a_header(ingest, headed):
    table = ingest("csv", [*BY_INDEX, column("far", "string", 2000, default="d")])
    assert table.both(b"1,a").rows == [{"id": 1, "s": "a", "far": "d"}]
    outcome = headed().both(b"id,x,s\n1,x,a\n2,b\n3,x,c,d\n4,x,e")
    assert (outcome.ids, outcome.raws) == ([1, 4], [b"2,b", b"3,x,c,d"])
    assert outcome.rejects[1].errors[0].message == "the row has 4 cells, but the header has 3"


@pytest.mark.parametrize("later", [b"4,d", b'4,"d"', b'4,"d\ne"'])
@pytest.mark.parametrize("bad", [b'2,"open', b'2,"a"b', b'"2,b', b'2,"a""'])
def test_broken_quoting_never_swallows_its_neighbours(ingest, headed, bad, later):
    body = b"1,a\n" + bad + b"\n3,c\n" + later + b'\n5,5" disk\n'
    for outcome in (headed().both(b"id,s\n" + body), ingest("csv", BY_INDEX).both(body)):
        assert (outcome.ids, outcome.raws) == ([1, 3, 4, 5], [bad])


def test_two_stray_quotes_do_not_silently_make_one_row_of_three(headed):
    outcome = headed().both(b'id,s,t\n1,"a,x\n2,b,x\n3,c",x\n4,d,x\n')
    assert (outcome.ids, outcome.raws) == ([4], [b'1,"a,x\n2,b,x\n3,c",x'])
    assert "stray quote" in outcome.hint


def test_a_reject_has_its_line_and_replays_under_its_own_header(headed):
    outcome = headed().file(b'S,id\r\n"a\r\nb",1\r\n\r\n"c\r\nd",x\r\n')
    assert (outcome.raws, outcome.rejects[0].origin.line) == ([b'"c\r\nd",x'], 5)
    fixed = headed([column("id", "string"), column("s", "string")])
    assert fixed.replay(outcome.rejects).rows == [{"id": "x", "s": "c\r\nd"}]


def test_the_row_limit_counts_rows_and_not_lines(ingest):
    table = ingest("csv", BY_INDEX, limits={"max_rows": 2})
    assert table.messages(b'1,"a\n\n\n"\n2,b\n').ids == [1, 2]
    assert table.messages(b"1,a\r2,b\r3,c").refusal.code == "LIMIT_EXCEEDED"


def test_columns_that_no_cell_could_reach_fail_at_load(ingest):
    with pytest.raises(SetupError, match='needs "header": true'):
        ingest("csv")


@pytest.mark.parametrize("seed", range(4))
def test_whatever_the_csv_module_writes_is_read_back(headed, seed):
    rng = random.Random(seed)
    rows = [{"id": n, "s": "".join(rng.choices('ab é,;"\n\r\\#', k=rng.randrange(40)))} for n in range(4500)]
    writer = csv.DictWriter(text := io.StringIO(), ["s", "id"], delimiter=",;"[seed % 2], quoting=seed // 2)
    writer.writeheader()
    writer.writerows(rows)
    assert headed(delimiter=",;"[seed % 2]).both(text.getvalue().encode()) == (rows, [])


def cells_by_the_csv_module(line, delimiter, quote):
    try:
        return next(csv.reader([line], delimiter=delimiter, quotechar=quote, strict=True))
    except csv.Error:
        return None


@pytest.mark.parametrize(("delimiter", "quote"), [(",", '"'), ("\t", '"'), (";", "'"), ("t", '"'), ('"', "'")])
def test_the_quick_reading_of_quotes_agrees_with_the_csv_module(ingest, delimiter, quote):
    details = {"delimiter": delimiter, "quote": quote}
    decoder, rng = ingest("csv", BY_INDEX[:1], format_details=details).reader.decoder, random.Random(0)
    spelling = str.maketrans({",": delimiter, "Q": quote})

    pieces = ["a", "é", ",", ",", "Q", "QQ", ",Qb,cQ,", ",QQ,", ",QQQQ,", "Q,Q", "\0", "\\", "\t", '"', "\\u0041"]
    for _ in range(3000):
        frames = rng.choices(["1,{}", "Q1{}Q", "Q1Q,{}"], k=rng.randrange(1, 4))
        lines = [frame.format("".join(rng.choices(pieces, k=rng.randrange(5)))).translate(spelling) for frame in frames]
        records = decoder.singles([line.encode() for line in lines], [None] * len(lines))
        assert [record and decoder.parse(record, ()) for record in records] == [
            cells_by_the_csv_module(line, delimiter, quote) for line in lines
        ]


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_the_quick_reading_of_lines_with_every_cell_quoted_agrees_with_the_csv_module(ingest, delimiter):
    decoder, rng = ingest("csv", BY_INDEX[:1], format_details={"delimiter": delimiter}).reader.decoder, random.Random(0)
    usual = ['"a"', '""', '","', '"é\\"', '"\t"', '",a,"']
    odd = ["null", "1", "", '"', '"a""b"', '"a" ', '"",""', '""","""']
    for _ in range(2000):
        rows = [
            ['"1"', *(rng.choice(odd if rng.random() < 0.05 else usual) for _ in range(7))]
            for _ in range(rng.randrange(1, 4))
        ]
        lines = [",".join(row).replace(",", delimiter) for row in rows]
        records = decoder.singles([line.encode() for line in lines], [None] * len(lines))
        found = [record and decoder.parse(record, ()) for record in records]
        assert found == [cells_by_the_csv_module(line, delimiter, '"') for line in lines]
