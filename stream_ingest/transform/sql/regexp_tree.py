"""The YAML rules of a regexp_tree dictionary, put in a table because chdb is built without a YAML reader."""

from pathlib import Path
from typing import Any

from stream_ingest import jsontext
from stream_ingest.errors import import_extra
from stream_ingest.transform.sql.engine import engine
from stream_ingest.transform.sql.syntax import Refused

_STRUCTURE = "id UInt64, parent_id UInt64, regexp String, keys Array(String), values Array(String)"


def store(table: str, file: Path, key: str) -> None:
    yaml = import_extra("yaml", "sql")
    try:
        # The base loader builds only text, lists and maps, so a version such as 1.10 keeps its digits.
        top = yaml.load(file.read_bytes(), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise Refused(f"{file.name} is not YAML: {error}") from None
    rules: list[tuple[int, int, str, list[str], list[str]]] = []

    def add(nodes: Any, parent: int) -> None:
        for node in nodes if isinstance(nodes, list) else [nodes]:
            if not isinstance(node, dict) or not isinstance(node.get(key), str):
                raise Refused(f'{file.name}: rule {len(rules) + 1} has no "{key}"')
            values = {name: value for name, value in node.items() if name != key and isinstance(value, str)}
            number = len(rules) + 1
            rules.append((number, parent, node[key], list(values), list(values.values())))
            for value in node.values():
                if not isinstance(value, str):
                    add(value, number)

    add(top, 0)
    source = f"file('{engine().input_path}', JSONCompactEachRow, '{_STRUCTURE}')"
    data = jsontext.encoder.encode_lines(rules)
    engine().run(f"SELECT sum(match(materialize(''), regexp)) FROM {source}", data=data)  # Else a bad one is skipped.
    engine().run(f"CREATE OR REPLACE TABLE {table} ENGINE = Memory AS SELECT * FROM {source}", data=data)
