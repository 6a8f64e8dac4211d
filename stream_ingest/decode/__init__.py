"""Bytes to records: compression, JSON, envelopes, CSV and Avro."""

from stream_ingest import jsontext
from stream_ingest.decode.compression import parse_layers
from stream_ingest.decode.json_rows import JsonDecoder
from stream_ingest.decode.records import Decoder, SchemaLookup
from stream_ingest.errors import SetupError
from stream_ingest.model import Limits
from stream_ingest.transform.document import Document


def new_decoder(document: Document, limits: Limits, schemas: SchemaLookup | None = None) -> Decoder:
    problems: list[str] = []
    layers = parse_layers(document.compression, problems)
    if document.type != "json":
        problems.append(f'type "{document.type}" is not supported')
    if problems:
        raise SetupError(*(f"{document.file}: {problem}" for problem in problems))
    return JsonDecoder(layers, limits)


def sample_payload(document: Document) -> bytes | None:
    return None if document.sample_data is None else jsontext.as_text(document.sample_data).encode()
