"""Numbered rows, each with a fate that follows from its number alone."""

import io
import json
import time

import fastavro
from confluent_kafka import Producer

from tests.documents import document

KEYS = 1000
COLUMNS = {"n": "int64", "event": "int64", "size": "uint32", "soft": {"type": "int32", "on_error": "null"}}
_AVRO_FIELDS = [{"name": name, "type": ["long", "string"]} for name in COLUMNS]
_ROWS_PER_SCHEMA = 50_000  # So that workers keep needing the registry.


class Traffic:
    """Row n has key n % KEYS. With a registry, one row in fifty is Avro."""

    def __init__(self, rows, duplicates=False, registry=None):
        self.rows, self.duplicates, self.registry = rows, duplicates, registry
        self.sent = 0
        self._schemas = {}

    def fate(self, n):
        """The outcome and code of its record on the rejects topic, or None for a clean row."""
        if n % 100 == 7:
            return "rejected", "TRANSFORM_EVALUATION_ERROR"
        if n % 500 == 23:
            return "nulled", "TRANSFORM_EVALUATION_ERROR"
        if self.duplicates and n % 100 == 41 and n // KEYS % 2:
            return "rejected", "DUPLICATE_ROW"
        return None

    def transform(self, **fields):
        key = {"unique_key": "event"} if self.duplicates else {}
        return document(COLUMNS, name="json", is_default=True, **key) | fields

    def avro_transform(self):
        return document(COLUMNS, name="avro", type="avro")

    def feed(self, brokers, topic, seconds):
        """At an even pace, through any restarts of the broker."""
        failures = []
        producer = Producer(
            {"bootstrap.servers": brokers, "enable.idempotence": True, "compression.type": "lz4", "log_level": 0}
            | {"queue.buffering.max.messages": 0, "metadata.recovery.strategy": "none", "linger.ms": 20}
            | {"reconnect.backoff.max.ms": 500}
            | {"delivery.report.only.error": True, "on_delivery": lambda error, _: failures.append(error)}
        )
        started = time.monotonic()
        while self.sent < self.rows:
            due = min(self.rows, int(self.rows * (time.monotonic() - started) / seconds))
            for n in range(self.sent, due):
                producer.produce(topic, key=b"%d" % (n % KEYS), **self._message(n))
            self.sent = due
            producer.poll(0)
            time.sleep(0.02)
        if producer.flush(120) or failures:
            raise RuntimeError(f"the input was not all written: {failures[:1]}")

    def _message(self, n):
        outcome, code = self.fate(n) or (None, None)
        row = {"n": n, "event": n, "size": n % 9999, "soft": "x" if outcome == "nulled" else 1}
        if outcome == "rejected":
            row |= {"event": n - KEYS} if code == "DUPLICATE_ROW" else {"size": "unknown"}
        if not self.registry or n % 50:
            return {"value": json.dumps(row).encode()}
        if (version := n // _ROWS_PER_SCHEMA) not in self._schemas:
            schema = {"type": "record", "name": f"Row{version}", "fields": _AVRO_FIELDS}
            self._schemas[version] = self.registry.register("rows", schema), fastavro.parse_schema(schema)
        (schema_id, schema), body = self._schemas[version], io.BytesIO()
        fastavro.schemaless_writer(body, schema, row)
        return {"value": b"\0" + schema_id.to_bytes(4) + body.getvalue(), "headers": [("x-hdx-transform", b"avro")]}
