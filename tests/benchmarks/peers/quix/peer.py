"""The standard job in Quix Streams. Arguments: job, brokers, group, input, output, rejects, days."""

import sys
import time
from datetime import UTC, datetime

from quixstreams import Application

_, _, BROKERS, GROUP, INPUT, OUTPUT, _, DAYS = sys.argv
MAX_AGE_SECONDS = int(DAYS) * 86_400
TEXTS = ("trace", "client", "method", "host", "path", "protocol", "agent", "referer", "cipher", "country", "city")


def typed(row):
    """A list of the row, changed in place, or an empty one where it is bad or too old."""
    try:
        if time.time() - datetime.fromisoformat(row["timestamp"]).timestamp() > MAX_AGE_SECONDS:
            return []
        row["status"], row["bytes"] = int(row["status"]), int(row["bytes"])
        row["upstream_ms"] = None if row["upstream_ms"] == "-" else int(row["upstream_ms"])
    except ValueError:
        return []
    row["logged"] = datetime.fromtimestamp(row["logged"] / 1000, UTC).isoformat(timespec="milliseconds")
    row.update(row.pop("geo"))
    del row["node"]
    for name in TEXTS:
        if row[name] == "-":
            row[name] = None
    return [row]


application = Application(
    BROKERS,
    consumer_group=GROUP,
    processing_guarantee="exactly-once",
    auto_offset_reset="earliest",
    commit_interval=1.0,
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
    producer_extra_config={"compression.type": "lz4", "linger.ms": 100},
    loglevel="WARNING",
)
application.dataframe(application.topic(INPUT)).apply(typed, expand=True).to_topic(application.topic(OUTPUT))
application.run()
