"""Builds a SQL stage from a few words, and runs plain dicts through it."""

import json

import msgspec

from stream_ingest import jsontext
from stream_ingest.transform.loader import parse_document
from stream_ingest.transform.sql import SqlStage


def declare(columns):
    return [{"name": n, "datatype": t if isinstance(t, dict) else {"type": t}} for n, t in columns.items()]


def make_document(columns, **settings):
    document, problems = parse_document({"settings": {"output_columns": declare(columns), **settings}}, "t.json")
    assert not problems
    return document


class Sql:
    def __init__(self, sql, columns=None, project="web", functions=None, dictionaries=None):
        self.names = list(columns := columns or {"s": "string", "n": "int64", "out": "string"})
        self.stage = SqlStage(make_document(columns, sql_transform=sql), project, functions, dictionaries)
        self.row_type = msgspec.defstruct("Row", [f"c{position}" for position in range(len(columns))])

    def __call__(self, *inputs):
        """For each input: its row, None if it was filtered, or its fault."""
        rows = [self.row_type(*map(given.get, self.names)) for given in inputs]
        outcomes = self.stage.run(rows)
        assert len(rows) == len(inputs)
        made = [dict(zip(self.names, msgspec.structs.astuple(row), strict=True)) for row in rows]
        return [outcomes.get(index, row) for index, row in enumerate(made)]

    def out(self, **given):
        return self(given)[0]["out"]


def write_function(folder, name, sql):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.json").write_text(json.dumps({"name": name, "sql": sql}))
    return folder


def write_dictionary(folder, data, columns=None, file="sites.csv", **settings):
    folder.mkdir(exist_ok=True)
    columns = columns or {"host": "string", "owner": "string"}
    usual = {"filename": "sites", "format": "CSVWithNames", "layout": "complex_key_hashed"}
    usual |= {"primary_key": list(columns)[:1], "output_columns": declare(columns)}
    (folder / "sites.json").write_bytes(jsontext.encode({"name": "sites", "settings": usual | settings}))
    (folder / file).write_text(data)
    return folder
