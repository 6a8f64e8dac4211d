"""Made-up web requests, a few of them broken in the ways that real ones are."""

import gzip
import json
import random
import time
from collections.abc import Iterator
from typing import Any

from stream_ingest.moments import format_time

_PATHS = ("/", "/search", "/cart", "/api/orders", "/static/app.js", "/img/logo.png")
# The share of rows that each fault spoils.
_FAULTS: list[tuple[float, dict[str, Any]]] = [
    (0.012, {"bytes": "unknown"}),
    (0.005, {"time": "1999-12-31T23:59:59Z"}),
    (0.003, {"status": -1}),
    (0.003, {"seconds": "0,25"}),
    (0.001, {"path": None}),
]
_CUT_SHORT = 0.002


def messages(seed: int) -> Iterator[bytes]:
    """Each holds one row."""
    chance = random.Random(seed)
    while True:
        row = {
            "time": format_time(time.time()),
            "client": f"203.0.113.{chance.randrange(256)}",
            "method": chance.choices(("GET", "POST"), (9, 1))[0],
            "path": chance.choice(_PATHS),
            "status": chance.choices((200, 304, 404, 500), (85, 10, 4, 1))[0],
            "bytes": chance.choices((chance.randrange(100_000), "-"), (9, 1))[0],
            "seconds": round(chance.expovariate(20), 3),
            "geo": {"country": chance.choice(("BR", "DE", "IN", "JP", "US"))},
        }
        for share, spoilt in _FAULTS:
            if chance.random() < share:
                row |= spoilt
        message = json.dumps(row).encode()
        if chance.random() < _CUT_SHORT:
            yield chance.choice((message[:-20], gzip.compress(message)[:-9]))
        else:
            yield message
