"""What rows arrive in: Kafka messages, lines of a file, or stored rejects."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from stream_ingest.model import Headers, Origin


class Carriers(Protocol):
    """The things that carried a batch's rows, by index. A row leaves with its carrier's key, time and headers."""

    keys: list[bytes | None]
    timestamps: list[int]  # 0 where there is none.
    headers: list[Headers | None]

    def origin(self, index: int) -> Origin:
        """A new Origin, which the caller completes."""


class FileLines:
    def __init__(self, file: str, lines: Sequence[int | None], timestamp: int | None) -> None:
        self._file, self._lines, self._timestamp = file, lines, timestamp
        self.keys: list[bytes | None] = [None] * len(lines)
        self.timestamps = [0] * len(lines)
        self.headers: list[Headers | None] = [None] * len(lines)

    def origin(self, index: int) -> Origin:
        return Origin(file=self._file, line=self._lines[index], timestamp=self._timestamp)


class StoredOrigins:
    def __init__(self, origins: list[Origin]) -> None:
        self.origins = origins
        self.keys = [origin.key_bytes() for origin in origins]
        self.timestamps = [(origin.topic and origin.timestamp) or 0 for origin in origins]
        self.headers: list[Headers | None] = [origin.header_pairs() if origin.headers else None for origin in origins]

    def origin(self, index: int) -> Origin:
        return msgspec.structs.replace(self.origins[index])
