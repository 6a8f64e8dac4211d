"""Reads the store in a thread, so that a transaction never waits for storage, nor storage for a commit."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from stream_ingest.model import Reject

_CHUNKS_AHEAD = 1


class ReadAhead:
    def __init__(self, chunks: Iterator[list[Reject]]) -> None:
        self._ready: queue.Queue[list[Reject]] = queue.Queue(_CHUNKS_AHEAD)  # An empty chunk is the end.
        self._failure: BaseException | None = None
        self._has_ended = self._is_closed = False
        threading.Thread(target=self._read, args=(chunks,), name="read-ahead", daemon=True).start()

    def _read(self, chunks: Iterator[list[Reject]]) -> None:
        try:
            for chunk in chunks:
                self._ready.put(chunk)
                if self._is_closed:
                    return
        except BaseException as error:
            self._failure = error
        self._ready.put([])

    def wait(self) -> list[Reject]:
        """The next chunk, or an empty one at the end. Raises whatever stopped the reading."""
        chunk = [] if self._has_ended else self._ready.get()
        if not chunk and self._failure:
            raise self._failure
        return chunk

    def during(self, seconds: float) -> Iterator[list[Reject]]:
        """The chunks that there is time for."""
        deadline = time.monotonic() + seconds
        with suppress(queue.Empty):
            while (left := deadline - time.monotonic()) > 0:
                if not (chunk := self._ready.get(timeout=left)):
                    self._has_ended = True
                    return
                yield chunk

    def close(self) -> None:
        self._is_closed = True
        with suppress(queue.Empty):
            self._ready.get_nowait()  # In case the reader is waiting for room.
