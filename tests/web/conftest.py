"""A store full of awkward rejects, and the errors browser on it."""

import time

import httpx
import pytest

from stream_ingest.model import Messages
from stream_ingest.pipeline import Pipeline, Stamp
from stream_ingest.web.server import Server
from tests.rejects.support import configure, file, reject
from tests.services import free_port
from tests.web.support import AWKWARD, row, write_transform


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("it's here")


@pytest.fixture(scope="module")
def stored(folder):
    """The awkward rejects by name. There are also 120 plain ones, and one that the output refused."""
    config = configure(folder, kafka={"bootstrap.servers": f"127.0.0.1:{free_port()}"})
    write_transform(folder)
    values = [*(row("unknown", n=n) for n in range(120)), *AWKWARD.values()]
    count, headers = len(values), [("<b>name</b>", b"\x9f<i>"), ("none", None)]
    messages = Messages("in", 0, range(count), values, [b"\xfe\x01"] * count, [0] * count, [headers] * count)
    pipeline = Pipeline(config.tables[0], now=lambda: time.time() // 60 * 60 - 60)
    rejects = [found for batch in pipeline.process(messages) for found in batch.rejects(Stamp("ingest", "run-1"))]
    refused = reject(1, stage="load", code="CONSTRAINT_VIOLATION", reason="no room", raw=row(1).decode())
    file(config, [*rejects, refused])
    return dict(zip(AWKWARD, rejects[120:], strict=True))


@pytest.fixture(scope="module")
def url(folder, stored):
    with Server(folder / "stream-ingest.toml", "127.0.0.1:0") as server:
        yield server.url


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
        yield client
