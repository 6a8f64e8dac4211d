import json
import random
import re

import pytest
from msgspec.structs import replace

from stream_ingest.errors import Outage
from stream_ingest.model import Header, Origin
from stream_ingest.rejects.filter import Filter
from stream_ingest.rejects.store import Store
from stream_ingest.rejects.topic import encode, encode_for_topic, replay_mark
from tests.rejects.support import at, file, filed_ids, ids, lane_holding, read_on, reject


class FailingStore(Store):
    """Fails its writes once a budget is spent, either just before or just after they land."""

    def __init__(self, config, budget, lands):
        super().__init__(config)
        self.budget, self.lands = budget, lands

    def create(self, key, data):
        self.budget -= 1
        if self.budget >= 0:
            return super().create(key, data)
        if self.lands:
            super().create(key, data)
        raise Outage("store", "cut off")


def test_a_file_has_hydrolix_name_path_and_fields(config, store):
    rows = [reject(1, raw='{"bytes": "unknown", "price": 1.10}'), reject(2, "n/a", raw="a,n/a")]
    file(config, [replace(r, project_id="p-1", table_id="t-1") for r in rows])
    [key] = store.list("p-1")
    assert re.fullmatch(r"p-1/t-1/unknown/stream/20250615120001-rejects-format-[A-Za-z0-9]{12}\.json", key)
    found = json.loads(store.get(key), parse_float=str)
    assert {name: found[name] for name in ("project_id", "table_id", "transform_id", "data", "reason")} == {
        "project_id": "p-1",
        "table_id": "t-1",
        "transform_id": "",
        "data": [{"bytes": "unknown", "price": "1.10"}, "a,n/a"],
        "reason": 'strconv.ParseUInt: parsing "unknown": invalid syntax',
    }


def test_each_kind_of_failure_has_its_own_file_and_each_outcome_its_own_folder(config, store):
    loaded = reject(5, origin=Origin(file="a.json", line=3, row=2))
    kinds = [reject(1), reject(2, column="status"), reject(3, transform="other"), reject(4, code="EVENT_TOO_OLD")]
    file(config, [*kinds, reject(7), loaded, reject(6, outcome="nulled"), replay_mark(reject(1))])
    folders = [key.removeprefix("web/requests/").rpartition("/")[0] for key in store.list("web")]
    assert folders == ["replayed", "unknown/batch", *["unknown/stream"] * 4, "warnings"]


@pytest.mark.parametrize("raw", ['{"a":', '{"a":1} {"a":2}', '{"a":' * 5000, '{"a":"\\ud800"}', "", "\x00\x1b"])
def test_a_row_that_is_not_json_leaves_the_file_readable(config, store, search, raw):
    file(config, [reject(1, raw=raw)])
    assert filed_ids(store) == [reject(1).id]
    assert list(search.records(Filter())) == [reject(1, raw=raw)]


def test_a_record_too_large_for_the_topic_is_kept_whole(config, store, search):
    origin = Origin("in", 0, 1, 0, key="k" * 5000, headers=[Header("h", "v" * 5000)])
    rejects = [reject(1, "x" * 5000, origin=origin), reject(2)]
    assert max(map(len, encode_for_topic(rejects, 2000, store))) <= 2000
    file(config, rejects, max_bytes=2000)
    assert list(search.records(Filter(), oldest_first=True)) == rejects


def test_junk_and_other_groups_records_are_passed_over(store, caplog):
    junk = [reject(2, project="../up"), reject(3, time="yesterday"), reject(4, stored_at="web/other.json")]
    values = [b"", b"\xff", b"[" * 5000, *map(encode, [reject(1), *junk, reject(5, group="other")])]
    lane = lane_holding(store, values)
    lane.file()
    assert filed_ids(store) == [reject(1).id]
    assert (lane.filed, lane.size) == (len(values), 0)
    assert "6 messages on the rejects topic are not rejects" in caplog.text


@pytest.mark.parametrize("seed", range(12))
def test_rivals_that_crash_stall_and_lose_their_offsets_file_each_reject_once(config, store, search, seed):
    dice = random.Random(seed)
    rejects = [reject(n, column=dice.choice("ab"), time=at(hours=n // 3)) for n in range(60)]
    values = [value for r in rejects for value in (encode(r), *[b"junk"] * dice.randrange(2))]
    committed, lanes = 0, []
    for _ in range(25):
        if not lanes or dice.random() < 0.4:
            flaky = FailingStore(config.rejects, dice.randrange(10), dice.random() < 0.5)
            lane = lane_holding(flaky, [])
            offsets_lost = dice.random() < 0.2
            lane.begin(-1001 if offsets_lost else committed, 0, len(values))
            lane.position = 0 if offsets_lost else committed
            lanes.append((lane, flaky))
        lane, flaky = dice.choice(lanes)
        read_on(lane, values[lane.position : lane.position + dice.randrange(1, 20)], lane.position)
        try:
            lane.file()
        except Outage:
            flaky.budget = dice.randrange(10)
        committed = lane.filed  # Even a stale one's, which Kafka would refuse.
    lane_holding(store, values[committed:], committed).file()
    assert filed_ids(store) == ids(search.records(Filter())) == ids(rejects)
    assert search.summary(Filter()).total == len(rejects)


def test_a_cut_whose_start_retention_removed_is_finished_and_not_repeated(config, store, search):
    rejects = [reject(n) for n in range(10)]
    values = list(map(encode, rejects))
    with pytest.raises(Outage):
        lane_holding(FailingStore(config.rejects, 2, lands=False), values[:8]).file()
    lane = lane_holding(store, values[4:], 4)
    lane.begin(0, 4, 10)
    assert lane.lost_below(4) == 4
    lane.file()
    assert filed_ids(store) == ids(search.records(Filter())) == ids(rejects)


def test_offsets_that_were_read_before_retention_removed_them_are_not_lost(store):
    lane = lane_holding(store, [encode(reject(n)) for n in range(5)])
    lane.begin(0, 0, 5)
    assert lane.lost_below(5) == 0
    assert [lane.lost_below(8), lane.lost_below(8)] == [3, 0]


def test_a_recreated_topic_without_an_id_does_not_meet_its_old_cuts(store):
    for first in (0, 10):
        lane_holding(store, [encode(reject(n)) for n in range(first, first + 3)]).file()
    assert len(set(filed_ids(store))) == 6
