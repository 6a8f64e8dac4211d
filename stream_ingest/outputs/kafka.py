"""Rows to a topic: a JSON message each, or unkeyed rows packed as JSON lines."""

import time
from collections.abc import Callable, Iterator
from itertools import compress, groupby
from typing import Any

from stream_ingest import jsontext
from stream_ingest.config import Table
from stream_ingest.model import Headers, whole_fault
from stream_ingest.outputs.output import Position
from stream_ingest.outputs.sender import Outgoing, Sender
from stream_ingest.pipeline import DELETE, Batch
from stream_ingest.transform.document import Document

_HEADER_FRAMING = 10
_CLOCK_SLACK_MS = 60_000


def _baggage(key: bytes | None, headers: Headers | None) -> int:
    return len(key or b"") + sum(
        len(name.encode()) + len(value or b"") + _HEADER_FRAMING for name, value in headers or ()
    )


class KafkaOutput:
    def __init__(self, table: Table, sender: Sender) -> None:
        assert table.output_topic
        self._table, self._topic, self._sender = table, table.output_topic, sender
        self._staged = Outgoing([], [])

    def vet(self, documents: list[Document]) -> None:
        """A topic takes any columns."""

    def load(self, batch: Batch) -> None:
        source, room = batch.source, self._sender.room(self._topic)
        if self._sender.rules[self._topic].compacted and None in source.keys:
            self._refuse_unkeyed(batch)
        if self._table.rows_per_message == 1:
            values = jsontext.of_rows(batch.rows)
            self._stage(batch, values, batch.per_published_row)
            if max(map(len, values), default=0) <= room - self._most_baggage():
                return
        packs = list(self._pack(batch, room))
        self._stage(batch, [value for value, _ in packs], lambda entries: [entries[carrier] for _, carrier in packs])

    def _stage(self, batch: Batch, values: list[Any], pick: Callable[[list[Any]], list[Any]]) -> None:
        """`pick` takes a list with an entry per carrier to one with an entry per value."""
        if self._table.tombstones == "forward":
            values = [None if value == b"null" else value for value in values]
        keys, headers = (
            pick(entries) if entries.count(None) < len(entries) else None
            for entries in (batch.source.keys, batch.source.headers)
        )
        self._staged = Outgoing(values, self._acceptable(pick(batch.source.timestamps)), keys, headers)

    def _most_baggage(self) -> int:
        """At least the size of any staged message's key and headers, found without a call per message."""
        _, _, keys, headers = self._staged
        most_key = max(map(len, filter(None, keys or ())), default=0)
        if headers and headers[0] is headers[-1] and headers.count(headers[0]) == len(headers):
            return most_key + _baggage(None, headers[0])
        return most_key + 2 * max(map(len, map(jsontext.encode, filter(None, headers or ()))), default=0)

    def _refuse_unkeyed(self, batch: Batch) -> None:
        hint = "give the input keys, or set the output topic's cleanup.policy to delete"
        fault = whole_fault("load", "CONSTRAINT_VIOLATION", f"{self._topic} is compacted and needs a key", hint)
        for index, row in enumerate(batch.rows):
            if row and batch.source.keys[batch.carriers[index]] is None:
                batch.refuse(index, fault)

    def _pack(self, batch: Batch, room: int) -> Iterator[tuple[bytes, int]]:
        """Each message's value and carrier. Neighbours share a message if they have no key and the same headers."""
        keys, headers, carriers = batch.source.keys, batch.source.headers, batch.carriers
        indexes = list(compress(range(len(batch)), batch.rows))
        runs: Any = [((None, None), indexes)]
        if keys.count(None) < len(keys) or any(headers) or self._table.tombstones == "forward":
            runs = groupby(
                indexes, lambda i: (b"" if batch.rows[i] is DELETE else keys[carriers[i]], headers[carriers[i]])
            )
        for (key, shared_headers), run in runs:
            size, run = self._table.rows_per_message if key is None else 1, list(run)
            for start in range(0, len(run), size):
                baggage = _baggage(keys[carriers[run[start]]], shared_headers)
                yield from self._fit(batch, run[start : start + size], room - baggage, as_lines=size > 1)

    def _fit(self, batch: Batch, indexes: list[int], room: int, as_lines: bool) -> Iterator[tuple[bytes, int]]:
        texts = jsontext.of_rows(map(batch.rows.__getitem__, indexes))
        value = jsontext.as_lines(texts) if as_lines else texts[0]
        if len(value) <= room:
            yield value, batch.carriers[indexes[0]]
        elif len(indexes) > 1:
            half = len(indexes) // 2
            yield from self._fit(batch, indexes[:half], room, as_lines)
            yield from self._fit(batch, indexes[half:], room, as_lines)
        else:
            reason = f"row too large for topic {self._topic}"
            message = f"the row takes {len(value)} bytes, and the topic has room for {max(room, 0)}"
            hint = "raise the topic's max.message.bytes, then replay; or cut long text with a column's limits"
            batch.refuse(indexes[0], whole_fault("load", "LIMIT_EXCEEDED", reason, hint, message))

    def unload(self) -> None:
        self._staged = Outgoing([], [])

    def send(self, batch: Batch, records: list[bytes]) -> None:
        self._sender.send(self._topic, self._staged)
        self._sender.send_rejects(records)
        self.unload()

    def _acceptable(self, timestamps: list[int]) -> list[int]:
        """A timestamp that the topic would refuse becomes 0, which the client replaces with the present."""
        rules, now = self._sender.rules[self._topic], int(time.time() * 1000)
        earliest = max(0, now - rules.max_past_ms + _CLOCK_SLACK_MS)
        latest = now + max(0, rules.max_future_ms - _CLOCK_SLACK_MS)
        if not timestamps or ((not earliest or earliest <= min(timestamps)) and max(timestamps) <= latest):
            return timestamps
        return [timestamp if earliest <= timestamp <= latest else 0 for timestamp in timestamps]

    def commit(self, positions: list[Position]) -> None:
        """The rows are in the Sender's transaction."""

    def settle(self) -> None:
        """Nothing was kept."""

    def abort(self) -> None:
        self.unload()

    def recover(self, position: Position) -> Position:
        return position

    def close(self) -> None:
        """The Sender holds the connection."""
