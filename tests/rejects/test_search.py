import random
import shutil
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace

from stream_ingest.errors import RunError, SetupError
from stream_ingest.model import FieldError, to_bytes
from stream_ingest.moments import parse_time
from stream_ingest.rejects.filter import Filter
from stream_ingest.rejects.marks import mark_key
from stream_ingest.rejects.search import Search
from stream_ingest.rejects.topic import replay_mark
from tests.rejects.support import START, at, configure, file, ids, reject, write_hydrolix_file


def random_reject(dice, number):
    return reject(
        number,
        time=at(hours=dice.choice([0, 11.99, 12, 40]), seconds=dice.randrange(150) + dice.choice([0, 0.5])),
        table=dice.choice(["requests", "clicks"]),
        run=dice.choice(["run-1", "run-2"]),
        stage=dice.choice(["transform", "load"]),
        code=dice.choice(["TRANSFORM_EVALUATION_ERROR", "CONSTRAINT_VIOLATION"]),
        outcome=dice.choice(["rejected", "rejected", "nulled"]),
        errors=[FieldError(column, "x", "bad") for column in dice.sample("abc", dice.randrange(3))],
    )


def random_filter(dice):
    def sometimes(value, otherwise=None):
        return value if dice.random() < 0.35 else otherwise

    return Filter(
        table=sometimes("web.clicks"),
        since=sometimes(START + timedelta(hours=dice.choice([0, 12]), seconds=dice.randrange(150))),
        until=sometimes(START + timedelta(hours=dice.choice([12, 40]), seconds=dice.randrange(150))),
        codes=sometimes(("CONSTRAINT_VIOLATION",), ()),
        stages=sometimes(("load",), ()),
        column=sometimes("b"),
        outcomes=dice.choice([("rejected", "nulled"), ("rejected",), ("replayed",), ("nulled",), ()]),
        run=sometimes("run-2"),
    )


def plainly_matches(wanted, r):
    time = parse_time(r.time)
    return all(
        [
            wanted.table in (None, f"{r.project}.{r.table}"),
            (wanted.since or time) <= time and (not wanted.until or time < wanted.until),
            r.code in (wanted.codes or [r.code]) and r.stage in (wanted.stages or [r.stage]),
            wanted.column in (None, *(error.column for error in r.errors)),
            r.outcome in (wanted.outcomes or [r.outcome]) and wanted.run in (None, r.run),
        ]
    )


@pytest.mark.parametrize(("seed", "share_replayed"), [(0, 0), (1, 0.4), (2, 0.9)])
def test_counts_lists_and_pages_agree_with_a_plain_scan_under_any_filter(config, search, seed, share_replayed):
    dice = random.Random(seed)
    rejects = [random_reject(dice, number) for number in range(200)]
    replayed = {r.id for r in rejects if r.outcome == "rejected" and dice.random() < share_replayed}
    records = [*rejects, *(replay_mark(r) for r in rejects if r.id in replayed)]
    dice.shuffle(records)
    for part in range(3):
        file(config, records[part::3])
    truth = [replace(r, outcome="replayed") if r.id in replayed else r for r in rejects]
    for _ in range(15):
        wanted, oldest_first = random_filter(dice), dice.random() < 0.5
        expected = [r for r in truth if plainly_matches(wanted, r)]
        listed = list(search.records(wanted, oldest_first))
        assert sorted(listed, key=mark_key) == sorted(expected, key=mark_key)
        assert [r.time for r in listed] == sorted((r.time for r in expected), reverse=not oldest_first)
        summary = search.summary(wanted, step_minutes=1)
        assert {(c.table, c.outcome, c.stage, c.code, c.column): c.count for c in summary.causes} == Counter(
            (f"web.{r.table}", r.outcome, r.stage, r.code, r.errors[0].column if r.errors else "") for r in expected
        )
        assert summary.timeline() == Counter(r.time[:16] for r in expected)


@pytest.mark.parametrize("oldest_first", [False, True])
def test_pages_cover_everything_once_when_many_rejects_share_a_time(config, search, oldest_first):
    rejects = [reject(n, time=at(seconds=n // 20)) for n in range(50)]
    for part in range(3):
        file(config, rejects[part::3])
    pages = [search.page(Filter(), 7, None, oldest_first)]
    file(config, [reject(99, time=at(seconds=-5 if oldest_first else 5))])
    while pages[-1].next:
        pages.append(search.page(Filter(), 7, pages[-1].next, oldest_first))
    assert [len(page.rejects) for page in pages] == [7] * 7 + [1]
    assert ids(r for page in pages for r in page.rejects) == ids(rejects)


def test_a_summary_names_the_commonest_value_still_unreplayed(config, search):
    rejects = [reject(n, "unknown" if n % 4 else "-") for n in range(1, 41)]
    file(config, rejects[:20])
    file(config, rejects[20:])
    [cause] = search.summary(Filter()).causes
    assert [(sample.value, sample.count) for sample in cause.values] == [("unknown", 30), ("-", 10)]
    assert (cause.hint, cause.first_seen, cause.last_seen) == (rejects[0].errors[0].hint, at(seconds=1), at(seconds=40))
    file(config, [replay_mark(r) for r in rejects if "unknown" in r.raw])
    [cause] = search.summary(Filter()).causes
    assert (cause.count, [sample.value for sample in cause.values]) == (10, ["-"])
    assert cause.hint == 'add "-" to null_values'


def test_a_search_fetches_only_what_it_needs(config, store, search, monkeypatch):
    for day in range(3):
        file(config, [reject(day, time=at(days=day))])
    file(config, [replay_mark(reject(0))])
    fetched, get = [], store.get
    monkeypatch.setattr(store, "get", lambda key: fetched.append(key) or get(key))
    assert search.summary(Filter(since=START + timedelta(days=2))).total == 1
    assert [key.split("/")[:3] for key in fetched] == [["_index", "ingest", "2025-06-17"]]
    assert search.summary(Filter()).total == 2
    assert list(search.records(Filter(until=START + timedelta(days=1)))) == []
    assert all(key.startswith("_index/") for key in fetched)


def test_a_stray_mark_hides_no_other_reject(config, search):
    file(config, [reject(1), replay_mark(reject(2))])
    assert list(search.records(Filter())) == [reject(1)]


def test_unfiled_marks_count_too_and_lookup_finds_any_outcome(config, search):
    file(config, [reject(1), reject(2), reject(3), replay_mark(reject(1))])
    assert list(search.records(Filter(), marked={mark_key(reject(2))})) == [reject(3)]
    assert search.find(reject(1).id) == reject(1, outcome="replayed")
    assert search.find(reject(3).id, time=reject(3).time) == reject(3)
    assert search.find("nothing") is None


def test_two_groups_in_one_store_see_only_their_own(config, search, tmp_path):
    other = configure(tmp_path, group="other")
    file(config, [reject(1)])
    file(other, [reject(2, group="other")])
    assert ids(search.records(Filter())) == [reject(1).id]
    assert Search(other).summary(Filter()).total == 1
    assert list(search.hydrolix_records(Filter())) == []


def test_hydrolix_files_are_read_with_stable_ids_until_replayed(config, store, search, caplog):
    write_hydrolix_file(store, [{"a": 1}, {"a": 1}, "x,y"], "event primary too old")
    store.put("web/requests/unknown/stream/notes.json", b"not JSON")
    file(config, [reject(1)])
    found = list(search.hydrolix_records(Filter()))
    assert [(r.raw, r.origin.row) for r in found] == [('{"a": 1}', 0), ('{"a": 1}', 1), ("x,y", None)]
    assert {(r.code, r.time) for r in found} == {("EVENT_TOO_OLD", "2022-09-12T14:20:05.000Z")}
    assert "notes.json is not a reject file" in caplog.text
    file(config, [replay_mark(found[0])])
    assert list(search.hydrolix_records(Filter(), marked={mark_key(found[2])})) == [found[1]]
    assert search.summary(Filter()).total == 1


def test_a_damaged_file_is_named(config, store, search):
    file(config, [reject(1)])
    [key] = store.list("web")
    store.put(key, store.get(key)[:-9])
    with pytest.raises(RunError, match=f"{key} is damaged"):
        list(search.records(Filter()))


def test_a_store_in_format_1_still_opens(search, tmp_path):
    """The sample was written by the first release. Never write it again."""
    shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "store")
    found = list(search.records(Filter(outcomes=()), oldest_first=True))
    assert [(r.outcome, to_bytes(r.raw, r.raw_encoding)) for r in found] == [
        ("replayed", b'{"n": 1, "bytes": "unknown"}'),
        ("rejected", b"\xff\x00"),
        ("rejected", b"x" * 1200),
        ("nulled", b'{"n": 4, "bytes": "unknown"}'),
    ]
    assert [(cause.outcome, cause.count) for cause in search.summary(Filter()).causes] == [
        ("rejected", 2),
        ("nulled", 1),
    ]
    assert [r.raw for r in search.hydrolix_records(Filter())] == ['{"a": 2}']


@pytest.mark.parametrize(
    ("text", "hours_ago"), [("90m", 1.5), ("2 Days", 48), ("2025-06-15", 12), ("2025-06-15 13:00+02:00", 1)]
)
def test_times_are_durations_or_utc(text, hours_ago):
    assert parse_time(text, START) == START - timedelta(hours=hours_ago)


@pytest.mark.parametrize("text", ["5", "5ms", "15/06/2025", "999999999w", "1 month"])
def test_an_unclear_time_is_refused(text):
    with pytest.raises(SetupError, match="is not a time"):
        parse_time(text)
