import pytest

from stream_ingest.rejects.search import Search
from stream_ingest.rejects.store import Store
from tests.rejects.support import configure


@pytest.fixture
def config(tmp_path):
    return configure(tmp_path)


@pytest.fixture
def store(config):
    return Store(config.rejects)


@pytest.fixture
def search(config, store):
    return Search(config, store)
