import gzip
import io
import json
import random

import pytest

from stream_ingest.errors import SetupError
from stream_ingest.model import to_bytes
from stream_ingest.pipeline import DuplicateWindow
from tests.documents import NOW, collect, document, messages, pipeline, process

PRIMARY = {"type": "epoch", "format": "s", "primary": True}
TEXT_MAP = {"type": "map", "elements": [{"type": "string"}, {"type": "string"}]}
DAY = 86_400


@pytest.fixture
def ids(tmp_path):
    return pipeline(tmp_path, document({"id": "int64", "s": "string"}))


def test_a_bad_line_costs_only_itself_and_keeps_its_bytes(ids):
    outcome = process(ids, [b'{"id":1}\n{"id":2,"s":"p\xe2t"}\n{"id":\n{"id":3}', {"id": 4}])
    assert [row["id"] for row in outcome.rows] == [1, 3, 4]
    assert [(r.origin.offset, r.origin.row, to_bytes(r.raw, r.raw_encoding)) for r in outcome.rejects] == [
        (0, 1, b'{"id":2,"s":"p\xe2t"}'),
        (0, 2, b'{"id":'),
    ]


def test_messages_without_rows_are_skipped_and_counted(ids):
    outcome = process(ids, [None, b"", b"\n", b"[]"])
    assert (outcome.rows, outcome.rejects, outcome.tally.skipped) == ([], [], 4)


def test_long_integers_keep_every_digit(ids):
    outcome = process(
        ids, [b'{"id":9007199254740993,"s":18446744073709551617}', b'{"id":"9007199254740993","s":1.10}'] * 400
    )
    assert outcome.rows[-2:] == [{"id": 2**53 + 1, "s": "18446744073709551617"}, {"id": 2**53 + 1, "s": "1.10"}]


def test_every_row_ends_exactly_one_way_and_in_order(tmp_path):
    chance, payloads, good, bad = random.Random(5), [], [], 0
    for _ in range(300):
        lines = []
        for _ in range(chance.choice((1, 1, 1, 3, 400))):
            spoilt = chance.random() < 0.1
            lines.append(json.dumps({"id": "x" if spoilt else len(good)}))
            good, bad = good if spoilt else [*good, len(good)], bad + spoilt
        payloads.append(chance.choice((bytes, gzip.compress))("\n".join(lines).encode()))
    names = [chance.choice((None, [("x-hdx-transform", b"other")])) for _ in payloads]
    both = pipeline(tmp_path, document({"id": "int64"}, is_default=True), document({"id": "uint32"}, name="other"))
    outcome = process(both, payloads, headers=names)
    assert [row["id"] for row in outcome.rows] == good
    assert len({reject.id for reject in outcome.rejects}) == bad == outcome.tally.rejected


def test_a_reject_lists_every_bad_column(tmp_path):
    columns = {"a": "int8", "b": "string", "c": "boolean"}
    [reject] = process(pipeline(tmp_path, document(columns)), [{"a": 300, "b": "fine", "c": "maybe"}]).rejects
    assert [(error.column, error.value) for error in reject.errors] == [("a", "300"), ("c", "maybe")]


def test_a_reject_has_the_same_id_when_read_again_but_not_from_a_recreated_topic(ids):
    first, again, recreated = (messages([{"id": "x"}]) for _ in range(3))
    recreated.timestamps = [NOW * 1000 + 1]
    one, two, three = (collect(ids.process(run)).rejects[0].id for run in (first, again, recreated))
    assert one == two != three


def test_the_header_picks_the_transform_and_an_unknown_name_is_a_reject(tmp_path):
    both = pipeline(tmp_path, document({"a": "string"}, is_default=True), document({"b": "string"}, name="second"))
    headers = [None, [("x-hdx-transform", b"second")], [("x-hdx-transform", b"secnd")]]
    outcome = process(both, [{"a": "1", "b": "2"}] * 3, headers=headers)
    assert outcome.rows == [{"a": "1"}, {"b": "2"}]
    [reject] = outcome.rejects
    assert (reject.code, reject.origin.row) == ("UNKNOWN_TRANSFORM", None)
    assert 'try "second"' in reject.errors[0].hint


def test_dropped_headers_leave_rejects_too(tmp_path):
    dropping = pipeline(tmp_path, document({"id": "int64"}), drop_headers=["authorization"])
    [reject] = process(dropping, [{"id": "x"}], headers=[[("authorization", b"secret"), ("trace", b"1")]]).rejects
    assert reject.origin.header_pairs() == [("trace", b"1")]


@pytest.mark.parametrize(
    ("moment", "code"),
    [
        (NOW - 30 * DAY, None),
        (NOW - 30 * DAY - 1, "EVENT_TOO_OLD"),
        (NOW + DAY, None),
        (NOW + DAY + 1, "EVENT_TOO_NEW"),
        (None, "NOT_NULL_CONSTRAINT_VIOLATION"),
    ],
)
@pytest.mark.parametrize("suppress", [False, True])
def test_the_primary_must_lie_within_the_ages(tmp_path, moment, code, suppress):
    columns = {"at": PRIMARY | {"suppress": suppress}, "id": "int8"}
    aged = pipeline(tmp_path, document(columns), cold_data_max_age_days=30, max_future_days=1)
    outcome = process(aged, [{"at": moment}])
    assert [reject.code for reject in outcome.rejects] == ([code] if code else [])
    assert [("at" in row) for row in outcome.rows] == ([] if code else [not suppress])


def test_seconds_in_a_milliseconds_column_are_too_old_and_the_hint_says_why(tmp_path):
    [reject] = process(pipeline(tmp_path, document({"at": PRIMARY | {"format": "ms"}})), [{"at": NOW}]).rejects
    assert reject.reason == "event primary too old"
    assert '"s"' in reject.errors[0].hint


def test_a_nulled_column_leaves_a_warning_with_its_value(tmp_path):
    columns = {"n": "uint32", "m": "uint32", "id": {"type": "int64", "required": True}}
    lenient = pipeline(tmp_path, document(columns, on_error="null"))
    outcome = process(lenient, [{"n": -4, "m": "x", "id": 1}, {"n": -4, "id": "x"}, {"n": -4}])
    assert outcome.rows == [{"n": None, "m": None, "id": 1}]
    assert [(r.outcome, r.code, [(e.column, e.value) for e in r.errors]) for r in outcome.rejects] == [
        ("nulled", "TRANSFORM_EVALUATION_ERROR", [("n", "-4"), ("m", "x")]),
        ("rejected", "NOT_NULL_CONSTRAINT_VIOLATION", [("id", "x"), ("n", "-4")]),
        ("rejected", "NOT_NULL_CONSTRAINT_VIOLATION", [("id", None)]),
    ]


def test_catch_rejects_and_catch_all_keep_what_no_column_took(tmp_path):
    columns = {"n": "uint32", "bad": TEXT_MAP | {"catch_rejects": True}, "rest": TEXT_MAP | {"catch_all": True}}
    outcome = process(pipeline(tmp_path, document(columns)), [b'{"n":-4,"x":1.50,"y":{"z":[1]}}'])
    assert outcome.rows == [{"n": None, "bad": {"n": "-4"}, "rest": {"x": "1.50", "y": '{"z":[1]}'}}]


def test_sources_virtual_columns_and_automatic_values(tmp_path):
    columns = {
        "at": {"type": "datetime", "format": "02/01", "source": {"from_automatic_value": "current_time"}},
        "topic": {"type": "string", "source": {"from_automatic_value": "kafka_topic"}},
        "first": {"type": "string", "source": {"from_input_fields": ["missing", "b"]}},
        "item": {"type": "int32", "source": {"from_json_pointers": ["/items/1/id"]}},
        "b": {"type": "string", "virtual": True, "default": "constant"},
    }
    outcome = process(pipeline(tmp_path, document(columns)), [{"b": "given", "items": [{}, {"id": 5}]}])
    assert outcome.rows == [
        {"at": "2025-06-15T15:06:40Z", "topic": "raw", "first": "given", "item": 5, "b": "constant"}
    ]


@pytest.mark.parametrize("where", [b'"s"', b'"unread"'])
def test_deep_nesting_is_refused_in_any_field_before_and_after_learning(ids, where):
    deep = b"{" + where + b":" + b"[" * 100_000 + b"]" * 100_000 + b"}"
    for _ in range(2):
        outcome = process(ids, [deep, *[b'{"id":1,"s":[1],"unread":[1]}'] * 600])
        assert [reject.code for reject in outcome.rejects] == ["LIMIT_EXCEEDED"]


def test_a_large_key_on_very_many_rows_is_refused_whole(ids):
    outcome = process(ids, [b"{}\n" * 5000], keys=[b"k" * 500_000])
    assert [(reject.code, reject.origin.row) for reject in outcome.rejects] == [("LIMIT_EXCEEDED", None)]
    assert not outcome.rows


def test_a_cut_off_file_is_kept_whole_if_none_of_it_was_used(ids):
    data = gzip.compress(b'{"id":1}\n')[:12]
    [reject] = collect(ids.process_file(io.BytesIO(data), "rows.gz")).rejects
    assert (reject.reason, to_bytes(reject.raw, reject.raw_encoding)) == ("unexpected EOF", data)


def test_all_faults_of_a_transform_are_reported_together(tmp_path):
    columns = {"sent_at": "datetme", "n": {"type": "int8", "default": "x", "requird": True}}
    with pytest.raises(SetupError) as refusal:
        pipeline(tmp_path, document(columns, compression="gzp"))
    text = str(refusal.value)
    assert f'{tmp_path}/events.json: column "sent_at": unknown type "datetme"; try "datetime"' in text
    assert 'column "n": unknown key "requird"; try "required"' in text
    assert 'column "n": default "x" does not suit' in text
    assert "gzp" in text


def screened(keyed, window, run):
    batches = list(keyed.process(run))
    for batch in batches:
        window.screen(batch)
    return collect(batches)


def test_the_first_row_with_a_key_wins_and_later_ones_point_to_it(tmp_path):
    keyed = pipeline(tmp_path, document({"a": "int8", "b": "string"}, unique_key=["a", "b"]))
    rows = [{"a": 1, "b": "x"}, {"a": 1, "b": "y"}, {"a": "1", "b": "x"}, {"a": 1}, {"a": 1}]
    outcome = screened(keyed, DuplicateWindow(10), messages(rows, first_offset=40))
    assert [(r.origin.offset, r.code, r.reason) for r in outcome.rejects] == [
        (42, "DUPLICATE_ROW", "duplicate of offset 40, row 0")
    ]


def test_a_transform_without_a_key_repeats_rows_beside_one_with_a_key(tmp_path):
    keyed, free = document({"a": "int8"}, name="keyed", unique_key="a"), document({"a": "int8"}, name="free")
    headers = [[("x-hdx-transform", name)] for name in (b"keyed", b"free") * 2]
    outcome = screened(pipeline(tmp_path, keyed, free), DuplicateWindow(10), messages([{"a": 1}] * 4, headers=headers))
    assert (outcome.rows, [reject.origin.offset for reject in outcome.rejects]) == ([{"a": 1}] * 3, [2])


def test_a_window_rebuilt_from_its_start_still_knows_the_last_rows(tmp_path):
    keyed, size = pipeline(tmp_path, document({"a": "int32"}, unique_key="a")), 20
    chance = random.Random(1)
    keys, window, duplicates = [chance.randrange(100) for _ in range(2000)], DuplicateWindow(size), set()
    for start in range(0, len(keys), 25):
        if window.start is not None and chance.random() < 0.5:
            earlier = messages([{"a": key} for key in keys[window.start : start]], first_offset=window.start)
            screened(keyed, window := DuplicateWindow(size), earlier)
        run = messages([{"a": key} for key in keys[start : start + 25]], first_offset=start)
        duplicates |= {reject.origin.offset for reject in screened(keyed, window, run).rejects}
    assert duplicates >= {at for at, key in enumerate(keys) if key in keys[max(0, at - size) : at]}
    assert duplicates <= {at for at, key in enumerate(keys) if key in keys[max(0, at - 2 * size) : at]}


@pytest.mark.parametrize(
    ("payload", "advice"),
    [
        (b'{"at":"02.01.2027"}', '"2.1.2006" if the day comes first'),
        (b'{"at":"46389.41"}', "spreadsheet"),
        (b'{"price":"$2.50"}', "currency"),
        (b'{"price":"15 kg"}', "unit"),
        (b'{"price":1}\r{"price":2}', "not CR"),
    ],
)
def test_a_hint_names_the_cause_and_does_not_call_a_real_value_null(tmp_path, payload, advice):
    columns = {"at": {"type": "datetime", "format": "2006-01-02"}, "price": "double"}
    [reject] = process(pipeline(tmp_path, document(columns)), [payload]).rejects
    assert advice in reject.errors[0].hint
