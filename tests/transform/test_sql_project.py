import gc
import time

import pytest

from stream_ingest.errors import SetupError
from stream_ingest.transform.sql.engine import engine
from tests.transform.sql_support import Sql, write_dictionary, write_function

LOOKUP = "SELECT dictGet('web_sites', 'owner', assumeNotNull(s)) AS out FROM {STREAM}"


def test_functions_call_each_other_and_work_in_subqueries(tmp_path):
    write_function(tmp_path, "twice", "(n) -> n * 2;")
    write_function(tmp_path, "add_to_all", "s -> arrayMap(x -> web_twice(x) + s, [1, 2])")
    write_function(tmp_path, "one", "() -> 1")
    sql = "SELECT out FROM (SELECT arrayMap(x -> web_add_to_all(x), [n + web_one()]) AS out, 5 AS s FROM {STREAM})"
    assert Sql(sql, functions=tmp_path).out(n=9) == "[[12,14]]"


def test_the_same_name_in_two_projects_or_after_a_reload_never_mixes(tmp_path):
    sql = "SELECT web_f(n) AS out FROM {STREAM}"
    first = Sql(sql, functions=write_function(tmp_path, "f", "x -> x + 1"))
    second = Sql(sql, functions=write_function(tmp_path, "f", "x -> x + 2"))
    assert (first.out(n=0), second.out(n=0)) == ("1", "2")


@pytest.mark.parametrize(("project", "prefix"), [("", "any_thing_"), ("web", "__SHARED_PROJECT___"), ("web", "")])
def test_other_prefixes_that_are_understood(tmp_path, project, prefix):
    write_function(tmp_path, "name", "x -> 'short'")
    write_function(tmp_path, "city_name", "x -> 'long'")
    assert Sql(f"SELECT {prefix}city_name(n) AS out FROM {{STREAM}}", None, project, tmp_path).out() == "long"


def test_everything_missing_is_named_at_once(tmp_path):
    write_function(tmp_path, "twice", "x -> x * 2")
    (tmp_path / "unused.json").write_text("{")
    with pytest.raises(SetupError) as refusal:
        Sql("SELECT web_twise(n), cdn_twice(n), dictGet('web_sites', 'a', s) FROM {STREAM}", functions=tmp_path)
    assert [problem.removeprefix("t.json: sql_transform: ") for problem in refusal.value.problems] == [
        'unknown function "web_twise"; try "web_twice"',
        'unknown function "cdn_twice"; in project "web" it is called "web_twice"',
        'unknown dictionary "web_sites"; if it is the project\'s, give its folder as "dictionaries" '
        "(--dictionaries for try)",
    ]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("x -> file(x)", r"file\(\) is refused"),
        ("x -> (SELECT * FROM file('notes.txt'))", r"table function file\(\) is refused"),
        ("x -> (SELECT n FROM {STREAM})", "unknown table"),
        ("x -> arrayJoin([x, x])", r"arrayJoin\(\) is refused"),
        ("x -> sum(x)", r"sum\(\) is refused"),
        ("x -> web_f(x)", "calls itself"),
        ("x -> web_g(x)", 'unknown function "web_g"'),
        ("x -> x FROM system.one", "must be one expression"),
        ("1 + 1", "must be a lambda"),
        ("x -> (", "Syntax error"),
    ],
)
def test_functions_obey_the_same_rules_and_name_their_file(tmp_path, body, problem):
    with pytest.raises(SetupError, match=rf"f\.json: .*{problem}"):
        Sql("SELECT web_f(s) AS out FROM {STREAM}", functions=write_function(tmp_path, "f", body))


@pytest.mark.parametrize(
    ("data", "settings", "key"),
    [
        ("owner,extra,host\nkim,1,a\n", {}, "a"),
        ("\ufeffHost,Owner\r\na,kim\r\n", {"layout": "hashed"}, "a"),
        ("a\tkim\n", {"format": "TabSeparated", "filename": "sites.csv"}, "a"),
        ('{"host":"a","owner":"kim"}', {"format": "JSONEachRow", "file": "rows.json", "filename": "rows"}, "a"),
        (
            "- regexp: 'a(\\w+)'\n  owner: nobody\n  more:\n    - {regexp: 'a(k..)', owner: '\\1'}",
            {"format": "Regexp", "layout": "regexp_tree", "columns": {"regexp": "string", "owner": "string"}},
            "akim",
        ),
    ],
)
def test_a_dictionary_reads_the_file_beside_it(tmp_path, data, settings, key):
    sql = Sql(LOOKUP, dictionaries=write_dictionary(tmp_path, data, **settings))
    assert (sql.out(s=key), sql.out(s="?")) == ("kim", "")


@pytest.mark.parametrize("layout", ["flat", "sparse_hashed", "hashed_array", "complex_key_hashed_array"])
def test_a_dictionary_may_have_a_folder_of_its_own_and_a_number_as_key(tmp_path, layout):
    folder = write_dictionary(tmp_path / "sites", "id,owner\n7,kim", {"id": "uint64", "owner": "string"}, layout=layout)
    (folder / "sites.json").rename(folder / "schema.json")
    sql = Sql("SELECT dictGet('web_sites', 'owner', toUInt64(n)) AS out FROM {STREAM}", dictionaries=tmp_path)
    assert sql.out(n=7) == "kim"


def test_a_range_dictionary_takes_its_bounds_from_the_end_of_its_key(tmp_path):
    columns = {"host": "string", "first": "int64", "last": "int64", "owner": "string"}
    settings = {"layout": "complex_key_range_hashed", "primary_key": ["host", "first", "last"]}
    write_dictionary(tmp_path, "host,first,last,owner\na,1,5,kim\na,6,9,lee", columns, **settings)
    sql = Sql("SELECT dictGet(web_sites, 'owner', s, assumeNotNull(n)) AS out FROM {STREAM}", dictionaries=tmp_path)
    assert sql.out(s="a", n=7) == "lee"


@pytest.mark.parametrize(
    ("data", "settings", "problem"),
    [
        ("host;owner\na;kim", {}, 'has no column "host"'),
        ("host,owner\na,kim", {"filename": "other"}, 'data file "other" is missing'),
        ("host,owner\na,kim", {"filename": "../sites.csv"}, "must name a file beside the document"),
        ("host,owner\na,kim", {"layout": "hashed()) SOURCE(x"}, "unknown layout"),
        ("host,owner\na,kim", {"format": "CSV') --"}, "format"),
        ("host,owner\na,kim", {"primary_key": ["id"]}, "primary_key"),
        ("host,owner\na,kim", {"columns": {"host": "string", "owner": "uint8"}}, "kim"),
        ("host,owner\na,kim", {"columns": {"host": "string", "owner": "text"}}, 'unknown type "text"'),
    ],
)
def test_a_bad_dictionary_fails_at_load_and_names_its_file(tmp_path, data, settings, problem):
    with pytest.raises(SetupError, match=rf"(?s)sites\.json: .*{problem}"):
        Sql(LOOKUP, dictionaries=write_dictionary(tmp_path, data, **settings))


def test_a_missing_attribute_is_named(tmp_path):
    with pytest.raises(SetupError, match="'colour'"):
        Sql(LOOKUP.replace("owner", "colour"), dictionaries=write_dictionary(tmp_path, "host,owner\na,kim"))


def test_dictionaries_are_shared_kept_apart_and_dropped(tmp_path):
    def loaded():
        return engine().rows("SELECT count() FROM system.dictionaries")[0][0]

    gc.collect()
    first = Sql(LOOKUP, dictionaries=write_dictionary(tmp_path / "1", "host,owner\na,kim"))
    count = loaded()
    same = Sql(LOOKUP, dictionaries=tmp_path / "1")
    assert loaded() == count
    other = Sql(LOOKUP, dictionaries=write_dictionary(tmp_path / "2", "host,owner\na,lee"))
    assert [sql.out(s="a") for sql in (first, same, other)] == ["kim", "kim", "lee"]
    del first, same, other
    gc.collect()
    assert Sql(LOOKUP, dictionaries=write_dictionary(tmp_path / "2", "host,owner\na,robin")).out(s="a") == "robin"
    assert loaded() == count


@pytest.mark.parametrize(
    ("contents", "settings"),
    [
        (["host,owner\na,kim", 'host,owner\n"a', "host,owner\na,robin"], {}),
        (
            ["- {regexp: a, owner: kim}", "- {regexp: '(', owner: x}", "- {regexp: a, owner: robin}"],
            {"format": "Regexp", "layout": "regexp_tree", "columns": {"regexp": "string", "owner": "string"}},
        ),
    ],
)
def test_a_changed_data_file_is_picked_up_and_a_broken_one_is_not(tmp_path, caplog, contents, settings):
    sql = Sql(LOOKUP, dictionaries=write_dictionary(tmp_path, contents[0], lifetime_seconds=1, **settings))
    owners = []
    for text in contents[1:]:
        (tmp_path / "sites.csv").write_text(text)
        time.sleep(1.05)
        owners.append(sql.out(s="a"))
    assert owners == ["kim", "robin"]
    assert caplog.text.count("earlier contents stay in use") == 1
