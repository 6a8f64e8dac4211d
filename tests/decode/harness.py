"""Sends bytes through the real pipeline, as messages, as a file and as a replay."""

import io
import json
from decimal import Decimal
from typing import NamedTuple

import fastavro

from stream_ingest import jsontext
from stream_ingest.config import Table
from stream_ingest.model import Messages, to_bytes
from stream_ingest.pipeline import Pipeline
from stream_ingest.pipeline.batch import Stamp


def column(name, type, index=None, **datatype):
    source = {} if index is None else {"source": {"from_input_index": index}}
    return {"name": name, "datatype": {"type": type, **source, **datatype}}


def record(name="Row", **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def bare(schema, row):
    file = io.BytesIO()
    fastavro.schemaless_writer(file, schema, row)
    return file.getvalue()


def container(schema, rows, **options):
    file = io.BytesIO()
    fastavro.writer(file, schema, rows, sync_marker=b"0123456789abcdef", **options)
    return file.getvalue()


class Pipe(io.RawIOBase):
    """Like standard input: it cannot seek, and gives a few bytes at a time."""

    def __init__(self, data, step):
        self._file, self._step = io.BytesIO(data), step

    def read(self, size=-1):
        return self._file.read(min(size, self._step))


class Outcome(NamedTuple):
    rows: list
    rejects: list

    @property
    def ids(self):
        return [row["id"] for row in self.rows]

    @property
    def raws(self):
        return [to_bytes(reject.raw, reject.raw_encoding) for reject in self.rejects]

    @property
    def refusal(self):
        """The one reject, where nothing else came out."""
        assert not self.rows
        (reject,) = self.rejects
        return reject

    @property
    def hint(self):
        return self.rejects[0].errors[0].hint


class Ingest:
    def __init__(self, path, schemas=None, **settings):
        self.pipeline = Pipeline(Table(project="p", name="t", transforms=[str(path)], **settings), schemas)
        (self.reader,) = self.pipeline.readers.values()

    def messages(self, *payloads, headers=None):
        count = len(payloads)
        messages = Messages("in", 0, range(count), list(payloads), [None] * count, [0] * count, [headers] * count)
        return self._outcome(self.pipeline.process(messages))

    def file(self, data, step=2**20):
        return self._outcome(self.pipeline.process_file(Pipe(data, step), "file"))

    def both(self, data):
        """The outcome as a message, after checking that a file gives the same however its bytes arrive."""
        message = self.messages(data)
        for step in (1, 7, 2**20) if len(data) < 5000 else (50_001,):
            file = self.file(data, step)
            assert file.rows == message.rows
            assert [(r.code, r.stage) for r in file.rejects] == [(r.code, r.stage) for r in message.rejects]
        return message

    def replay(self, rejects):
        return self._outcome(self.pipeline.process_rejects(rejects))

    def _outcome(self, batches):
        outcome = Outcome([], [])
        for batch in batches:
            encoded = jsontext.of_rows(batch.rows)
            outcome.rows.extend(json.loads(row, parse_float=Decimal) for row in encoded)
            outcome.rejects.extend(batch.rejects(Stamp("group", "run", "")))
        assert "UNHANDLED_ERROR" not in {reject.code for reject in outcome.rejects}
        return outcome
