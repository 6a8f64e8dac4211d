"""Turns what the consumer returns into lists per partition, with no Python call per message."""

import operator
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from confluent_kafka import Message

from stream_ingest.model import Messages
from stream_ingest.pipeline import UNREADABLE_HEADERS

_MAX_MESSAGES = 2000
_TARGET_ROWS = 8000
_TARGET_BYTES = 4 * 2**20

_second = operator.itemgetter(1)


def sort_out(polled: list[Message], only_topic: str | None = None) -> Iterator[Messages | Message]:
    """Runs of one partition's messages, and error events, in an order that keeps each partition's own."""
    if not any(map(Message.error, polled)):
        yield from map(_columns, _partition_runs(polled, only_topic).values())
        return
    # Reaching a partition's end is an event too, so events are common. Each waits for the messages before it.
    waiting: dict[tuple[Any, Any], list[Message]] = {}
    for error, run in groupby(polled, lambda message: message.error() is not None):
        if not error:
            for place, messages in _partition_runs(list(run), only_topic).items():
                waiting.setdefault(place, []).extend(messages)
            continue
        for event in run:
            if earlier := waiting.pop((event.topic(), event.partition()), None):
                yield _columns(earlier)
            yield event
    yield from map(_columns, waiting.values())


def _partition_runs(polled: list[Message], only_topic: str | None) -> dict[tuple[Any, Any], list[Message]]:
    runs: dict[tuple[Any, Any], list[Message]] = {}
    topics: Iterable[tuple[Any, Iterable[Message]]]
    topics = [(only_topic, polled)] if only_topic else groupby(polled, Message.topic)
    for topic, of_topic in topics:
        for partition, run in groupby(of_topic, Message.partition):
            runs.setdefault((topic, partition), []).extend(run)
    return runs


def _columns(run: list[Any]) -> Messages:
    first, last = run[0].offset(), run[-1].offset()
    offsets: Any = range(first, last + 1) if last - first + 1 == len(run) else list(map(Message.offset, run))
    return Messages(
        topic=run[0].topic(),
        partition=run[0].partition(),
        offsets=offsets,
        values=list(map(Message.value, run)),
        keys=list(map(Message.key, run)),
        timestamps=list(map(_second, map(Message.timestamp, run))),
        headers=_headers(run),
    )


def _headers(run: list[Message]) -> list[Any]:
    """Asks each message once. After a failure the client holds a half-built list, and using that crashes Python."""
    headers: list[Any] = []
    unasked = map(Message.headers, run)
    while len(headers) < len(run):
        try:
            headers.extend(unasked)
        except SystemError, UnicodeDecodeError:
            headers.append(UNREADABLE_HEADERS)
    return headers


class Appetite:
    """How many messages to ask for, so that a batch takes about the same time and memory whatever they hold."""

    def __init__(self, max_rows_per_second: float | None) -> None:
        self._target_rows = min(_TARGET_ROWS, (max_rows_per_second or _TARGET_ROWS * 10) / 10)
        self.messages = 1

    def adjust(self, messages: int, rows: int, size: int) -> None:
        fitting = min(self._target_rows * messages / max(rows, 1), _TARGET_BYTES * messages / max(size, 1))
        self.messages = int(max(1, min(fitting, self.messages * 4, _MAX_MESSAGES)))

    def reset(self) -> None:
        """After an abort: were huge messages the cause, one at a time still gets through."""
        self.messages = 1
