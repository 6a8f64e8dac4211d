"""Bytes to records: compression, JSON, envelopes, CSV and Avro."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from stream_ingest import jsontext
from stream_ingest.decode.compression import parse_layers
from stream_ingest.decode.csv_rows import CsvDecoder
from stream_ingest.decode.details import Details, read_details
from stream_ingest.decode.flatten import Flattener
from stream_ingest.decode.json_rows import JsonDecoder
from stream_ingest.decode.records import Decoder, SchemaLookup
from stream_ingest.errors import SetupError
from stream_ingest.model import Limits
from stream_ingest.transform.document import Document, Path

if TYPE_CHECKING:
    from stream_ingest.decode.avro_schema import Schema


def new_decoder(
    document: Document, limits: Limits, schemas: SchemaLookup | None = None, paths: Collection[Path] = ()
) -> Decoder:
    """`paths` are what the transform's columns and expressions read."""
    layers, details, schema = _settings(document)
    catches_rest = any(column.catch_all for column in document.columns)
    flattening = details.flattening
    flatten = Flattener(flattening, paths, catches_rest, limits.max_bytes) if flattening.active else None
    if document.type == "csv":
        return CsvDecoder(layers, limits, details, document.columns)
    if document.type == "avro":
        from stream_ingest.decode.avro_rows import AvroDecoder

        return AvroDecoder(layers, limits, schema, schemas, flatten)
    return JsonDecoder(layers, limits, details.pretransforms, flatten)


def sample_payload(document: Document) -> bytes | None:
    """The transform's `sample_data` as a message that its decoder accepts, or None where it has none."""
    from stream_ingest.decode.samples import sample_message

    return None if document.sample_data in (None, "", {}, []) else sample_message(document, *_settings(document))


def _settings(document: Document) -> tuple[list[str], Details, Schema | None]:
    problems: list[str] = []
    layers = parse_layers(document.compression, problems)
    details = read_details(document, problems)
    schema = None
    if document.type == "avro" and details.schema is not None:
        from stream_ingest.decode.avro_schema import BadSchema, Schema

        try:
            schema = Schema(jsontext.as_text(details.schema))
        except BadSchema as error:
            problems.append(f'format_details: "schema" is not a usable Avro schema: {error}')
    by_name = [column.name for column in document.columns if column.paths and column.datatype.default is None]
    by_index = any(column.index is not None for column in document.columns)
    if document.type == "csv" and by_name and not by_index and not details.header:
        problems.append('a CSV transform needs "header": true in format_details, or from_input_index on its columns')
    if problems:
        raise SetupError(*(f"{document.file}: {problem}" for problem in problems))
    return layers, details, schema
