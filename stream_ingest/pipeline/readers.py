"""Loads a table's transforms, each with the decoder for its format."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from stream_ingest.config import Table
from stream_ingest.decode import new_decoder
from stream_ingest.decode.records import Decoder, SchemaLookup
from stream_ingest.errors import SetupError
from stream_ingest.transform.loader import read_document
from stream_ingest.transform.plan import Plan
from stream_ingest.transform.transform import SqlLibrary, Transform


class Reader(NamedTuple):
    transform: Transform
    decoder: Decoder


def load_readers(table: Table, now: Callable[[], float], schemas: SchemaLookup | None) -> dict[str, Reader]:
    """By transform name. Raises SetupError with the faults of every file."""
    readers: list[Reader] = []
    problems: list[str] = []
    for file in table.transforms:
        try:
            readers.append(_load(Path(file), table, now, schemas))
        except SetupError as error:
            problems += error.problems
    documents = [reader.transform.document for reader in readers]
    for name, count in Counter(document.name for document in documents).items():
        if count > 1:
            problems.append(f'table {table.full_name}: {count} transforms are named "{name}"')
    if len(defaults := [document.file for document in documents if document.is_default]) > 1:
        problems.append(f"table {table.full_name}: only one transform may be is_default, not {' and '.join(defaults)}")
    if problems:
        raise SetupError(*problems)
    return {reader.transform.document.name: reader for reader in readers}


def _load(file: Path, table: Table, now: Callable[[], float], schemas: SchemaLookup | None) -> Reader:
    document, problems = read_document(file)
    if len(table.transforms) == 1:
        document = msgspec.structs.replace(document, is_default=True)
    if problems:  # The key may name a column that did not load.
        document = msgspec.structs.replace(document, unique_key=())
    paths = []
    try:
        plan = Plan(document, now, leaves_as_json=not table.postgres)
        paths = plan.input_paths
    except SetupError as error:
        problems += error.problems
    try:
        decoder = new_decoder(document, table.limits, schemas, paths)
    except SetupError as error:
        problems += error.problems
    if problems:  # SQL over a broken column list would only add noise.
        raise SetupError(*problems)
    folders = (Path(folder) if folder else None for folder in (table.functions, table.dictionaries))
    return Reader(Transform(plan, decoder, table.max_depth, SqlLibrary(table.project, *folders)), decoder)
