"""Bytes that arrive a piece at a time, and the faults that every format shares."""

import io
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from stream_ingest.decode.records import Records
from stream_ingest.model import BadMessage, Fault, Limits, Stage, whole_fault

type Chunks = Iterator[bytes]

CHUNK_BYTES = 64 * 1024
BATCH_BYTES = 256 * 1024
BATCH_ROWS = 2000
# A message within this is read together with its neighbours, since opening it alone can cost more than its rows.
SMALL_BYTES = 16 * 1024
BOM = b"\xef\xbb\xbf"
UTF16_BOMS = (b"\xff\xfe", b"\xfe\xff")

_CONTEXT_SHARE = 32


def malformed(reason: str, hint: str = "", message: str = "") -> Fault:
    return whole_fault("parse", "MALFORMED_RECORD", reason, hint, message)


def too_large(what: str, max_bytes: int, stage: Stage = "parse") -> Fault:
    hint = "send smaller pieces, or raise the table's max_decompressed_bytes"
    return whole_fault(stage, "LIMIT_EXCEEDED", f"{what} is larger than {max_bytes} bytes", hint)


def check_row_count(count: int, limits: Limits) -> None:
    if count > limits.max_rows:
        hint = "send smaller messages, or raise the table's max_rows"
        raise BadMessage(whole_fault("parse", "LIMIT_EXCEEDED", f"more than {limits.max_rows} rows", hint))


def check_context_size(context: dict[str, str], rows: int, limits: Limits) -> None:
    """Each reject stores its context, so a huge header over many tiny rows could write terabytes."""
    if (size := sum(map(len, context.values()))) * rows > _CONTEXT_SHARE * limits.max_bytes:
        reason = f"a header or schema of {size} bytes is too large for a message of {rows} rows"
        raise BadMessage(whole_fault("parse", "LIMIT_EXCEEDED", reason, "send fewer rows per message"))


def with_faults(raws: Sequence[bytes], values: list[Any], context: dict[str, str]) -> Records:
    """Records from values among which faults stand for the rows that failed."""
    records = Records(raws, values, context=context)
    if Fault in set(map(type, values)):
        records.faults = {index: value for index, value in enumerate(values) if value.__class__ is Fault}
        for index in records.faults:
            values[index] = None
    return records


def of_file(file: BinaryIO) -> Chunks:
    """`read1` gives what a pipe holds now, so rows typed or tailed into it are not held back."""
    return iter(partial(getattr(file, "read1", file.read), BATCH_BYTES), b"")


def of_bytes(data: bytes, size: int = CHUNK_BYTES) -> Chunks:
    if len(data) <= size:
        return iter((data,))
    return (data[start : start + size] for start in range(0, len(data), size))


def peek(chunks: Chunks, size: int) -> tuple[bytes, Chunks]:
    """At least `size` leading bytes, if there are as many, and all the chunks again."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= size:
            break
    return head, chain((head,), chunks)


class Allowance:
    """The bytes that one message may still grow by, over however many compressed parts."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = self._left = max_bytes

    def join(self, chunks: Iterable[bytes]) -> bytes:
        pieces = []
        for chunk in chunks:
            self._left -= len(chunk)
            if self._left < 0:
                raise BadMessage(too_large("the message", self._max_bytes, "decompress"))
            pieces.append(chunk)
        return b"".join(pieces)


class _ChunkFile(io.RawIOBase):
    def __init__(self, chunks: Chunks) -> None:
        self._chunks = filter(None, chunks)
        self._current = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._current.readinto(buffer):
            return count
        self._current = io.BytesIO(next(self._chunks, b""))
        return self._current.readinto(buffer)


def as_file(chunks: Chunks) -> BinaryIO:
    return io.BufferedReader(_ChunkFile(chunks))


def read_exactly(file: BinaryIO, size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise EOFError
    return data


def batches(raws: list[bytes]) -> Iterator[list[bytes]]:
    """Runs of rows that are bounded in bytes as well as in number."""
    for start in range(0, len(raws), BATCH_ROWS):
        batch = raws[start : start + BATCH_ROWS]
        step = max(1, len(batch) * 4 * BATCH_BYTES // (sum(map(len, batch)) + 1))
        for first in range(0, len(batch), step):
            yield batch[first : first + step]
