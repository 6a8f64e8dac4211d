"""Who gets in, and what a page says when it cannot be made."""

import logging

import httpx
import pytest

from stream_ingest.errors import SetupError
from stream_ingest.web import preview
from stream_ingest.web.server import Server
from tests.rejects.support import configure
from tests.services import free_port
from tests.web.support import write_transform

TOKEN = "a-token-of-some-length"


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]:8", 200), ("other.example", 400), ("localhost.example", 400), ("192.0.2.1", 400)],
)
def test_only_known_host_names_are_served(client, host, status):
    response = client.get("/causes", headers={"host": host})
    assert (response.status_code, "unknown" in response.text) == (status, status == 200)
    assert "default-src 'none'" in response.headers["content-security-policy"]


def test_nothing_can_be_posted(client):
    assert client.post("/replay").status_code == 405


def test_beyond_loopback_needs_a_long_token(folder, stored):
    with pytest.raises(SetupError, match="STREAM_INGEST_UI_TOKEN"):
        Server(folder / "stream-ingest.toml", "0.0.0.0:0")
    with pytest.raises(SetupError, match="at least 16"):
        Server(folder / "stream-ingest.toml", "0.0.0.0:0", "short")


def test_a_port_in_use_is_named(folder, url):
    with pytest.raises(SetupError, match="cannot listen on"):
        Server(folder / "stream-ingest.toml", httpx.URL(url).netloc.decode())


def test_a_token_guards_every_path_and_stays_out_of_logs(folder, stored, caplog):
    caplog.set_level(logging.DEBUG)
    with (
        Server(folder / "stream-ingest.toml", "127.0.0.1:0", TOKEN, ["Errors.example"]) as server,
        httpx.Client(base_url=server.url, trust_env=False) as client,
    ):
        for path in ("/causes", f"/rejects/{stored['bytes'].id}/raw"):
            for wrong in (b"", b"Bearer ", b"Bearer \xff", b"Basic !\xff", f"Bearer {TOKEN[:-1]}".encode()):
                assert client.get(path, headers={"authorization": wrong.strip()}).status_code == 401
            assert client.get(path, headers={"authorization": f"Bearer {TOKEN}"}).status_code == 200
            assert client.get(path, auth=("me", TOKEN), headers={"host": "errors.example"}).status_code == 200
            assert client.get(path, auth=("me", TOKEN), headers={"host": "other.example"}).status_code == 400
    assert TOKEN not in caplog.text


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/rejects?since=soon", 400, "is not a time"),
        ("/rejects?cursor=x", 400, "not a page cursor"),
        ("/causes?table=web.request", 400, "web.requests"),
        ("/causes?code=%00", 400, "unknown code"),
        ("/?span=ever", 400, "unknown span"),
        ("/rejects/none?time=9999-12-31T23:59:59.999Z", 404, "No stored reject"),
        ("/rejects/none", 404, "No stored reject"),
        ("/nowhere", 404, "Not Found"),
    ],
)
def test_a_bad_address_gets_a_page_that_says_why(client, path, status, words):
    response = client.get(path)
    assert (response.status_code, words in response.text) == (status, True)


def test_a_broken_transform_leaves_rejects_readable(client, folder, stored):
    (folder / "t.json").write_text("{")
    pages = [client.get(path) for path in ("/replay", f"/rejects/{stored['markup'].id}")]
    write_transform(folder)
    assert all(page.status_code == 200 and "not a UTF-8 JSON document" in page.text for page in pages)


def test_the_dry_run_is_bounded_and_says_so(client, monkeypatch):
    assert "Only the newest" not in client.get("/replay").text
    monkeypatch.setattr(preview, "MOST_REJECTS", 7)
    assert "Only the newest 7 were tried" in client.get("/replay").text


def test_a_store_that_is_down_gives_a_plain_page_without_secrets(tmp_path):
    options = {"endpoint": f"http://127.0.0.1:{free_port()}", "access_key_id": "dummy", "secret_access_key": "hidden"}
    broker = {"bootstrap.servers": f"127.0.0.1:{free_port()}"}
    configure(tmp_path, kafka=broker, url="s3://bucket", options=options | {"region": "us-east-1"})
    with Server(tmp_path / "stream-ingest.toml", "127.0.0.1:0") as server:
        response = httpx.get(f"{server.url}causes", trust_env=False, timeout=30)
    assert (response.status_code, "store unavailable" in response.text, "hidden" in response.text) == (503, True, False)
