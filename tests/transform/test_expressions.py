import json
import random
import re
import warnings
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest

from stream_ingest import jsontext
from stream_ingest.errors import SetupError
from stream_ingest.transform import values
from stream_ingest.transform.access import step_into
from stream_ingest.transform.document import DataType
from stream_ingest.transform.expressions import MAX_LENGTH, parse
from stream_ingest.transform.expressions.catalog import FUNCTIONS
from stream_ingest.transform.expressions.syntax import MAX_DEPTH
from stream_ingest.transform.problems import BadValue

PAGE = (Path(__file__).parents[2] / "docs/expressions.md").read_text()
PAGE_ROW = jsontext.decode(re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
PAGE_EXAMPLES = [
    example
    for table in re.findall(r"Example \| Result \|\n.*\n((?:\|.*\n)+)", PAGE)
    for example in re.findall(r"\| `([^`]*)` \| `([^`]*)` \|$", table, re.MULTILINE)
]


def compiled(text, types=None, **options):
    """The expression as a function of a row, in which `types` names the columns."""
    namespace = {"step_into": step_into}

    def bind(thing):
        namespace[name := f"bound{len(namespace)}"] = thing
        return name

    def reference(path):
        source = "row"
        for step in path[:-1]:
            source = f"step_into({source}, {step!r})"
        return f"step_into({source}, {path[-1]!r})", (types or {}).get(path[0]) if len(path) == 1 else None

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        exec(f"def run(row): return {parse(text).source(reference, bind, **options)}", namespace)
    return namespace["run"]


def evaluate(text, **row):
    return compiled(text)(row)


def number(text):
    return jsontext.decode(text)


@pytest.mark.parametrize(("example", "result"), PAGE_EXAMPLES)
def test_the_manual_shows_true_results(example, result):
    found = jsontext.encode(compiled(example)(PAGE_ROW)).decode()
    assert repr(json.loads(found, parse_float=Decimal)) == repr(json.loads(result, parse_float=Decimal))


def test_the_manual_lists_every_function_as_it_is_called():
    assert len(PAGE_EXAMPLES) > len(FUNCTIONS)
    assert [name for name, function in FUNCTIONS.items() if f"`{name}({function.usage})`" not in PAGE] == []


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("a.b[0].c + a.b[0].c + d", [("a", "b", 0, "c"), ("d",)]),
        (r"address.street\.name", [("address", "street.name")]),
        (r"${a b.c\.d\}}.${or}['x.y']", [("a b", "c.d}", "or", "x.y")]),
        (
            "größe + $id + _x1 + order + nullable + android",
            [(n,) for n in ["größe", "$id", "_x1", "order", "nullable", "android"]],
        ),
        ("a[i].b", [("a",), ("i",)]),
        ("name.equals(other)", [("name",), ("other",)]),
        ("is_set('a.b[1]') or is_set('first name')", [("a", "b", 1), ("first name",)]),
        ("date(date, 'yyyy')", [("date",)]),
    ],
)
def test_paths_are_every_field_read(text, paths):
    assert list(parse(text).paths) == paths


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * 3 - 4 / 2", 5),
        ("10 - 3 - 2", 5),
        ("7 div 2", 3.5),
        ("-7 mod 3", -1),
        ("7 % -3", 1),
        ("-7.5 % 2", Decimal("-1.5")),
        ("0.1 + 0.2", Decimal("0.3")),
        ("100 / 0.1", Decimal("1000")),
        ("18446744073709551614 / 2 + 1", 2**63),
        ("18446744073709551615 / 2", Decimal("9223372036854775807.5")),
        ("-1.00000000000000000000000000000000001", Decimal("-1.00000000000000000000000000000000001")),
        ("1 + 2 + 'a' + 1 + 2", "3a12"),
        ("missing + 1", None),
        ("'a' + missing", None),
        ("missing == null", True),
        ("missing != 1", True),
        ("missing < 1 or missing >= 1", False),
        ("true and missing", False),
        ("not missing", True),
        ("'9' < '10'", True),
        ("'b' > 'a'", True),
        ("'1.0' == '1'", False),
        ("'1.0' == 1", True),
        ("'x' == 1", False),
        ("'no' == false", True),
        ("to_float('0.1') == 0.1", True),
        ("[1, [2.0]] == [1.0, [2]]", True),
        ("false ? 1 : true ? 2 : 3", 2),
        ("iif(true, 1, 1 / 0)", 1),
        ("coalesce(missing, 0, 1 / 0)", 0),
        ("false && 1 / 0 > 1", False),
        ("decode(2, 1, 1 / 0, 2, null, 3)", None),
        ("decode(missing, 1, 'one', null, 'none')", "none"),
        ("decode(3, 1, 'one')", None),
        (r"'\ud83d\ude00\t\d'", "😀\t\\d"),
        ("right('abc', 0) + right('abc', 9)", "abc"),
        ("lpad('7', 4, 'ab') + rpad('7', 2, '') + lpad('long', 2, '0')", "aba77 long"),
        ("instr('aaa', 'b', 0, 99999999999)", -1),
        ("instr('aaa', '', 0, 99999999999)", -1),
        ("split('', ',')", []),
        ("explode('a,b')", ["a", "b"]),
        (r"explode('a|b', '\|')", ["a", "b"]),
        ("explode('aéb', '')", ["a", "é", "b"]),
        ("explode('a1b', '([0-9])')", ["a", "b"]),
        ("extract_regex('né 12', '(é) (x)?(.)')", ["é 1", "é", None, "1"]),
        ("extract_regex('abc', '[0-9]')", None),
        ("matches_regex('abc1', '[a-z]+')", False),
        ("md5('é', 'iso-8859-1')", "3406877694691ddd1dfb0aca54681407"),
        ("get_url_host('ftp://me:p@ss@[::1]:21/a@b')", "[::1]"),
        ("get_url_host('http://a.example?x=me@b.example')", "a.example"),
        ("get_url_host('example.com/a')", None),
        ("get_url_host('http://a b/')", None),
        ("get_url_port('HTTP://a:8080')", 8080),
        ("get_url_port('odd://a')", None),
        ("get_url_path('/a/b.js?c=/d')", "/a/b.js"),
        ("get_url_query_str('http://a?b=1&c=#d', 'retain')", {"b": "1", "c": "#d"}),
        ("get_url_query_str('http://a#d?e=1')", {}),
        ("date('20250615150640120', 'yyyyMMddHHmmssSSS')", datetime(2025, 6, 15, 15, 6, 40, 120000, UTC)),
        ("date('15/Jun/2025:17:06:40 +0200', 'dd/MMM/yyyy:HH:mm:ss Z')", datetime(2025, 6, 15, 15, 6, 40, 0, UTC)),
        ("date('', 'yyyy', '2020-01-01')", datetime(2020, 1, 1, tzinfo=UTC)),
        ("date(1750000000000)", datetime(2025, 6, 15, 15, 6, 40, 0, UTC)),
        ("date(missing, 'yyyy')", None),
        ("format('2025-01-02', \"yy 'o''clock' DDD h a XXX {%}\")", "25 o'clock 002 12 AM Z {%}"),
        (
            "format(zone_date_to_zone('2025-01-02', 'Asia/Kolkata'), 'HH:mm X xxx z VV')",
            "05:30 +0530 +05:30 IST Asia/Kolkata",
        ),
        ("[date_part('week', '2024-12-30'), date_part('WEEKDAY', '2024-12-30')]", [1, 1]),
        ("format(set_date_part('quarter', 4, '2025-05-31'), 'MM-dd')", "11-30"),
        ("format(set_date_part('weekday', 1, '2025-06-15'), 'MM-dd')", "06-09"),
        ("round(2.5) + round(-0.5) + round(1250, -2)", 1302),
        ("[first([]), last(missing), min(missing), tags[5], 'a'[0]]", [None] * 5),
    ],
)
def test_results(text, expected):
    assert repr(evaluate(text)) == repr(expected)


def test_raw_input_keeps_every_digit_and_adds_as_numbers():
    assert evaluate("a + b", a="1", b=" 2 ") == 3
    assert evaluate("a + 1", a="") is None
    assert evaluate("a * 10", a=number("0.12345678901234567890123456789012345")) == Decimal(
        "1.2345678901234567890123456789012345"
    )
    assert evaluate("concat(a, b, c)", a=number("1.50"), b=True, c={"k": [1]}) == '1.50true{"k":[1]}'


def test_a_time_with_no_zone_is_utc():
    assert evaluate("format(a, 'HH XXX')", a=datetime(2025, 1, 1, 5)) == "05 Z"
    assert evaluate("a == '2025-01-01'", a=date(2025, 1, 1)) is True


def test_a_time_column_is_a_date_and_keeps_its_digits_as_text():
    run = compiled("[t, concat(t), t > '2025-06-15 17:00 +02:00']", {"t": DataType("epoch", "ns", 9)})
    text = "2025-06-15T15:06:40.123456789Z"
    assert run({"t": text}) == [datetime(2025, 6, 15, 15, 6, 40, 123456, UTC), text, True]
    assert run({}) == [None, "", False]


def test_the_clock_can_be_given():
    run = compiled("[now(), timestamp()]", now=lambda: 1750000000.123)
    assert run({}) == [datetime(2025, 6, 15, 15, 6, 40, 123000, UTC), 1750000000123]


def test_functions_leave_their_arguments_alone():
    tags = ["a"]
    assert evaluate("join_arrays(add_to_array(tags, 'b'), tags)", tags=tags) == ["a", "b", "a"]
    assert tags == ["a"]


@pytest.mark.parametrize("text", ["'); 1/0; ('", '"""', "{0} {x} %s", "\\", "a\nb\0", "_e0"])
def test_text_that_looks_like_python_stays_text(text):
    literal = "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
    assert compiled(f"[trim({literal}) + '', row[{literal}]]")({"row": {text: 1}}) == [text, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: the expression ends where a value should follow"),
        ("a +", "4: the expression ends where a value should follow"),
        ("lower(a", '8: the expression ends where ")" should follow'),
        ("a ? b", '6: the expression ends where ":" should follow'),
        ("a b", '3: unexpected "b"'),
        ("a < b < c", '7: unexpected "<"'),
        ("a = 1", '3: unexpected "="; compare with =='),
        ("1 + div", '5: unexpected "div"; write a field of that name as ${div}'),
        ("concat(a, 'b)", "11: this text has no closing quote"),
        ("${a", "1: this ${name} is empty or has no closing }"),
        ("a \x1b", '3: unexpected "\\x1b"'),
        (r"'\ud83d'", "1: this text holds half of a surrogate pair"),
        ("1 + lowr(a)", '5: unknown function "lowr"; try "lower"'),
        ("LOWER(a)", '1: unknown function "LOWER"; try "lower"'),
        ("ua_os_name(a)", '1: unknown function "ua_os_name"; user-agent functions are not supported'),
        ("left(a)", "1: left cannot take 1 argument; write left(text, count)"),
        ("iif(a, b)", "1: iif cannot take 2 arguments; write iif(test, yes, no)"),
        ("to_object(a, b, c)", "1: to_object cannot take 3 arguments; write to_object(key, value, …)"),
        ("left(a, 'two')", '9: left: "two" is not a number'),
        ("matches_regex(a, '(b')", '18: matches_regex: bad regex "(b": missing ): (b'),
        ("explode(a, '(?=b)')", "lookaround, backreferences and possessive repeats are not supported"),
        ("format(a, 'YYYY')", '11: format: bad date pattern "YYYY": "YYYY" is not supported; the year is yyyy'),
        ("date(a, 'yyyy-MM-ddTHH')", "put plain letters in single quotes, as in 'T'"),
        ("date(a, '%Y')", 'write it with Java\'s letters, such as "yyyy-MM-dd HH:mm:ss"'),
        ("date(a, 'hh:mm')", "hh needs a for AM or PM; the 24-hour clock is HH"),
        ("date_part('yeer', a)", '11: date_part: unknown part "yeer"; try "year"'),
        ("zone_date_to_zone(a, 'Paris')", '22: zone_date_to_zone: unknown timezone "Paris"; try "Europe/Paris"'),
        ("md5(a, 'rot13')", "US-ASCII, ISO-8859-1, WINDOWS-1252"),
        ("a" * 4097, "4097: 4,097 characters, where the most is 4,096; move a part into a column of its own"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_explained_with_its_position(text, message):
    with pytest.raises(SetupError, match=r"^expression, position \d+: ") as caught:
        parse(text)
    assert str(caught.value).endswith(f"position {message}" if message[0].isdigit() else message)


@pytest.mark.parametrize(
    ("text", "a", "message"),
    [
        ("1 / a", 0, "/: division by zero"),
        ("a + 1", "Ada", '+: "Ada" is not a number'),
        ("a + 1", "1_000", '+: "1_000" is not a number'),
        ("a * 2", True, "*: true is not a number"),
        ("a > 1", "many", '>: cannot compare "many" with 1'),
        ("iif(a, 1, 2)", "maybe", 'iif: "maybe" is neither true nor false'),
        ("to_integer(a)", "1.5", 'to_integer: "1.5" is not a whole number'),
        ("to_integer(a)", number("1e999999999"), "to_integer: 1e999999999 is out of range"),
        ("to_float(a)", "1e309", 'to_float: "1e309" is too large for a double'),
        ("a * a", number("1e399"), "*: the result is out of range"),
        ("round(1, a)", 10**9, "round: the number of places must be between"),
        ("left('abc', a)", -1, "left: a position or length cannot be negative"),
        ("lpad('x', a, '0')", 10**12, "lpad: the width must be between 0 and 1,024"),
        ("replacestr(a, 'x', a)", "x" * 10**5, "replacestr: the result would be over 64 times"),
        ("join(a, split(a, ','))", "," * 10**4, "join: the result would be over 64 times"),
        ("split(a, ',')", "," * 10**6, "split: the text has more than 100,000 pieces"),
        ("explode(a, '[,;]')", "," * 10**6, "explode: the text has too many pieces for its length"),
        ("matches_regex('x', a)", "(", "matches_regex: bad regex"),
        ("matches_regex('x', a)", "x{1000}", 'matches_regex: the regex "x{1000}" is too large'),
        ("join(',', a)", "x", 'join: "x" is not an array'),
        ("md5(a, 'ascii')", "é", 'md5: US-ASCII has no "é"'),
        ("get_url_query_str(a)", "/?b=%ff", "get_url_query_str: the query's %-escapes are not UTF-8"),
        ("str_to_object(a)", "b:1,c", 'str_to_object: "c" has no ":"'),
        ("json_to_object(a)", "[" * 10**5, "json_to_object: nested deeper than 128 levels"),
        ("date(a)", "01/02/2025", 'date: cannot read "01/02/2025" as a date: cannot tell the day from the month'),
        (
            "date(a, 'dd.MM.yyyy')",
            "30.02.2025",
            'date: "30.02.2025" does not fit the pattern "dd.MM.yyyy": there is no',
        ),
        ("date(a, 'yyyy', now())", "soon", 'date: "soon" does not fit the pattern "yyyy"'),
        ("dformat(a, 'yyyy')", 10**18, "dformat: 1000000000000000000 milliseconds is outside the years"),
        (
            "set_date_part('month', a, '2025-01-01')",
            13,
            "set_date_part: the month of 2025-01-01T00:00:00Z cannot be 13",
        ),
        (
            "make_date_time(2025, 3, 30, 2, 30, 0, 0, a)",
            "Europe/Paris",
            "make_date_time: time 2025-03-30T02:30:00 does",
        ),
        ("zone_date_to_zone(now(), a)", "localtime", 'zone_date_to_zone: unknown timezone "localtime"'),
    ],
    ids=lambda value: str(value)[:30] if isinstance(value, str | int) else "",
)
def test_a_failure_names_its_function_and_cause(text, a, message):
    with pytest.raises(BadValue) as caught:
        evaluate(text, a=a)
    assert caught.value.message.startswith(message)


def test_a_regex_never_backtracks():
    assert evaluate("matches_regex(a, '(x+x+)+y')", a="x" * 10_000) is False


def longest(start, step, end=""):
    return start + step * ((MAX_LENGTH - len(start + end)) // len(step)) + end


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (longest("a", "+a"), 2048),
        (longest("a", "||a"), True),
        (longest("concat(a", ",a", ")"), "1" * 2044),
        (longest("coalesce(b", ",b", ",a)"), 1),
        (longest("decode(a", ",2,2", ",1,7)"), 7),
        (longest("", "b?2:", "a"), 1),
        ("iif(b,2," * 455 + "a" + ")" * 455, 1),
        ("(" * 2047 + "a" + ")" * 2047, 1),
    ],
    ids=lambda value: str(value)[:12],
)
def test_the_longest_runs_work(text, expected):
    assert evaluate(text, a=1) == expected


@pytest.mark.parametrize(
    "form",
    [
        *(
            "trim(@)",
            "lpad(a,@,a)",
            "[@]",
            "a[@]",
            "-(@)",
            "!@",
            "(@)/a/a",
            "a/(@)/a",
            "first(@)+'x'+a",
            "(@)>1",
            "@?a:a",
        ),
        *(
            "concat(a,a,a,@)",
            "coalesce(@,a)",
            "decode(@,1,a)",
            "decode(a,@,a)",
            "is_set(@)",
            "date(a,'y',@)",
            "a and(@)",
        ),
        "decode(a" + ",1,1" * 9 + ",@,a)",
    ],
)
def test_any_nesting_compiles_or_is_refused_clearly(form):
    text, accepted = "a", ""
    for _ in range(MAX_DEPTH // (2 if "first" in form else 1)):
        accepted = text = form.replace("@", f"({text})")
    for datatype in (None, DataType("uint8"), DataType("datetime")):
        assert callable(compiled(accepted, {"a": datatype}))
    while len(deeper := form.replace("@", f"({text})")) <= MAX_LENGTH:
        text = deeper
    with pytest.raises(SetupError, match="nested deeper than 32 levels"):
        parse(text)


def test_arithmetic_agrees_with_fractions():
    rng = random.Random(1)
    run = compiled("a * b - c + a * 0.25")
    for _ in range(500):
        texts = {name: f"{rng.randint(-(2**64), 2**64)}{rng.choice(['', '.5', '.001', 'e-30'])}" for name in "abc"}
        a, b, c = map(Fraction, texts.values())
        assert run({name: rng.choice([str, number])(text) for name, text in texts.items()}) == a * b - c + a / 4


SAMPLES = {
    "int64": [0, 1, -3, 12, 2**63 - 1],
    "double": [0.0, 0.1, -2.5, 1e300],
    "decimal": ["0", "1.50", "-7"],
    "boolean": [True, False],
    "string": ["", " ", "a,B", "7", "true", "2025-06-15", "http://a:1/b?c=d#e", "year", "UTC"],
    "json": [[], [1, "a", None], {"a": number("1.5")}, number("2.0"), "x", 3],
}
LITERALS = ["0", "2", "-1", "0.1", "'7'", "'a'", "''", "'yyyy'", "'day'", "'UTC'", "true", "null"]


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice(LITERALS) if rng.random() < 0.3 else rng.choice(list(SAMPLES))
    if rng.random() < 0.4:  # Without +, whose meaning depends on what is known to be text.
        symbol = rng.choice(["-", "*", "/", "%", "==", "!=", "<", ">=", "and", "or"])
        return f"({random_expression(rng, depth - 1)} {symbol} {random_expression(rng, rng.randrange(depth))})"
    name = rng.choice(sorted(FUNCTIONS.keys() - {"uuid", "guid", "now", "timestamp"}))
    count = rng.choice([count for count in range(9) if FUNCTIONS[name].accepts(count)][:3])
    return f"{name}({', '.join(random_expression(rng, rng.randrange(depth)) for _ in range(count))})"


def outcome(run, row):
    try:
        return repr(jsontext.encode(run(row)))
    except BadValue:
        return "failed"


def test_knowing_the_types_changes_no_result_and_only_bad_values_are_raised():
    rng = random.Random(2)
    types = {name: DataType(name, scale=2) for name in SAMPLES}
    readers = {name: values.reader(datatype, float) for name, datatype in types.items()}
    rows = [{name: readers[name](rng.choice([*SAMPLES[name], None])) for name in SAMPLES} for _ in range(25)]
    succeeded = 0
    for _ in range(1200):
        text = random_expression(rng, rng.randint(1, 3))
        try:
            typed, plain = compiled(text, types), compiled(text)
        except SetupError:
            continue
        for row in rows:
            result = outcome(typed, row)
            assert result == outcome(plain, row), (text, row)
            succeeded += result not in ("failed", "b'null'")
    assert succeeded > 5000
