import gzip
import random
from datetime import timedelta

import pytest

from stream_ingest.errors import Outage
from stream_ingest.model import Header, Origin, to_text
from stream_ingest.rejects.erase import erase
from stream_ingest.rejects.filter import Filter
from stream_ingest.rejects.prune import plan_prune
from stream_ingest.rejects.search import Search
from stream_ingest.rejects.topic import encode, encode_for_topic, replay_mark
from tests.rejects.support import (
    START,
    at,
    configure,
    file,
    filed_ids,
    ids,
    lane_holding,
    reject,
    write_hydrolix_file,
)

PERSON = "jörg@example.com"


def with_bytes(data):
    raw, encoding = to_text(data)
    return {"raw": raw, "raw_encoding": encoding, "origin": Origin("in", 0, 1)}


def stored_bytes(store):
    return b"\n".join(store.get(key) for key in store.list(""))


def test_prune_deletes_only_this_groups_old_files(config, store, search, tmp_path):
    other = configure(tmp_path, group="other")
    file(other, [reject(9, group="other", raw="x" * 2000)], max_bytes=1000)
    write_hydrolix_file(store, [{"a": 1}])
    file(config, [replay_mark(r) for r in search.hydrolix_records(Filter())])
    untouchable = store.list("web")
    old, new = [reject(1), reject(2, raw="x" * 2000), reject(3, outcome="nulled")], reject(4, time=at(days=2))
    file(config, [*old, replay_mark(old[0]), new], max_bytes=1000)
    plan = plan_prune(store, config, START + timedelta(days=1))
    assert plan.records == {("web.requests", o): n for o, n in [("rejected", 2), ("nulled", 1), ("replayed", 1)]}
    plan.carry_out()
    assert list(search.records(Filter(outcomes=()))) == [new]
    assert len(store.list("web")) == len(untouchable) + 1
    plan_prune(store, config, None, "web.requests").carry_out()
    assert store.list("web") == untouchable
    assert list(search.hydrolix_records(Filter())) == []
    assert len(list(Search(other).records(Filter()))) == 1


@pytest.mark.parametrize("seed", range(6))
def test_no_step_of_a_prune_brings_a_replayed_reject_back_or_takes_a_young_one(config, store, search, seed):
    dice = random.Random(seed)
    rejects = [reject(n, time=at(hours=n)) for n in range(40)]
    replayed = [r for r in rejects if dice.random() < 0.6]
    for records, size in ((rejects, 4), (list(map(replay_mark, replayed)), 3)):
        for start in range(0, len(records), size):
            file(config, records[start : start + size])
    hours = dice.randrange(14, 38)
    for keys in plan_prune(store, config, START + timedelta(hours=hours)).steps:
        for key in keys:
            store.delete(key)
        assert not set(ids(search.records(Filter()))) & set(ids(replayed))
    left = set(filed_ids(store))
    assert set(ids(rejects[hours:])) <= left <= set(ids(rejects[12:]))
    assert search.summary(Filter()).total == len(left - set(ids(replayed)))


def test_prune_keeps_the_newest_cut_so_that_lost_offsets_file_nothing_again(config, store):
    values = [encode(reject(n)) for n in range(6)]
    for start in (0, 2, 4):
        lane_holding(store, values[start : start + 2], start).file()
    plan_prune(store, config, START + timedelta(days=1)).carry_out()
    assert len(store.list("")) == 1
    lane = lane_holding(store, values)
    lane.begin(-1001, 0, 6)
    lane.file()
    assert (lane.filed, filed_ids(store)) == (6, [])


HIDING_PLACES = {
    "row": {"raw": f'{{"mail":"{PERSON}"}}'},
    "capitals": {"raw": PERSON.upper()},
    "JSON escape": {"raw": '{"mail":"j\\u00F6rg@example.com"}'},
    "URL": {"raw": "/?to=j%C3%B6rg%40example.com"},
    "base64": with_bytes(b"\xff" + PERSON.encode()),
    "Latin-1": with_bytes(PERSON.encode("latin-1")),
    "cut-off gzip": with_bytes(gzip.compress(PERSON.encode() * 20)[:-3]),
    "gzip twice": with_bytes(gzip.compress(gzip.compress(PERSON.encode() * 20))),
    "key": {"origin": Origin("in", 0, 1, 0, key=to_text(b"\xff" + PERSON.encode())[0], key_encoding="base64")},
    "header": {"origin": Origin("in", 0, 1, 0, headers=[Header("from", PERSON)])},
    "reason": {"reason": PERSON},
    "value": {"value": PERSON, "raw": "{}", "reason": "bad"},
    "oversize": {"raw": "x" * 3000 + PERSON},
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_erase_finds_a_text_wherever_it_is(config, store, search, place):
    private, others = reject(1, **HIDING_PLACES[place]), [reject(2), reject(3, **with_bytes(b"\xfe\x01 other"))]
    file(config, [private, *others, replay_mark(private)], max_bytes=2000)
    before = stored_bytes(store)
    expected = {("web.requests", "rejected"): 1, ("web.requests", "replayed"): 1}
    assert erase(store, config, PERSON, dry_run=True).records == expected
    assert stored_bytes(store) == before
    assert erase(store, config, PERSON).records == expected
    assert not any(trace.encode() in stored_bytes(store) for trace in ("example.com", private.id))
    assert list(search.records(Filter(outcomes=()), oldest_first=True)) == others
    assert search.summary(Filter()).total == 2


def test_a_stale_archiver_cannot_bring_back_what_was_erased(config, store, search, monkeypatch):
    values = [encode(reject(1, PERSON)), encode(reject(2, column="other"))]
    create = store.create

    def without_index(key, data):
        if key.startswith("_index"):
            raise Outage("store", "cut off")
        return create(key, data)

    stale = lane_holding(store, values)
    with monkeypatch.context() as patch, pytest.raises(Outage):
        patch.setattr(store, "create", without_index)
        stale.file()
    assert erase(store, config, PERSON).records.total() == 1
    stale.file()
    lane_holding(store, values).file()
    assert b"example.com" not in stored_bytes(store)
    assert search.summary(Filter()).total == 1


def test_erase_removes_what_a_killed_writer_left_half_written(config, store, tmp_path):
    file(config, [reject(1)])
    (leftover := tmp_path / "store/_staging/file#1").write_bytes(encode(reject(2, PERSON)))
    erase(store, config, PERSON)
    assert not leftover.exists()


def test_erase_takes_unclaimed_oversize_records_and_leaves_others_files_alone(config, store, tmp_path):
    other = configure(tmp_path, group="other")
    file(other, [reject(1, PERSON, group="other")])
    key = write_hydrolix_file(store, [{"mail": PERSON}])
    before = stored_bytes(store)
    encode_for_topic([reject(2, raw=PERSON * 500)], 1000, store)
    result = erase(store, config, PERSON)
    assert (result.records.total(), result.hydrolix_files) == (1, [store.url(key)])
    assert stored_bytes(store) == before
