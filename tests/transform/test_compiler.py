"""Generated code, in each of its forms, against a plain interpreter."""

import functools
import json
import random
import traceback

import pytest

from stream_ingest import jsontext
from stream_ingest.decode import new_decoder
from stream_ingest.decode.avro_schema import Schema
from stream_ingest.decode.records import as_dict
from stream_ingest.model import Fault, Limits
from stream_ingest.transform import phases, shape, values, variants
from stream_ingest.transform.automatic import Scope
from stream_ingest.transform.loader import parse_document
from stream_ingest.transform.plan import Plan
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.transform import SqlLibrary, Transform
from tests.decode import harness
from tests.documents import NOW, document

DATATYPES = [
    *({"type": kind} for kind in ("string", "int8", "uint8", "uint32", "int64", "uint64", "double", "boolean", "json")),
    {"type": "decimal", "precision": 10, "scale": 2},
    {"type": "epoch", "format": "s", "resolution": "ms"},
    {"type": "datetime", "format": "2006-01-02"},
    {"type": "array", "elements": [{"type": "int32"}]},
    {"type": "array", "elements": [{"type": "string"}]},
    *({"type": "array", "elements": [{"type": "double", "null_values": nulls}]} for nulls in ([], ["2"], ["1.50"])),
    {"type": "map", "elements": [{"type": "string"}, {"type": "string", "null_values": ["-"]}]},
    {"type": "map", "elements": [{"type": "uint8"}, {"type": "int8"}]},
    {"type": "int32", "limits": {"max": 100, "action": "clamp"}},
    {"type": "double", "limits": {"min": 0}},
    {"type": "string", "limits": {"max": 2}},
]
DEFAULTS = {"string": "none", "uint32": 7, "double": 0.5, "boolean": True, "datetime": "2020-01-01"}
NULLS = ["-", "-1", "0", "1.50", "true", "007", "null", "", "12345"]
SCALARS = [
    *(b"null", b"true", b"false", b"0", b"-0", b"1", b"-1", b"127", b"128", b"255", b"256", b"12345", b"1750000000"),
    *(b"4294967296", b"9007199254740993", b"18446744073709551615", b"18446744073709551617", b"1" + b"0" * 400),
    *(b"1.5", b"1.50", b"-1.0", b"-0.0", b"42.0", b"1e2", b"1e999", b"0.1234567890123456789", b"1750000000.123"),
    *(
        json.dumps(text).encode()
        for text in (*NULLS, "x", "7", " 7", "300", "99999", "1_0", "٣", "²", "1.5", "no", "é")
    ),
    *(b'"2025-06-15"', b'"NaN"', b'"\\ud800"', b'"\xff"'),
]
CONTAINERS = [b"[]", b"[1,2]", b'["x"]', b"{}", b'{"z":1.10}', b'{"a":"xy"}', b'{"b":"-"}', b'{"01":1}']
CONTAINERS += [b"[1.50,-0,-0.0,1e-400]", b"[1e999]", b"[18446744073709551617,9007199254740993]"]
CONTAINERS += [b"[4294967296]", b'["-",null]', b'{"a":' * 12 + b"1" + b"}" * 12, b"[" * 12 + b"]" * 12]
KEYS = ["a", "b", "c", "d", "", "x y", 'q"', "class"]
MAX_DEPTH = 10
CATCH_ALL = {"type": "map", "catch_all": True, "elements": [{"type": "string"}, {"type": "json"}]}


def interpret(loaded, record, names=()):
    """The meaning of a transform: a column at a time, each through its reader."""
    if isinstance(record, bytes) and isinstance(record := jsontext.parse_object(record, MAX_DEPTH), Fault):
        return record.code, []
    if isinstance(record, list):
        record = dict(zip(names, record, strict=False))
    row, failed = {}, []
    for column in loaded.columns:
        found = next((value for path in column.paths if (value := follow(record, path)) is not None), None)
        if column.catch_all:
            taken = {path[0] for other in loaded.columns for path in other.paths}
            found = {key: record[key] for key in (record if names else sorted(record)) if key not in taken}
        try:
            row[column.name] = values.reader(column.datatype, lambda: NOW)(found)
        except BadValue:
            row[column.name] = None
            failed.append(column)
    names = sorted(column.name for column in failed)
    if any(column.on_error == "reject" for column in failed):
        return "TRANSFORM_EVALUATION_ERROR", names
    if missing := [column.name for column in loaded.columns if column.required and row[column.name] is None]:
        return "NOT_NULL_CONSTRAINT_VIOLATION", names if any(c.required for c in failed) else sorted(missing)
    return jsontext.encode({column.name: row[column.name] for column in loaded.output_columns}), names


def follow(value, path):
    for step in path:
        if isinstance(value, list):
            value = dict(zip(map(str, range(len(value))), value, strict=True))
        value = value.get(step) if isinstance(value, dict) else None
    return value


def compiled(transform, records, names=()):
    rows, faults, warnings = transform.apply(records, names, Scope(now=NOW))
    for index, row in enumerate(rows):
        fault = faults.get(index) or warnings.get(index)
        columns = sorted(error.column for error in fault.errors if error.column) if fault else []
        yield (faults[index].code if row is None else jsontext.of_rows([row])[0]), columns


def load(fields, parse=None):
    loaded, problems = parse_document(fields, "test.json")
    assert not problems
    plan = Plan(loaded, lambda: NOW)
    parser = new_decoder(loaded, Limits(max_depth=MAX_DEPTH), paths=plan.input_paths)
    parser.parse = parse or parser.parse
    return loaded, Transform(plan, parser, MAX_DEPTH, SqlLibrary())


def random_document(chance, nested=True, names=KEYS, **settings):
    columns = {}
    for number in range(chance.randint(1, 5)):
        datatype = dict(chance.choice(DATATYPES))
        if datatype["type"] in DEFAULTS and "limits" not in datatype and chance.random() < 0.3:
            datatype["default"] = DEFAULTS[datatype["type"]]
        depths = chance.choices((1, 2, 3) if nested else (1,), k=chance.choice((1, 1, 1, 2)))
        pointers = ["/".join(["", chance.choice(names), *chance.choices([*KEYS, "0"], k=n - 1)]) for n in depths]
        columns[f"column {number}"] = datatype | {
            "source": {"from_json_pointers": pointers},
            "null_values": chance.sample(NULLS, chance.choice((0, 0, 1, 2, 5))),
            "on_error": chance.choice(("reject", "null", "null")),
            "required": chance.random() < 0.1,
            "suppress": number > 0 and chance.random() < 0.2,
        }
    if chance.random() < 0.3:
        columns["rest"] = CATCH_ALL
    return document(columns, **settings)


def random_traffic(chance, depth=0, keys=KEYS, scalars=SCALARS):
    """Gives a maker of objects that mostly resemble one another, as a topic's do."""
    makers = {}
    for key in chance.sample(keys, chance.randint(3, 7)):
        if depth < 2 and chance.random() < 0.3:
            makers[key] = random_traffic(chance, depth + 1, keys, scalars)
        else:
            pool = chance.sample(CONTAINERS[:-2] if chance.random() < 0.2 else scalars, chance.choice((1, 2, 6)))
            makers[key] = lambda pool=pool: chance.choice(pool)

    def make():
        pairs = [
            json.dumps(key).encode()
            + b":"
            + (chance.choice(scalars + CONTAINERS) if chance.random() < 0.02 else maker())
            for key, maker in makers.items()
            if chance.random() > 0.02
        ]
        return b"{" + b",".join(pairs + pairs[: chance.random() < 0.02]) + b"}"

    return make


def test_json_gives_the_same_rows_whatever_shape_was_learned(monkeypatch):
    monkeypatch.setattr(variants, "WORTH_COMPILING", 1)
    parse, parsed, total = jsontext.parse_object, [], 0
    for seed in range(300):
        chance = random.Random(seed)
        monkeypatch.setattr(shape, "_FEW_UNREAD_KEYS", (1, 30)[seed % 2])
        monkeypatch.setattr(phases, "_MOST_ROWS", (1, 5, 64)[seed % 3])
        loaded, transform = load(random_document(chance))
        make = random_traffic(chance)
        for _ in range(4):
            records = [make() for _ in range(12)]
            expected = [interpret(loaded, record) for record in records]
            with monkeypatch.context() as spy:
                spy.setattr(jsontext, "parse_object", lambda *given: parsed.append(1) or parse(*given))
                assert list(compiled(transform, records)) == expected, seed
            total += len(records)
    assert len(parsed) < total * 0.9, "the shaped code was hardly used"


def flat_fields(value, maps, slices, levels, name=None):
    """Every name that flattening gives, with its value, and whether that is left whole."""
    by = maps if isinstance(value, dict) else slices if isinstance(value, list) else None
    opens = name is None or bool(by and value and levels)
    if name is not None:
        yield name, value, not opens
    if opens:
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            inner = key if name is None else f"{name}{by['left']}{key}{by['right']}"
            yield from flat_fields(child, maps, slices, levels - (name is not None), inner)


def renamed(loaded, raw, envelope, flattening):
    """The row as the transform sees it: flattened whole, whatever is read, and then merged with its envelope."""
    row = jsontext.parse_object(raw, MAX_DEPTH)
    if isinstance(row, Fault):
        return raw
    if flattening:
        read = {path[0] for column in loaded.columns for path in column.paths}
        read |= {name for name in envelope if f"data.{name}" in read}
        fields = list(flat_fields(row, *flattening))
        row = {name: value for name, value in row.items() if not isinstance(value, dict | list)}
        row |= {name: value for name, value, is_whole in fields if (is_whole or name in read) and name not in row}
    row |= {f"data.{name}": row[name] for name in envelope if name in row}
    return row | {name: value for name, value in envelope.items() if value is not None}


def test_flattened_and_wrapped_rows_are_the_same_whatever_shape_was_learned(monkeypatch):
    monkeypatch.setattr(variants, "WORTH_COMPILING", 1)
    parse, parsed, total = jsontext.parse_object, [], 0
    for seed in range(200):
        chance = random.Random(seed)
        monkeypatch.setattr(shape, "_FEW_UNREAD_KEYS", (1, 1, 30)[seed % 3])
        maps = chance.choice(({"left": ".", "right": ""}, {"left": "<", "right": ">"}))
        slices, depth = chance.choice((None, None, {"left": "[", "right": "]"})), chance.choice((0, 0, 1))
        flattening = (maps, slices, depth or -1) if seed % 4 else None
        details = {"map_flattening_strategy": maps, "slice_flattening_strategy": slices, "depth": depth}
        envelopes = [{"a": "x", "e": 1}] * 9 + [{"a": None, "e": None}] if seed % 2 == 0 else [{}]
        make = random_traffic(chance, keys=list("abcdefg"), scalars=b'null true 1 300 1.50 "-" "7" {}'.split())
        seen = [name for name, _, _ in flat_fields(json.loads(make()), maps, slices, -1)]
        loaded, transform = load(
            random_document(
                chance,
                nested=seed % 5 == 0,
                names=[*seen, "a", "data.a", "e"],
                format_details={"flattening": {"active": bool(flattening), **details}},
            )
        )
        pairs = []
        for _ in range(4):
            pairs += [(make(), chance.choice(envelopes)) for _ in range(6)]
            expected = [interpret(loaded, renamed(loaded, *pair, flattening)) for pair in pairs]
            records = pairs if envelopes[0] else [raw for raw, _ in pairs]
            with monkeypatch.context() as spy:
                spy.setattr(jsontext, "parse_object", lambda *given: parsed.append(1) or parse(*given))
                assert list(compiled(transform, records, tuple(envelopes[0]))) == expected, seed
            total += len(records)
    assert len(parsed) < total * 0.7, "the shaped code was hardly used"


@pytest.mark.parametrize(
    ("columns", "usual", "odd", "expected"),
    [
        ({"a.b": "int8"}, {"a": {"b": 1}}, {"a.b": 2}, {"a.b": 2}),
        ({"a.b": "int8"}, {"a.b": 2, "a": {"b": 1}}, {"a.b": 2, "a": {"b": 3}}, {"a.b": 3}),
        ({"a.b": "int8", "a": "json"}, {"a": {"b": 1}, "a.b": 2}, {"a": {"b": 3}, "a.b": 2}, {"a.b": 3, "a": {"b": 3}}),
        (
            {"rest": CATCH_ALL},
            {"a": {"b.c": 1}, "a.b": {"c": 2}},
            {"a.b": {"c": 2}, "a": {"b.c": 1}},
            {"rest": {"a.b.c": 1}},
        ),
        ({"a.b": "int8"}, {"a": 1.5}, {"a": {"b": 3}}, {"a.b": 3}),
        ({"a.b": "int8", "rest": CATCH_ALL}, {"a": {"b": None}}, {"a": {}}, {"a.b": None, "rest": {"a": {}}}),
        ({"n": {"type": "int8", "expression": "a.b + 1"}}, {"a": {"b": 1}}, {"a": {"b": 2}}, {"n": 3}),
    ],
)
def test_a_learned_shape_hides_no_flattened_field(columns, usual, odd, expected):
    _, transform = load(document(columns, format_details={"flattening": {"active": True}}))
    for row in (usual, odd):
        [*_, (last, _)] = compiled(transform, [jsontext.encode(row)] * variants.WORTH_COMPILING)
    assert json.loads(last) == expected


@pytest.mark.parametrize(
    "odd",
    [b'"b":2', b'"k":"\xff"', b'"\xff":1', b'"k":' + b"[" * 12 + b"]" * 12, b'"k":' + b"9" * 5000, b'"k":"\\ud800"'],
)
def test_skipping_keys_that_are_data_hides_no_field_and_no_fault(odd, monkeypatch):
    loaded, transform = load(document({"a": "int8", "b": "int8"}))
    usual = [b'{"a":1,"user %d":[1]}' % number for number in range(variants.WORTH_COMPILING)]
    for _ in range(3):
        list(compiled(transform, usual))
    record = b'{"a":1,%b}' % odd
    assert list(compiled(transform, [record])) == [interpret(loaded, record)]
    monkeypatch.setattr(jsontext, "parse_object", None)
    assert list(compiled(transform, [b'{"a":1,"never seen":2}'])) == [(b'{"a":1,"b":null}', [])]


def test_an_integer_null_value_is_still_null_after_nothing_but_fractions():
    _, transform = load(document({"a": {"type": "double", "null_values": ["-1"]}}))
    list(compiled(transform, [b'{"a":1.5}'] * variants.WORTH_COMPILING))
    assert [row for row, _ in compiled(transform, [b'{"a":-1}', b'{"a":2}'])] == [b'{"a":null}', b'{"a":2.0}']


@pytest.mark.parametrize("rest", [{}, {"rest": CATCH_ALL}])
def test_an_object_that_an_envelope_moves_aside_can_be_read_whole_under_flattening(rest):
    _, transform = load(document({"data.a": "string", **rest}, format_details={"flattening": {"active": True}}))
    for _ in range(2):
        [*_, (last, _)] = compiled(transform, [(b'{"a":{"b":1}}', {"a": "x"})] * variants.WORTH_COMPILING, ("a",))
        assert json.loads(last)["data.a"] == '{"b":1}'


def test_csv_cells_give_the_same_rows_whatever_shape_was_learned(monkeypatch):
    monkeypatch.setattr(variants, "WORTH_COMPILING", 1)
    odd = [json.loads(text) if text[:1] == b'"' else text.decode() for text in SCALARS[:-2]]
    odd += ["nan", "inf", "-Infinity", "1.0000000000000000001", "1e-400", "+1", "01", "TRUE"]
    parsed, total = [], 0
    for seed in range(150):
        chance = random.Random(seed)
        usual = [
            lambda chance=chance: str(chance.randrange(100)),
            lambda chance=chance: str(chance.randrange(999) / 8),
            lambda chance=chance: f"text {chance.random()}",
            functools.partial(chance.choice, chance.sample(odd, 3)),
        ]
        fields = random_document(chance, nested=False, format_details={"header": True}) | {"type": "csv"}
        loaded, transform = load(fields, lambda record, _: parsed.append(1) or json.loads(record))
        names, makers = tuple(chance.sample(KEYS, 5)), chance.choices(usual, k=5)
        for oddness in (0, 0.02, 0.3, 0.1):
            rows = [[chance.choice(odd) if chance.random() < oddness else make() for make in makers] for _ in range(40)]
            rows = [row[: 3 if chance.random() < oddness else 5] for row in rows]
            expected = [interpret(loaded, row, names) for row in rows]
            assert list(compiled(transform, list(map(jsontext.encode, rows)), names)) == expected, seed
            total += len(rows)
    assert len(parsed) < total * 0.7, "the shaped code was hardly used"


@pytest.mark.parametrize("resolution", ["s", "ms", "us"])
@pytest.mark.parametrize(
    ("datatype", "write"),
    [
        ({"type": "epoch", "format": "ms"}, lambda ms: ms),
        ({"type": "epoch", "format": "ms"}, lambda ms: str(ms % 3000)),
        ({"type": "epoch", "format": "cs"}, lambda ms: str(ms // 10)),
        ({"type": "epoch", "format": "s"}, lambda ms: ms // 1000 if ms % 2 else str(ms // 1000)),
        ({"type": "epoch", "format": "s"}, lambda ms: ms / 1000 if ms % 2 else f"{ms / 1000:.{ms % 5}f}"),
        ({"type": "epoch", "format": "ms"}, lambda ms: ms + 0.5 if ms % 2 else str(ms)),
        ({"type": "epoch", "format": "us"}, lambda ms: -ms * 1000),
        ({"type": "datetime"}, lambda ms: f"2025-06-15T15:06:{ms // 1000 % 60:02}.{ms % 1000:03}Z"),
        *(
            (datatype, lambda ms: f"2025-06-15{'TTTT '[ms // 125 % 5]}15:06:{ms // 1000 % 3:02}.{ms % 1000:03}Z")
            for datatype in (
                {"type": "datetime"},
                {"type": "datetime", "format": "2006-01-02T15:04:05.000Z", "timezone": "Europe/Paris"},
            )
        ),
        ({"type": "datetime"}, lambda ms: f"2025-06-15 15:06:{ms // 1000 % 60:02}" + ("", ".5", ".5+02:00")[ms % 3]),
    ],
)
def test_times_in_the_last_second_seen_are_read_as_any_others(datatype, write, resolution):
    loaded, transform = load(document({"a": datatype | {"resolution": resolution, "null_values": ["-"]}}))
    chance, moment = random.Random(1), 1_750_000_000_000
    for _ in range(4):
        values = [write(moment := moment + chance.choice((0, 0, 125, 125, 250, -1000))) for _ in range(300)]
        for at in chance.sample(range(len(values)), 40):
            text, cut = str(values[at]), chance.randrange(25)
            values[at] = chance.choice((text[cut:], text[:cut], text + "0", "-", None))
        records = [jsontext.encode({"a": value}) for value in values]
        assert list(compiled(transform, records)) == [interpret(loaded, record) for record in records]


def test_parsed_records_with_floats_give_the_same_rows():
    pool = [0.0, -1.0, 1.5, float("nan"), float("inf"), 3, True, None, "-", b"\xff"]
    for seed in range(100):
        chance = random.Random(seed)
        loaded, transform = load(random_document(chance, nested=False))
        records = [{key: chance.choice(pool) for key in KEYS} for _ in range(10)]
        assert list(compiled(transform, records)) == [interpret(loaded, record) for record in records], seed


def test_avro_rows_of_mixed_schemas_give_the_same_rows(monkeypatch):
    monkeypatch.setattr(variants, "WORTH_COMPILING", 1)
    types = {
        "long": [0, -1, 300, 1_750_000_000, 2**62],
        "double": [0.0, -1.0, 1.5, float("nan"), float("inf")],
        "string": ["-", "", "7", "2025-06-15"],
        "boolean": [True, False],
        "null": [None],
        "bytes": [b"-", b"\xff"],
    }
    for seed in range(100):
        chance = random.Random(seed)
        loaded, transform = load(random_document(chance) | {"type": "avro"})
        unions = [{key: chance.sample(list(types), chance.randint(1, 2)) for key in "abcd"} for _ in range(2)]
        schemas = [(fields, Schema(json.dumps(harness.record(**fields)))) for fields in unions]
        for _ in range(3):
            records, expected = [], []
            for fields, schema in chance.choices(schemas, (9, 1), k=10):
                row = {key: chance.choice(types[chance.choice(branches)]) for key, branches in fields.items()}
                records.append(schema.read(harness.bare(schema.as_written, row), 0)[0])
                expected.append(interpret(loaded, as_dict(records[-1])))
            assert list(compiled(transform, records)) == expected, seed


@pytest.mark.parametrize("text", ["'); raise SystemExit #", "{record}", "a\u2028b", "__class__"])
def test_text_from_a_transform_never_runs_as_code(text):
    _, transform = load(document({text: {"type": "string", "null_values": [text + "\n"], "default": text}}))
    for _ in range(2):
        rows = transform.apply([json.dumps({text: text + "\n"}).encode()] * 600, (), Scope(now=NOW)).rows
        assert json.loads(rows[-1]) == {text: text}


def test_a_bug_costs_one_row_and_shows_the_generated_line(monkeypatch, caplog):
    def reader(*_):
        return lambda value: value and traceback.no_such_function(value)

    monkeypatch.setattr(values, "reader", reader)
    _, transform = load(document({"address": "ip"}))
    rows, faults, _ = transform.apply([b'{"address":"secret"}', b"{}"], (), Scope(now=NOW))
    assert faults[0].code == "UNHANDLED_ERROR"
    assert rows[1] == b'{"address":null}'
    assert "<transform 'events'" in caplog.text
    assert "c0 = read_" in caplog.text
    assert "secret" not in caplog.text


def test_a_value_that_cannot_be_encoded_costs_one_row(monkeypatch):
    monkeypatch.setattr(values, "reader", lambda *_: lambda value: object() if value == "odd" else value)
    _, transform = load(document({"address": "ip"}))
    records = [b'{"address":"%d"}' % number for number in range(200)]
    rows, faults, _ = transform.apply([*records[:70], b'{"address":"odd"}', *records[70:]], (), Scope(now=NOW))
    assert rows == [*records[:70], None, *records[70:]]
    assert {index: fault.code for index, fault in faults.items()} == {70: "UNHANDLED_ERROR"}
