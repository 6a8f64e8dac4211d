"""Turns a transform's `sample_data`, which is written as JSON, into a message of the transform's own format."""

import base64
import bz2
import csv
import gzip
import io
import lzma
import uuid
import zlib
from datetime import date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from stream_ingest import jsontext
from stream_ingest.decode.details import Details
from stream_ingest.errors import SetupError
from stream_ingest.transform.document import Document

if TYPE_CHECKING:
    from stream_ingest.decode.avro_schema import Schema

_ENVELOPE_KEYS = {"firehose": "records", "firehose/gzip": "records", "cloudwatch": "logEvents", "cloudtrail": "Records"}
_AVRO_TYPES = {str: "string", bool: "boolean", int: "long", jsontext.Number: "double", type(None): "null"}
_FROM_TEXT: dict[str, Any] = {
    "timestamp": datetime.fromisoformat,
    "local": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "uuid": uuid.UUID,
}


def sample_message(document: Document, layers: list[str], details: Details, schema: Schema | None) -> bytes:
    sample = document.sample_data
    try:
        if document.type == "csv":
            data = _csv(sample, details, document)
        elif document.type == "avro":
            data = _avro(_rows(sample), schema)
        else:
            data = _json(sample, details.pretransforms)
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise SetupError(f"{document.file}: sample_data cannot be written as {document.type}: {error}") from error
    for layer in layers:
        data = compress(layer, data)
    return data


def compress(codec: str, data: bytes) -> bytes:
    import cramjam

    if codec in ("zstd", "lz4", "snappy"):
        return bytes(getattr(cramjam, codec).compress(data))
    packers: dict[str, Any] = {"auto": bytes, "gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress}
    return bytes(packers.get(codec, zlib.compress)(data))


def _rows(sample: Any) -> list[Any]:
    return sample if isinstance(sample, list) else [sample]


def _json(sample: Any, envelopes: list[str]) -> bytes:
    """A sample may be written with its envelopes, with only the inner ones, or with none."""
    data = jsontext.as_text(sample).encode()
    if isinstance(sample, str) and envelopes:
        parsed = jsontext.parse_object(data, 250)
        sample = parsed if isinstance(parsed, dict) else [jsontext.decode(line) for line in data.splitlines() if line]
    first = _rows(sample)[0]
    present = [isinstance(first, dict) and _ENVELOPE_KEYS[name] in first for name in envelopes]
    for name in reversed(envelopes[: present.index(True) if any(present) else None]):
        if name == "cloudtrail":
            sample = {"Records": _rows(sample)}
        elif name == "cloudwatch":
            events = _rows(sample) if name == envelopes[-1] else [{"message": data.decode()}]
            sample = {"messageType": "DATA_MESSAGE", "logEvents": events}
        else:
            sample = {"records": [{"data": base64.b64encode(gzip.compress(data) if "gzip" in name else data).decode()}]}
        data = jsontext.encode(sample)
    return data


def _csv(sample: Any, details: Details, document: Document) -> bytes:
    if isinstance(sample, list) and all(isinstance(line, str) for line in sample):
        sample = "\n".join(sample)
    if not isinstance(sample, str):
        sample = "\n" * details.skip_head + _csv_text(_rows(sample), details, document)
    elif details.delimiter == "\t" and "\t" not in sample:  # Published samples spell their tabs out.
        sample = sample.replace("\\t", "\t").replace("\\n", "\n")
    return bytes(sample.encode(details.encoding))


def _csv_text(rows: list[Any], details: Details, document: Document) -> str:
    """Rows given as lists of cells, or as objects with a key for each column."""
    if isinstance(rows[0], dict):
        if details.header:
            names = list(dict.fromkeys(name for row in rows for name in row))
            rows = [names, *([row.get(name) for name in names] for row in rows)]
        else:
            at = {column.index: column.name for column in document.columns if column.name in rows[0]}
            if not (indexes := [index for index in at if index is not None]):
                raise ValueError("it names no column that has a from_input_index; give a line of CSV text")
            width = max(2, max(indexes) + 1)
            rows = [[row.get(at.get(index)) for index in range(width)] for row in rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=details.delimiter, quotechar=details.quote)
    writer.writerows(["" if cell is None else jsontext.as_text(cell) for cell in row] for row in rows)
    return text.getvalue()


def _avro(rows: list[Any], schema: Schema | None) -> bytes:
    """A container file, which needs no registry."""
    import fastavro

    named: dict[str, Any] = {}
    written = fastavro.parse_schema(schema.as_written if schema else _schema_of(rows, "sample"), named)
    file = io.BytesIO()
    fastavro.writer(file, written, [_typed(row, written, named) for row in rows], sync_marker=bytes(16))
    return file.getvalue()


def _schema_of(values: list[Any], name: str) -> Any:
    """For a transform that leaves its schema to the registry: one that these values fit."""
    branches: list[Any] = list(dict.fromkeys(_AVRO_TYPES[type(v)] for v in values if type(v) in _AVRO_TYPES))
    if lists := [value for value in values if isinstance(value, list)]:
        branches.append(
            {"type": "array", "items": _schema_of([None, *(v for items in lists for v in items)], name + "_")}
        )
    if objects := [value for value in values if isinstance(value, dict)]:
        keys = dict.fromkeys(key for fields in objects for key in fields)
        fields = [
            {"name": key, "type": _schema_of([None, *(fields.get(key) for fields in objects)], f"{name}_{number}")}
            for number, key in enumerate(keys)
        ]
        branches.append({"type": "record", "name": name, "fields": fields})
    return branches if len(branches) > 1 else branches[0]


def _typed(value: Any, schema: Any, named: dict[str, Any]) -> Any:
    """A JSON value as the Python value that fastavro writes for this schema."""
    from fastavro.validation import validate

    if isinstance(schema, list):
        for branch in schema:
            try:
                typed = _typed(value, branch, named)
            except ValueError, TypeError, ArithmeticError, AttributeError:
                continue
            if isinstance(typed, dict | list) or validate(typed, named.get(str(branch)) or branch, raise_errors=False):
                return typed
        return value
    schema = named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
    kind, logical = schema["type"], schema.get("logicalType", "").split("-")[0]
    if kind == "record":
        types = {field["name"]: field["type"] for field in schema["fields"]}
        return {name: _typed(item, types[name], named) for name, item in value.items() if name in types}
    if kind == "array" and isinstance(value, list):
        return [_typed(item, schema["items"], named) for item in value]
    if kind == "map":
        return {key: _typed(item, schema["values"], named) for key, item in value.items()}
    if isinstance(value, dict | list):
        raise TypeError(f"an object or array does not fit an Avro {kind}")
    if logical == "decimal":
        return Decimal(jsontext.as_text(value))
    if isinstance(value, str) and logical in _FROM_TEXT:
        return _FROM_TEXT[logical](value)
    if isinstance(value, str) and kind in ("bytes", "fixed"):
        return value.encode()
    return float(bytes(value)) if isinstance(value, jsontext.Number) else value
