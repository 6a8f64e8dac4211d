import os

import pytest

from stream_ingest.config import RejectsConfig
from stream_ingest.errors import Outage, RunError, SetupError
from stream_ingest.rejects.store import BYTES_AHEAD, Store, concurrently
from tests.services.process import free_port


@pytest.fixture(params=["folder", "file url", "s3"])
def any_store(request, tmp_path):
    if request.param == "s3":
        s3 = request.getfixturevalue("s3")
        return Store(RejectsConfig(s3.new_url(), options=s3.options))
    folder = tmp_path / "new 100% #1" / "store"
    return Store(RejectsConfig(str(folder) if request.param == "folder" else folder.as_uri()))


def test_every_store_keeps_the_same_contract(any_store):
    store, key = any_store, "größe/t/a.json"
    assert (store.get(key), store.list("größe"), store.folders("größe")) == (None, [], [])
    assert [store.create(key, b"1"), store.create(key, b"2"), store.get(key)] == [True, False, b"1"]
    store.put(key, b"three")
    store.put("größer/t/b.json", b"")
    assert (store.sizes("größe"), store.folders("größe")) == ({key: 5}, ["t"])
    store.delete(key)
    store.delete(key)
    store.check()
    assert store.list("") == ["größer/t/b.json"]


def test_a_folder_store_syncs_a_file_before_it_can_be_seen(store, tmp_path, monkeypatch):
    store.put("a/first", b"")
    seen_at_sync = []
    monkeypatch.setattr(os, "fsync", lambda _: seen_at_sync.append((tmp_path / "store/a/b").exists()))
    store.create("a/b", b"x")
    assert seen_at_sync == [False, True]


def test_a_folder_that_cannot_be_made_is_an_outage(tmp_path):
    (tmp_path / "taken").touch()
    store = Store(RejectsConfig(str(tmp_path / "taken" / "store")))
    for attempt in (store.check, lambda: store.list("a"), lambda: store.get("a")):
        with pytest.raises(Outage, match="store unavailable"):
            attempt()


@pytest.mark.parametrize("fault", ["secret", "bucket", "port"])
def test_a_failing_server_is_an_outage_that_tells_no_secret(s3, fault):
    options = s3.options | {"secret_access_key": "wrong-secret"} if fault == "secret" else s3.options
    options = options | {"endpoint": f"http://127.0.0.1:{free_port()}"} if fault == "port" else options
    store = Store(RejectsConfig("s3://missing" if fault == "bucket" else s3.new_url(), options=options))
    for attempt in (store.check, lambda: store.list("a")):
        with pytest.raises(Outage) as raised:
            attempt()
        assert not any(secret in str(raised.value) for secret in ("-secret", "dummy-key", "\n"))


def test_a_wrong_url_or_option_is_refused_at_once(s3):
    with pytest.raises(SetupError, match="set endpoint"):
        Store(RejectsConfig("http://127.0.0.1:9000/bucket"))
    with pytest.raises(SetupError, match="regoin"):
        Store(RejectsConfig("s3://bucket", options=s3.options | {"regoin": "x"}))


def test_fetching_ahead_keeps_order_and_stays_within_its_bytes():
    taken = []
    results = concurrently(str, (taken.append(n) or n for n in range(100)), lambda _: BYTES_AHEAD // 4)
    assert (next(results), len(taken)) == ("0", 5)
    assert list(results) == [str(n) for n in range(1, 100)]


def test_a_compressed_object_reads_as_it_was_written_or_is_named_as_damaged(tmp_path):
    store, data = Store(RejectsConfig(str(tmp_path))), b"mark " * 1000
    store.create("a.json.zst", data)
    stored = (tmp_path / "a.json.zst").read_bytes()
    assert store.get("a.json.zst") == data and len(stored) < 100
    (tmp_path / "a.json.zst").write_bytes(stored[:-1])
    with pytest.raises(RunError, match=r"a\.json\.zst is damaged"):
        store.get("a.json.zst")
