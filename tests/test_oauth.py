import base64
import time
import urllib.parse

import pytest

from stream_ingest.config.schema import OAuth
from stream_ingest.errors import SetupError
from stream_ingest.oauth import fetch_token, refresher
from tests.services.secured_kafka import unsigned_token


@pytest.fixture
def token_file(tmp_path):
    return tmp_path / "token"


@pytest.fixture
def dummy_aws_keys(monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "DUMMYKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "absent"))


def test_the_file_is_read_again_at_each_refresh(token_file):
    refresh = refresher(OAuth(token_file=str(token_file)))
    for text in ("first", "second"):
        token_file.write_text(f"{text}\r\n")
        assert refresh(None).text == text


@pytest.mark.parametrize(
    ("make", "seconds"),
    [
        (lambda: unsigned_token("worker", 20), 20),
        (lambda: unsigned_token("worker", 86_400), 60),
        (lambda: "opaque", 60),
        (lambda: "dotted.but.opaque", 60),
    ],
)
def test_a_token_is_kept_until_it_expires_or_for_a_minute(token_file, make, seconds):
    before = time.time()
    token_file.write_text(make())
    assert before + seconds - 1 <= fetch_token(OAuth(token_file=str(token_file))).expires <= time.time() + seconds


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "No such file"),
        ("", "one token and nothing else"),
        ("Bearer hush", "one token and nothing else"),
        ('{"access_token":"hush"}', "one token and nothing else"),
        (unsigned_token("worker", -1) + "hush", "has expired"),
    ],
    ids=["missing", "empty", "header", "json", "expired"],
)
def test_a_bad_token_file_is_named_and_never_quoted(token_file, caplog, content, complaint):
    if content is not None:
        token_file.write_text(content)
    with pytest.raises(SetupError, match=complaint):
        refresher(OAuth(token_file=str(token_file)))(None)
    assert str(token_file) in caplog.text
    assert "hush" not in caplog.text


@pytest.mark.parametrize("oauth", [OAuth(), OAuth(token_file="token", msk_region="eu-west-1")])
def test_exactly_one_source_must_be_given(oauth, dummy_aws_keys):
    with pytest.raises(SetupError, match="either token_file or msk_region"):
        fetch_token(oauth)


def test_an_msk_token_is_a_signed_request_to_connect(dummy_aws_keys):
    token = fetch_token(OAuth(msk_region="eu-west-1"))
    url = urllib.parse.urlsplit(base64.urlsafe_b64decode(token.text + "==").decode())
    query = dict(urllib.parse.parse_qsl(url.query))
    assert (url.hostname, query["Action"]) == ("kafka.eu-west-1.amazonaws.com", "kafka-cluster:Connect")
    assert query["X-Amz-Credential"].startswith("DUMMYKEY/")
    assert time.time() < token.expires <= time.time() + 60


def test_half_an_aws_key_pair_is_a_setup_error(dummy_aws_keys, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(SetupError, match="AWS_SECRET_ACCESS_KEY"):
        fetch_token(OAuth(msk_region="eu-west-1"))
