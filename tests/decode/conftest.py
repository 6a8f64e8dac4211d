import itertools
import json

import pytest

from tests.decode.harness import Ingest, column


@pytest.fixture
def ingest(tmp_path):
    """`ingest(type, columns, limits, schemas, **settings)` loads a transform. Its usual columns are `id` and `s`."""
    numbers = itertools.count()

    def load(type="json", columns=None, limits=None, schemas=None, **settings):
        columns = columns or [column("id", "int64"), column("s", "string")]
        path = tmp_path / f"{next(numbers)}.json"
        path.write_text(json.dumps({"name": "t", "type": type, "settings": {"output_columns": columns, **settings}}))
        return Ingest(path, schemas, **(limits or {}))

    return load
