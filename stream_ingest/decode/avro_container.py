"""Avro container files, as their schema and their blocks. fastavro's own reader sets no bound on a block."""

import zlib
from collections.abc import Iterator
from typing import BinaryIO

from stream_ingest.decode import codecs
from stream_ingest.decode.avro_schema import Schema, load_schema
from stream_ingest.decode.chunks import Allowance, Chunks, malformed, of_bytes, read_exactly, too_large
from stream_ingest.decode.compression import explained
from stream_ingest.model import BadMessage, Fault

MAGIC = b"Obj\x01"

_SYNC_BYTES = 16
_MAX_METADATA_ENTRIES = 1000
_CUT_OFF = malformed("unexpected EOF", "check that the sender closes the file", "the Avro container is cut off")
_DAMAGED = malformed("the Avro container is damaged")


def _snappy(chunks: Chunks, max_bytes: int) -> Chunks:
    block = b"".join(chunks)
    data = codecs.raw_snappy(block[:-4], max_bytes)
    if zlib.crc32(data) != int.from_bytes(block[-4:]):
        raise codecs.Damaged("wrong checksum")
    yield data


def _deflate(chunks: Chunks, max_bytes: int) -> Chunks:
    """Python's writers leave part of a zlib checksum after the stream, so what follows it is not read."""
    reader, block = zlib.decompressobj(-zlib.MAX_WBITS), b"".join(chunks)
    try:
        yield reader.decompress(block, max_bytes + 1)
    except zlib.error as error:
        raise codecs.Damaged(str(error)) from error
    if not reader.eof:
        raise EOFError


_CODECS: dict[str, codecs.Codec] = {
    "null": lambda chunks, _: chunks,
    "deflate": _deflate,
    "snappy": _snappy,
    "zstandard": codecs.zstd,
    "bzip2": codecs.bzip2,
    "xz": codecs.xz,
}


class Container:
    schema: Schema

    def __init__(self, file: BinaryIO, max_bytes: int) -> None:
        self._file, self._max_bytes = file, max_bytes
        try:
            read_exactly(file, len(MAGIC))
            metadata = self._metadata()
            self._sync = read_exactly(file, _SYNC_BYTES)
        except EOFError as error:
            raise BadMessage(_CUT_OFF) from error
        self._codec = metadata.get(b"avro.codec", b"null").decode(errors="replace")
        if self._codec not in _CODECS:
            raise BadMessage(malformed("unknown codec in the Avro container", f"use one of {', '.join(_CODECS)}"))
        schema = load_schema(metadata.get(b"avro.schema", b"").decode(errors="replace"))
        if isinstance(schema, Fault):
            raise BadMessage(schema)
        self.schema = schema

    def blocks(self, shared: Allowance | None = None) -> Iterator[tuple[int, bytes]]:
        """Each block's count of rows, and their bytes."""
        try:
            while first := self._file.read(1):
                count, block = self._long(first), self._bytes()
                if read_exactly(self._file, _SYNC_BYTES) != self._sync:
                    raise BadMessage(_DAMAGED)
                chunks = explained(self._codec, _CODECS[self._codec], of_bytes(block), self._max_bytes)
                data = (shared or Allowance(self._max_bytes)).join(chunks)
                if not 0 <= count <= len(data):
                    raise BadMessage(malformed("an Avro block claims more rows than it has bytes"))
                yield count, data
        except EOFError as error:
            raise BadMessage(_CUT_OFF) from error

    def _metadata(self) -> dict[bytes, bytes]:
        metadata, entries = {}, 0
        while count := self._long():
            if count < 0:
                self._long()  # The size of the entries.
            if (entries := entries + abs(count)) > _MAX_METADATA_ENTRIES:
                raise BadMessage(_DAMAGED)
            for _ in range(abs(count)):
                key, value = self._bytes(), self._bytes()
                if key in (b"avro.codec", b"avro.schema"):
                    metadata[key] = value
        return metadata

    def _bytes(self) -> bytes:
        size = self._long()
        if size < 0:
            raise BadMessage(_DAMAGED)
        if size > self._max_bytes:
            raise BadMessage(too_large("an Avro block", self._max_bytes))
        return read_exactly(self._file, size)

    def _long(self, first: bytes = b"") -> int:
        """Read here because fastavro follows a run of continuation bytes for as long as it lasts."""
        number = 0
        for shift in range(0, 70, 7):
            byte = (first if first and not shift else read_exactly(self._file, 1))[0]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (number >> 1) ^ -(number & 1)
        raise BadMessage(_DAMAGED)
