"""Finding a reject's bad fields in its raw row."""

import random

import pytest

from stream_ingest.model import FieldError, Origin
from stream_ingest.transform.loader import parse_document
from stream_ingest.web.fields import bad_spans
from tests.rejects.support import reject


def marked(raw, source=None, kind="json", names="", **details):
    column = {"name": "bytes", "datatype": {"type": "uint64", "source": source}}
    settings = {"output_columns": [column], "format_details": details}
    document, _ = parse_document({"type": kind, "settings": settings}, "t.json")
    bad = reject(0, errors=[FieldError("bytes", "x", "")], origin=Origin(context={"header": names}))
    return [raw[start:end] for start, end in bad_spans(raw, bad, document)]


@pytest.mark.parametrize(
    ("raw", "source", "expected"),
    [
        ('{"a":"x","b":{"bytes":"x"},"bytes" : "x"}', None, '"bytes" : "x"'),
        ('{"bytes":1,"b\\u0079tes":"x"}', None, '"b\\u0079tes":"x"'),
        ('{"a":"\\",{","bytes":[1,{"b":2}],"c":{}}', None, '"bytes":[1,{"b":2}]'),
        ('{"a":[{"b":"x"},{"b": "x"}]}', {"from_json_pointers": ["/a/1/b"]}, '"b": "x"'),
        ('{"a":{"b":"x"}}', {"from_input_field": "a.b"}, '"b":"x"'),
    ],
)
def test_a_json_field_is_marked_where_the_transform_reads_it(raw, source, expected):
    assert marked(raw, source) == [expected]


def test_a_csv_cell_is_marked_by_header_or_index():
    assert marked('"a;x";x;"x"', None, "csv", 'a;b;" Bytes"', delimiter=";", header=True) == ['"x"']
    assert marked('x,,"x"', {"from_input_index": 2}, "csv") == ['"x"']


def test_broken_text_never_fails():
    chance = random.Random(1)
    for _ in range(500):
        raw = "".join(chance.choices([*'{}[],:"\\ \n', '"bytes"', "x"], k=chance.randrange(20)))
        assert all(part in raw for kind in ("json", "csv") for part in marked(raw, kind=kind))
