"""Avro rows: bare under the transform's schema, in Confluent's framing, or in container files."""

import io
import uuid
from collections import deque
from collections.abc import Iterator
from itertools import compress
from typing import Any, BinaryIO

from stream_ingest.decode.avro_container import MAGIC, Container
from stream_ingest.decode.avro_schema import BAD_DATA, Parsed, Schema, load_schema
from stream_ingest.decode.chunks import (
    BATCH_BYTES,
    BATCH_ROWS,
    Allowance,
    Chunks,
    as_file,
    check_context_size,
    check_row_count,
    malformed,
    of_file,
    peek,
    with_faults,
)
from stream_ingest.decode.compression import Decompressor, recognise
from stream_ingest.decode.flatten import Flattener
from stream_ingest.decode.records import Records, SchemaLookup, as_dict
from stream_ingest.model import Fault, Headers, Limits, whole_fault

SCHEMA_HEADER = "__value_schema_id"

_PREFIX_BYTES = {b"\x00": 5, b"\x01": 17}  # A version byte, then an id or a GUID.
_MAX_PREFIXES = 1000
# A byte in an array can become a whole Python object, so rows with arrays or maps get this share of the size limit.
_REPEATING_SHARE = 32


class AvroDecoder:
    def __init__(
        self,
        layers: list[str],
        limits: Limits,
        schema: Schema | None,
        lookup: SchemaLookup | None,
        flatten: Flattener | None,
    ) -> None:
        self._decompressor = Decompressor(layers, limits.max_bytes, text=False)
        self._limits = limits
        self._schema = schema
        self._lookup = lookup
        self.flatten = flatten
        self._by_prefix: dict[bytes, Schema] = {}

    def singles(self, payloads: list[bytes | None], headers: list[Headers | None]) -> list[Any]:
        """Asks the registry nothing: the first message with each id goes to `split`."""
        if not self._decompressor.accepts_plain:
            return [None] * len(payloads)
        if self._schema:
            return self._batch(self._schema, payloads, 0)
        if any(headers):  # A row whose schema is named there has no prefix, but may begin like one.
            payloads = [None if _named_schema(own) else p for p, own in zip(payloads, headers, strict=True)]
        return self._by_schema([p and p[: 17 if p[0] else 5] for p in payloads], payloads, is_prefixed=True)

    def _by_schema(self, prefixes: list[bytes | None], payloads: list[bytes | None], is_prefixed: bool) -> list[Any]:
        places: dict[bytes | None, list[int]] = {}
        if prefixes and prefixes.count(prefixes[0]) == len(prefixes):
            if prefixes[0] and (schema := self._by_prefix.get(prefixes[0])):
                return self._batch(schema, payloads, len(prefixes[0]) * is_prefixed)
        else:
            for index, prefix in enumerate(prefixes):
                places.setdefault(prefix, []).append(index)
        rows = [None] * len(payloads)
        for prefix, indexes in places.items():
            if prefix and (schema := self._by_prefix.get(prefix)):
                found = self._batch(schema, [payloads[index] for index in indexes], len(prefix) * is_prefixed)
                deque(map(rows.__setitem__, indexes, found, strict=True), 0)
        return rows

    def _batch(self, schema: Schema, payloads: list[bytes | None], start: int) -> list[Any]:
        most, read = self._max_row_bytes(schema), schema.read
        needs_finishing = self._needs_finishing(schema)
        rows: list[Any] = [None] * len(payloads)
        for index, payload in enumerate(payloads):
            if payload and (size := len(payload)) <= most:
                try:
                    row, end = read(payload, start)
                except BAD_DATA:
                    continue
                if needs_finishing:
                    row = self._finished(schema, row, size)
                if end == size and row.__class__ is not Fault:
                    rows[index] = row
        return rows

    def gather(self, payloads: list[bytes | None], headers: list[Headers | None]) -> tuple[Records, list[int]]:
        """Rows whose schema a header names. A message of several is a container, which brings a schema of its own."""
        if self._schema or not self._decompressor.accepts_plain:
            return Records([], []), [0] * len(payloads)
        prefixes = list(map(_named_schema, headers))
        rows = self._by_schema(prefixes, payloads, is_prefixed=False)
        contexts = [{"schema_id": prefix.hex()} for prefix in compress(prefixes, rows) if prefix]
        raws = list(filter(None, compress(payloads, rows)))
        return Records(raws, list(filter(None, rows)), contexts=contexts), [int(bool(row)) for row in rows]

    def parse(self, record: Any, names: tuple[str, ...]) -> dict[str, Any]:
        return as_dict(record) if type(record) is tuple else record

    def split(self, payload: bytes, headers: Headers | None) -> Iterator[Records]:
        if not payload:
            return iter(())
        prefix = _named_schema(headers)
        context = {"schema_id": prefix.hex()} if prefix and not self._schema else {}
        if records := self._despite_magic(payload, context):
            return iter((records,))
        data = self._decompressor.message(payload)
        if not data.startswith(MAGIC):
            return iter((self.restore(data, context),) if data else ())
        container = Container(io.BytesIO(data), self._limits.max_bytes)
        blocks, count = [], 0
        for block in container.blocks(Allowance(self._limits.max_bytes)):
            blocks.append(block)
            count += block[0] or 1
            check_row_count(count, self._limits)
        check_context_size({"schema": container.schema.text}, count, self._limits)
        return (records for block in blocks for records in self._block(container.schema, *block))

    def stream(self, file: BinaryIO) -> Iterator[Records]:
        """Avro has no lines, so rows are numbered instead."""
        number = 1
        for records in self._file(of_file(file)):
            records.lines = range(number, number + len(records.raws))
            number += len(records.raws)
            yield records

    def _file(self, chunks: Chunks) -> Iterator[Records]:
        head, chunks = peek(chunks, BATCH_BYTES)
        if len(head) < BATCH_BYTES and (records := self._despite_magic(head, {})):
            yield records
            return
        head, chunks = peek(self._decompressor.stream(chunks), len(MAGIC))
        if head.startswith(MAGIC):
            container = Container(as_file(chunks), self._limits.max_bytes)
            for block in container.blocks():
                yield from self._block(container.schema, *block)
        elif head:
            yield self.restore(Allowance(self._limits.max_bytes).join(chunks), {})

    def _despite_magic(self, payload: bytes, context: dict[str, str]) -> Records | None:
        """A bare row can begin with any bytes, a codec's magic among them."""
        if not ((self._schema or context) and self._decompressor.accepts_plain and recognise(payload)):
            return None
        records = self.restore(payload, context)
        return None if records.faults else records

    def restore(self, raw: bytes, context: dict[str, str]) -> Records:
        schema: Schema | Fault
        body = raw
        if "schema" in context:
            schema = load_schema(context["schema"])
        elif self._schema:
            schema = self._schema
        elif "schema_id" in context:
            schema = self._registered(bytes.fromhex(context["schema_id"]))
        else:
            size = _PREFIX_BYTES.get(raw[:1], 0)
            schema, body = self._registered(raw[:size]), raw[size:]
        value = schema if isinstance(schema, Fault) else self._whole_row(schema, body)
        return with_faults([raw], [value], context)

    def _registered(self, prefix: bytes) -> Schema | Fault:
        if known := self._by_prefix.get(prefix):
            return known
        if len(prefix) != _PREFIX_BYTES.get(prefix[:1]):
            hint = "for bare Avro, give its schema as format_details.schema"
            return malformed("neither an Avro container nor Confluent's framing", hint)
        schema_id = str(uuid.UUID(bytes=prefix[1:])) if prefix[0] else int.from_bytes(prefix[1:])
        if self._lookup is None:
            return malformed(f"no schema registry to look up schema {schema_id}", "add [schema_registry] to the config")
        if (text := self._lookup(schema_id)) is None:
            hint = "check that the sender uses the same registry, and Avro"
            return malformed(f"the registry has no Avro schema {schema_id}", hint)
        schema = load_schema(text)
        if isinstance(schema, Schema):
            if len(self._by_prefix) >= _MAX_PREFIXES:
                self._by_prefix.clear()
            self._by_prefix[prefix] = schema
        return schema

    def _max_row_bytes(self, schema: Schema) -> int:
        most = self._limits.max_bytes
        return min(most, max(BATCH_BYTES, most // _REPEATING_SHARE)) if schema.repeats else most

    def _too_large(self, schema: Schema) -> Fault:
        reason = f"an Avro row is larger than {self._max_row_bytes(schema)} bytes"
        return whole_fault("parse", "LIMIT_EXCEEDED", reason, "raise the table's max_decompressed_bytes")

    def _whole_row(self, schema: Schema, body: bytes) -> Parsed:
        if len(body) > self._max_row_bytes(schema):
            return self._too_large(schema)
        try:
            row, end = schema.read(body, 0)
        except BAD_DATA as error:
            return self._mismatch(schema, body, error)
        return self._mismatch(schema, body, None) if end < len(body) else self._finished(schema, row, len(body))

    def _mismatch(self, schema: Schema, body: bytes, error: Exception | None) -> Fault:
        if isinstance(error, RecursionError):
            return whole_fault("parse", "LIMIT_EXCEEDED", "nested deeper than the Avro reader can follow")
        hint = "check that the sender wrote it with this schema"
        if found := recognise(body):
            hint = f'the data may be {found}; check the transform\'s "compression"'
        elif body.startswith((b'{"', b"[{")):
            hint = 'the data looks like JSON; use a transform of type "json"'
        elif schema is self._schema and body.startswith(b"\0\0"):
            hint = "this looks like Confluent's framing; remove format_details.schema, and set [schema_registry]"
        if error is None:
            return malformed("bytes are left after the Avro row", hint)
        if isinstance(error, EOFError):
            return malformed("unexpected EOF", hint, "the Avro row ends before its schema does")
        return malformed("the Avro row does not follow its schema", hint)

    def _needs_finishing(self, schema: Schema) -> bool:
        return self.flatten is not None or schema.depth > self._limits.max_depth

    def _finished(self, schema: Schema, row: Parsed, size: int) -> Parsed:
        if isinstance(row, Fault) or not self._needs_finishing(schema):
            return row
        row = self.parse(row, ())
        if schema.depth > self._limits.max_depth and _deeper_than(row, self._limits.max_depth):
            reason = f"nested deeper than {self._limits.max_depth} levels"
            return whole_fault("parse", "LIMIT_EXCEEDED", reason, "raise the table's max_depth")
        return self.flatten(row, size) if self.flatten else row

    def _block(self, schema: Schema, count: int, data: bytes) -> Iterator[Records]:
        """Rows have no marks between them, so from one that cannot be read, the rest of its block is one reject."""
        context, most, at = {"schema": schema.text}, self._max_row_bytes(schema), 0
        while at < len(data):
            window = data[at : at + most] if schema.repeats else data
            first = start = 0 if schema.repeats else at
            raws, rows, fault = list[bytes](), [], None
            try:
                while count and len(raws) < BATCH_ROWS and start - first < BATCH_BYTES:
                    row, end = schema.read(window, start)
                    raws.append(window[start:end])
                    rows.append(self._finished(schema, row, end - start))
                    start, count = end, count - 1
            except BAD_DATA as error:
                cut_by_window = isinstance(error, EOFError) and at + most < len(data)
                fault = self._too_large(schema) if cut_by_window else self._mismatch(schema, b"", error)
            at += start - first
            if raws:
                yield with_faults(raws, rows, context)
                continue
            yield with_faults([data[at:]], [fault or self._mismatch(schema, b"", None)], context)
            return
        if count:
            yield with_faults([b""], [self._mismatch(schema, b"", EOFError())], context)


def _named_schema(headers: Headers | None) -> bytes | None:
    return dict(headers).get(SCHEMA_HEADER) if headers else None


def _deeper_than(row: dict[str, Any], max_depth: int) -> bool:
    level: list[Any] = [row]
    for _ in range(max_depth):
        children = (value for outer in level for value in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [value for value in children if isinstance(value, dict | list)]):
            return False
    return True
