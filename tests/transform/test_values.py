import json
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from stream_ingest import jsontext
from stream_ingest.errors import SetupError
from stream_ingest.jsontext import Number
from stream_ingest.transform import values
from stream_ingest.transform.document import INTEGER_RANGES, Bounds, DataType
from stream_ingest.transform.problems import BadValue

NOW = 1_750_000_000.5  # 2025-06-15T15:06:40.5Z
STRING, INT = DataType("string"), DataType("int64")
ID = "123e4567-e89b-12d3-a456-426614174000"


def reader(kind, **settings):
    return values.reader(DataType(kind, **settings), lambda: NOW)


def refusal(read, value):
    with pytest.raises(BadValue) as caught:
        read(value)
    return caught.value


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("int64", "9007199254740993", 9007199254740993),
        ("int64", Number("9007199254740993.0"), 9007199254740993),
        ("int64", " -42 ", -42),
        ("int64", "+7", 7),
        ("int64", Number("1e3"), 1000),
        ("int64", "0" * 30 + "5", 5),
        ("int64", 42.0, 42),
        ("int64", Decimal("42.00"), 42),
        ("uint64", "18446744073709551615", 2**64 - 1),
        ("uint8", "-0", 0),
        ("double", Number("1.25"), 1.25),
        ("double", " 1e-3", 0.001),
        ("double", 3, 3.0),
        ("double", Decimal("0.1"), 0.1),
        ("boolean", "No", False),
        ("boolean", " ON", True),
        ("boolean", "0.0", False),
        ("boolean", -2, True),
        ("string", "", ""),
        ("string", " ", " "),
        ("string", 18446744073709551617, "18446744073709551617"),
        ("string", Number("1.10"), "1.10"),
        ("string", True, "true"),
        ("string", {"a": [Number("1.50"), None]}, '{"a":[1.50,null]}'),
        ("string", "é".encode(), "é"),
        ("string", Decimal("1E-8"), "0.00000001"),
        ("string", date(2025, 6, 15), "2025-06-15"),
        ("uuid", ID.upper(), ID),
        ("uuid", ID.replace("-", ""), ID),
        ("uuid", f"{{{ID}}}", ID),
        ("uuid", f"urn:uuid:{ID}", ID),
        ("uuid", UUID(ID), ID),
        ("uuid", UUID(ID).bytes, ID),
        ("ip", "192.0.2.7", "::ffff:192.0.2.7"),
        ("ip", "::FFFF:c000:207", "::ffff:192.0.2.7"),
        ("ip", "2001:DB8:0:0:0:0:0:1", "2001:db8::1"),
        ("ip", bytes([192, 0, 2, 7]), "::ffff:192.0.2.7"),
        ("json", {"a": 1.5, "b": None}, {"a": Number("1.5"), "b": None}),
        ("json", '{"a": [1]}', {"a": [1]}),
        ("json", "[not json", "[not json"),
    ],
)
def test_values_convert_exactly(kind, value, expected):
    result = reader(kind)(value)
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("kind", "refused"),
    [
        ("int64", ["1_000", "0x10", "١٢", "²", "1.5", "--1", "1.0.0", True, 1.5, [1], Number("1e-999999999")]),
        ("double", ["NaN", "-Infinity", "1_0", "١", Number("1e999"), float("nan"), 10**400, True, Decimal("NaN")]),
        ("decimal", [".", ".-5", "1.5", "NaN", Decimal("Infinity"), False]),
        ("boolean", ["maybe", float("nan"), [], "0" * 5000]),
        ("string", ["\ud800", b"\xff", float("inf"), {"a": float("nan")}]),
        ("uuid", [ID[:-1], "{" + ID, ID.replace("-", "", 1), 5]),
        ("ip", ["1.2.3", "01.2.3.4", "1.2.3.4:80", "fe80::1%eth0", "a\0", 5]),
        ("json", [{"a": [float("nan")]}, ["\ud800"], [Decimal("NaN")], {"a": object()}]),
    ],
)
def test_values_that_would_change_are_refused(kind, refused):
    for value in refused:
        assert refusal(reader(kind), value).message


@pytest.mark.parametrize("kind", INTEGER_RANGES)
def test_integers_hold_their_whole_range_and_no_more(kind):
    low, high = INTEGER_RANGES[kind]
    read = reader(kind)
    for spell in (int, str, lambda number: Number(f"{number}.00")):
        assert (read(spell(low)), read(spell(high))) == (low, high)
        assert "out of range" in refusal(read, spell(high + 1)).reason
        assert ("out of range" if low else "negative") in refusal(read, spell(low - 1)).reason


@pytest.mark.parametrize(
    ("kind", "value", "reason", "hint"),
    [
        ("int32", "text", 'strconv.ParseInt: parsing "text": invalid syntax', 'add "text" to null_values'),
        ("uint64", "unknown", 'strconv.ParseUInt: parsing "unknown": invalid syntax', "if it means no value"),
        ("uint32", -4, "value of unsigned column is negative -4", "signed type"),
        ("uint8", 300, 'strconv.ParseUInt: parsing "300": value out of range', "use uint16"),
        ("int32", "1,234,567", 'strconv.ParseInt: parsing "1,234,567": invalid syntax', "thousands separator;"),
        ("double", "1,5", 'strconv.ParseFloat: parsing "1,5": invalid syntax', "have a decimal comma"),
    ],
)
def test_reasons_are_searchable_and_hints_name_the_fix(kind, value, reason, hint):
    error = refusal(reader(kind), value)
    assert error.reason == reason
    assert hint in error.hint


def test_decimals_take_their_scale_and_never_round():
    read = reader("decimal", precision=5, scale=2)
    given = [Number("1.5"), "-999.99", 7, 0.1, Decimal("1.2300"), "-0.0", "1e2"]
    assert jsontext.encode([read(value) for value in given]) == b"[1.50,-999.99,7.00,0.10,1.23,0.00,100.00]"
    assert refusal(read, "1.005").message == "more than 2 digits after the point"
    assert refusal(read, 1000).message == "more than 3 digits before the point"
    assert str(reader("decimal", precision=76, scale=38)("9" * 38 + "." + "1" * 38)) == "9" * 38 + "." + "1" * 38


def test_null_values_match_by_exact_text_and_take_the_default():
    read = reader("int64", null_values=frozenset({"-", "-1", "2.0", "false"}), default=Number("7.0"))
    assert {read(value) for value in (None, "", "  ", "-", b"-", "-1", -1, -1.0, Number("2.0"), False)} == {7}
    assert [read(value) for value in (2, "-01", Number("-1.0"), 0)] == [2, -1, -1, 0]


def test_nan_can_be_declared_null():
    read = reader("double", null_values=frozenset({"NaN"}))
    assert (read("NaN"), read(float("nan")), read(1.0)) == (None, None, 1.0)


def test_empty_text_is_a_string_until_there_is_a_default():
    assert reader("string", default="none")("") == "none"
    assert reader("string", null_values=frozenset({""}))("") is None
    assert reader("uint8", default="")("") is None


def test_text_in_a_container_is_read_as_a_string_column_would_read_it():
    items = ["a", "-", "", "é", True, 5, None]
    for settings in (
        {},
        {"null_values": frozenset({"-"})},
        {"default": "none"},
        {"limits": Bounds(max=0, action="clamp")},
    ):
        text = DataType("string", **settings)
        expected = list(map(values.reader(text, lambda: NOW), items))
        assert reader("array", elements=(text,))(items) == expected
        assert (
            list(reader("map", elements=(STRING, text))(dict(zip("abcdefg", items, strict=True))).values()) == expected
        )


def test_denullify_puts_the_types_empty_value():
    found = [reader(kind, denullify=True)(None) for kind in ("string", "uint8", "boolean", "ip", "datetime")]
    assert found == ["", 0, False, "::", "1970-01-01T00:00:00Z"]


def test_containers_nest_and_read_json_text():
    counts = DataType("map", elements=(STRING, DataType("uint8", default=0)))
    read = reader("array", elements=(counts,))
    assert read([{"a": "1", "b": None}, None]) == read(' [{"a": 1, "b": ""}, null]') == [{"a": 1, "b": 0}, None]
    error = refusal(read, [{}, {"a": -4}])
    assert error.reason == "value of unsigned column is negative -4"
    assert error.message.startswith('element 1: key "a": ')
    for value in ("a,b", {"a": 1}, 5, "[" * 100_000):
        assert refusal(read, value).message == "not an array"


def test_map_keys_that_become_equal_are_refused():
    read = reader("map", elements=(INT, STRING))
    assert read({"01": True}) == {"1": "true"}
    assert "duplicate" in refusal(read, {"01": "a", "1": "b"}).reason


@pytest.mark.parametrize(
    ("datatype", "value", "clamped"),
    [
        ({"kind": "uint8", "max": 100}, 250, 100),
        ({"kind": "int8", "min": Number("1.5")}, 1, 2),
        ({"kind": "double", "min": 0}, -0.5, 0.0),
        ({"kind": "decimal", "max": "9.9"}, 10, Decimal(9)),
        ({"kind": "string", "min": 6, "max": 8, "pad": "xy"}, "abc", "abcxyx"),
        ({"kind": "string", "max": 2}, "ééé", "éé"),
        ({"kind": "array", "min": 3, "pad": "0"}, [1], [1, 0, 0]),
        ({"kind": "array", "max": 1}, [1, 2], [1]),
        ({"kind": "datetime", "min": "2025-01-01"}, "2024-12-31", "2025-01-01T00:00:00.000Z"),
        ({"kind": "datetime", "past": "1d12h"}, "2025-06-14T03:06:40.499Z", "2025-06-14T03:06:40.500Z"),
        ({"kind": "datetime", "future": "0"}, "2025-06-15T15:06:40.501Z", "2025-06-15T15:06:40.500Z"),
    ],
)
def test_limits_reject_or_clamp(datatype, value, clamped):
    limits = {key: bound for key, bound in datatype.items() if key != "kind"}
    settings = {"digits": 3, "elements": (INT,) if datatype["kind"] == "array" else ()}
    strict = reader(datatype["kind"], limits=Bounds(**limits), **settings)
    result = reader(datatype["kind"], limits=Bounds(**limits, action="clamp"), **settings)(value)
    assert (result, type(result)) == (clamped, type(clamped))
    assert (strict(clamped), strict(None)) == (clamped, None)
    assert "imum" in refusal(strict, value).reason


def test_past_and_future_move_with_the_clock():
    clock = [NOW]
    read = values.reader(DataType("epoch", "s", limits=Bounds(past="1h")), lambda: clock[0])
    assert read(1_750_000_000) == "2025-06-15T15:06:40Z"
    clock[0] += 7200
    assert "below the minimum 2025-06-15T16:06:40Z" in refusal(read, 1_750_000_000).reason


def test_bounds_check_applies_only_limits_at_any_depth():
    capped = DataType("int64", limits=Bounds(max=5, action="clamp"))
    nested = DataType("map", elements=(STRING, DataType("array", elements=(capped,))))
    check = values.bounds_check(nested, lambda: NOW)
    assert (check({"a": [9, None, 1], "b": None}), check(None)) == ({"a": [5, None, 1], "b": None}, None)
    assert values.bounds_check(DataType("array", elements=(INT,), limits=Bounds()), lambda: NOW) is None


@pytest.mark.parametrize(
    ("kind", "settings", "problem"),
    [
        ("uint8", {"default": -1}, 'default "-1" does not suit'),
        ("uint8", {"default": 9, "limits": Bounds(max=5)}, "above the maximum 5"),
        ("uint8", {"limits": Bounds(min=300)}, "no uint8 lies within"),
        ("int64", {"limits": Bounds(min=2, max=1)}, "min 2 is above max 1"),
        ("int64", {"limits": Bounds(max="many")}, 'max "many": not a number'),
        ("int64", {"limits": Bounds(past="1h")}, "need a datetime or epoch"),
        ("string", {"limits": Bounds(min=2, action="clamp")}, "needs a pad"),
        ("ip", {"limits": Bounds(min=2)}, "do not apply"),
        ("datetime", {"limits": Bounds(past="a week")}, "not a duration"),
        ("decimal", {"precision": 0}, "precision must be"),
        ("decimal", {"precision": 4, "scale": 5}, "scale must be"),
        ("array", {}, "needs one entry"),
    ],
)
def test_a_bad_datatype_fails_when_it_is_built(kind, settings, problem):
    with pytest.raises(SetupError, match=problem):
        reader(kind, **settings)


ODD_VALUES = [
    *(None, True, 0, -1, 2**62, 2**64, 10**5000, -(10**5000), 1e308, -0.0, float("nan"), float("-inf"), 5e-324),
    *("", " ", "-", "\ud800", "\0", "9" * 100_000, "-" + "9" * 100_000, "0" * 100_000 + "x", "1e" + "9" * 100_000),
    *(Number("1e999999999"), Number("-1e999999999"), Number("1e-999999999"), Number("1." + "1" * 100_000)),
    *(Decimal("1e999999"), Decimal("sNaN"), Decimal("1e-999999"), b"", b"\xff" * 16, b"12", UUID(ID), timedelta(1)),
    *(datetime.min, datetime.max, datetime.max.replace(tzinfo=UTC), date.min, time(1, 2, tzinfo=UTC)),
    *([], {}, [None, "\ud800"], {"\ud800": 1}, {1: 2}, {"a": [float("nan")]}, [10**5000], '{"a":1e999}', '["\\ud800"]'),
]


@pytest.mark.parametrize("null_values", [frozenset(), frozenset({"-", "-1"})])
def test_any_value_gives_strict_json_or_a_short_refusal(null_values):
    rng = random.Random(1)
    pieces = ["0", "1", "12", "2025", "-", "+", ".", ",", "e", " ", ":", "T", "Z", "/", "Jun", "é", "[", "]", "_"]
    given = ODD_VALUES + ["".join(rng.choices(pieces, k=rng.randint(1, 8))) for _ in range(500)]
    types = [
        {"kind": kind} for kind in ("int8", "uint64", "double", "decimal", "boolean", "string", "uuid", "ip", "json")
    ]
    types += [{"kind": "array", "elements": (STRING,)}, {"kind": "map", "elements": (STRING, DataType("json"))}]
    types += [{"kind": "epoch", "format": unit, "digits": 6} for unit in ("s", "ns")]
    types += [
        {"kind": "datetime", "format": text, "timezone": "Asia/Tokyo"} for text in ("auto", "2006", "(?P<year>.*)")
    ]
    for settings in types:
        read = reader(**settings, null_values=null_values)
        for value in given:
            try:
                result = read(value)
            except BadValue as error:
                assert len(jsontext.encode([error.reason, error.message, error.hint])) < 1500
            else:
                encoded = jsontext.encode(result)
                assert (encoded == b"null") == (result is None)
                json.loads(encoded, parse_constant=pytest.fail)
