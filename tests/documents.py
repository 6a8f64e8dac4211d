"""Transform documents in a line, and a pipeline that needs no broker."""

import json
from dataclasses import dataclass, field

from stream_ingest import jsontext
from stream_ingest.config import Table
from stream_ingest.model import Messages
from stream_ingest.pipeline import Pipeline, Stamp, Tally

NOW = 1_750_000_000  # 2025-06-15T15:06:40Z


def document(columns, name="events", type="json", **settings):
    """`columns` maps each name to its type, or to its whole datatype."""
    listed = [
        {"name": column, "datatype": {"type": datatype} if isinstance(datatype, str) else datatype}
        for column, datatype in columns.items()
    ]
    return {"name": name, "type": type, "settings": {"output_columns": listed, **settings}}


def save(folder, transform):
    path = folder / f"{transform['name']}.json"
    path.write_text(json.dumps(transform))
    return path


def pipeline(folder, *transforms, **settings):
    files = [str(save(folder, transform)) for transform in transforms]
    return Pipeline(Table(project="web", name="requests", transforms=files, **settings), now=lambda: NOW)


def messages(values, keys=None, headers=None, first_offset=0):
    count = len(values)
    values = [json.dumps(value).encode() if isinstance(value, dict) else value for value in values]
    offsets = range(first_offset, first_offset + count)
    return Messages("raw", 0, offsets, values, keys or [None] * count, [NOW * 1000] * count, headers or [None] * count)


@dataclass
class Outcome:
    rows: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)


def collect(batches):
    outcome = Outcome()
    for batch in batches:
        outcome.rows += map(json.loads, jsontext.of_rows(batch.rows))
        outcome.rejects += batch.rejects(Stamp("group", "run"))
        outcome.tally.count(batch)
    return outcome


def process(pipeline, values, **details):
    return collect(pipeline.process(messages(values, **details)))
