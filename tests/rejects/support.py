"""Made-up rejects, and a deployment's config and store without its worker."""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from itertools import count

from msgspec.structs import replace

from stream_ingest.config import load_config
from stream_ingest.model import FieldError, Origin, Reject
from stream_ingest.moments import format_time
from stream_ingest.rejects.cuts import Filer
from stream_ingest.rejects.lane import Lane
from stream_ingest.rejects.store import Store
from stream_ingest.rejects.topic import encode_for_topic
from tests.services.deployment import to_toml

START = datetime(2025, 6, 15, 12, tzinfo=UTC)
_partitions = count(1000)


def at(**after_start):
    return format_time(START + timedelta(**after_start))


def reject(number, value="unknown", column="bytes", **changes):
    made = Reject(
        version=1,
        id=hashlib.sha256(str(number).encode()).hexdigest()[:24],
        time=at(seconds=number),
        group="ingest",
        run="run-1",
        project="web",
        table="requests",
        transform="cdn",
        transform_hash="0123abcd",
        outcome="rejected",
        stage="transform",
        code="TRANSFORM_EVALUATION_ERROR",
        reason=f'strconv.ParseUInt: parsing "{value}": invalid syntax',
        errors=[FieldError(column, value, "not a uint64", f'add "{value}" to null_values')],
        origin=Origin("requests.raw", 0, number, 0),
        raw=json.dumps({"n": number, column: value}),
        raw_encoding="utf-8",
    )
    return replace(made, **changes)


def configure(folder, group="ingest", kafka=None, **rejects):
    """Write a config file in `folder`, and load it."""
    table = {"project": "web", "name": "requests", "topics": ["in"], "output_topic": "out", "transforms": ["t.json"]}
    settings = {
        "group": group,
        "kafka": kafka or {"bootstrap.servers": "127.0.0.1:1"},
        "rejects": {"url": "store"} | rejects,
        "tables": [table],
    }
    (folder / "stream-ingest.toml").write_text(to_toml(settings))
    return load_config(folder / "stream-ingest.toml")


def lane_holding(store, values, start=0, group="ingest", partition=0):
    """An archiver's lane that has read these values from offset `start` on."""
    lane = Lane(Filer(store, group, "topic", partition), group)
    read_on(lane, values, start)
    return lane


def read_on(lane, values, start):
    for offset, value in enumerate(values, start):
        lane.hold([offset], [value])
    lane.verified = lane.position


def file(config, rejects, max_bytes=100_000):
    """File these as one cut, as an archiver would."""
    store = Store(config.rejects)
    values = encode_for_topic(rejects, max_bytes, store)
    lane_holding(store, values, group=config.group, partition=next(_partitions)).file()


def filed_ids(store, prefix="web/requests/unknown"):
    """Read as an outside tool would, without the index."""
    return sorted(record["id"] for key in store.list(prefix) for record in json.loads(store.get(key))["records"])


def ids(rejects):
    return sorted(reject.id for reject in rejects)


def write_hydrolix_file(store, data, reason="unexpected EOF", name="20220912142005-rejects-format-YkLZTZVbHbow.json"):
    key = f"web/requests/unknown/stream/{name}"
    fields = {"project_id": "web", "table_id": "requests", "transform_id": "", "data": data, "reason": reason}
    store.put(key, json.dumps(fields).encode())
    return key
