"""The codecs, each as chunks in and bounded chunks out.

Every frame or member is read. A stream that stops early raises EOFError, and a damaged one raises Damaged.
"""

import bz2
import lzma
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO

from isal import igzip_lib

from stream_ingest.decode.chunks import CHUNK_BYTES, Allowance, Chunks, as_file, of_bytes, peek, read_exactly, too_large
from stream_ingest.model import BadMessage

# The second argument bounds the blocks of codecs that cannot give their output in pieces.
type Codec = Callable[[Chunks, int], Chunks]

SNAPPY_FRAMED = b"\xff\x06\x00\x00sNaPpY"
SNAPPY_XERIAL = b"\x82SNAPPY\x00"

# zstd's reader cannot limit its output, so its input is limited: this much grows to 16 MiB at most.
_ZSTD_STEP = 512
_XZ_MEMORY = 2**27
_idle_zstd: list[Any] = []  # A context costs more to make than a small message does to read.


_READER_ERRORS: Any = (OSError, RuntimeError, igzip_lib.IsalError, lzma.LZMAError)


class Damaged(Exception):
    """The bytes are not what the codec writes."""


def _members(chunks: Chunks, start: Callable[[], Any]) -> Chunks:
    """Drives any reader that has the interface of `bz2.BZ2Decompressor`."""
    reader = None
    for data in chunks:
        while data:
            if reader is None:
                if not data.strip(b"\0"):  # Tapes and block devices pad with zeros.
                    break
                reader = start()
            try:
                piece = reader.decompress(data, CHUNK_BYTES)
                while not reader.eof and (len(piece) == CHUNK_BYTES or not reader.needs_input):
                    yield piece
                    piece = reader.decompress(b"", CHUNK_BYTES)
            except _READER_ERRORS as error:
                raise Damaged(str(error)) from error
            yield piece
            data, reader = (reader.unused_data, None) if reader.eof else (b"", reader)
    if reader is not None:
        raise EOFError


def gzip(chunks: Chunks, max_bytes: int) -> Chunks:
    return _members(chunks, lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP))


def raw_deflate(chunks: Chunks, max_bytes: int) -> Chunks:
    return _members(chunks, igzip_lib.IgzipDecompressor)


def zlib_wrapped(chunks: Chunks, max_bytes: int) -> Chunks:
    return _members(chunks, lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB))


def deflate(chunks: Chunks, max_bytes: int) -> Chunks:
    """Senders use this name both with and without zlib's wrapper."""
    head, chunks = peek(chunks, 2)
    wrapped = len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0
    return (zlib_wrapped if wrapped else raw_deflate)(chunks, max_bytes)


def bzip2(chunks: Chunks, max_bytes: int) -> Chunks:
    return _members(chunks, bz2.BZ2Decompressor)


def xz(chunks: Chunks, max_bytes: int) -> Chunks:
    return _members(chunks, lambda: lzma.LZMADecompressor(memlimit=_XZ_MEMORY))


def lz4(chunks: Chunks, max_bytes: int) -> Chunks:
    import lz4.frame  # type: ignore[import-untyped]

    return _members(chunks, lz4.frame.LZ4FrameDecompressor)


def zstd(chunks: Chunks, max_bytes: int) -> Chunks:
    import zstandard

    context = _idle_zstd.pop() if _idle_zstd else zstandard.ZstdDecompressor()
    reader = None
    try:
        for chunk in chunks:
            if reader is None and (whole := _sized_frame(context, chunk, max_bytes)):
                yield whole
                continue
            for data in of_bytes(chunk, _ZSTD_STEP):
                while data:
                    reader = reader or context.decompressobj(write_size=CHUNK_BYTES)
                    if piece := reader.decompress(data):
                        yield piece
                    data, reader = (reader.unused_data, None) if reader.eof else (b"", reader)
    except zstandard.ZstdError as error:
        raise Damaged(str(error)) from error
    if reader is not None:
        raise EOFError
    _idle_zstd.append(context)


def _sized_frame(context: Any, data: bytes, max_bytes: int) -> bytes | None:
    """The usual message, one whole frame that states its size, is read in one call."""
    import zstandard

    try:
        if 0 < zstandard.frame_content_size(data) <= max_bytes:
            return context.decompress(data, allow_extra_data=False)  # type: ignore[no-any-return]
    except zstandard.ZstdError:
        pass  # Reading it piece by piece tells several frames from a cut or damaged one.
    return None


def snappy(chunks: Chunks, max_bytes: int) -> Chunks:
    head, chunks = peek(chunks, len(SNAPPY_FRAMED))
    if head.startswith(SNAPPY_FRAMED):
        return _snappy_frames(as_file(chunks))
    if head.startswith(SNAPPY_XERIAL):
        return _snappy_blocks(as_file(chunks), max_bytes)
    return iter((raw_snappy(Allowance(max_bytes).join(chunks), max_bytes),))


def raw_snappy(block: bytes, max_bytes: int) -> bytes:
    import cramjam

    try:
        if cramjam.snappy.decompress_raw_len(block) > max_bytes:
            raise BadMessage(too_large("a snappy block", max_bytes, "decompress"))
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError as error:
        raise Damaged(str(error)) from error


def _snappy_frames(file: BinaryIO) -> Chunks:
    import cramjam

    while kind := file.read(1):
        size = read_exactly(file, 3)
        frame = SNAPPY_FRAMED + kind + size + read_exactly(file, int.from_bytes(size, "little"))
        try:
            yield bytes(cramjam.snappy.decompress(frame))
        except cramjam.DecompressionError as error:
            raise Damaged(str(error)) from error


def _snappy_blocks(file: BinaryIO, max_bytes: int) -> Chunks:
    while first := file.read(1):
        prefix = first + read_exactly(file, 3)
        if prefix == SNAPPY_XERIAL[:4]:
            read_exactly(file, 12)  # The rest of a stream's header: its magic and two versions.
        elif (size := int.from_bytes(prefix)) > max_bytes:
            raise BadMessage(too_large("a snappy block", max_bytes, "decompress"))
        else:
            yield raw_snappy(read_exactly(file, size), max_bytes)


def zip_archive(chunks: Chunks, max_bytes: int, separator: bytes | None = None) -> Chunks:
    """An archive's files, with `separator` between them. Hydrolix also gives this name to zlib."""
    import struct
    import tempfile
    import zipfile

    head, chunks = peek(chunks, 2)
    if not head.startswith(b"PK"):
        yield from deflate(chunks, max_bytes)
        return
    with tempfile.SpooledTemporaryFile(2**24) as spool:  # The directory is at the end, and pipes cannot seek.
        for chunk in chunks:
            spool.write(chunk)
        if not zipfile.is_zipfile(spool):
            raise EOFError
        try:
            archive = zipfile.ZipFile(spool)
            files = [info for info in archive.infolist() if info.file_size and not _is_finder_file(info.filename)]
            if any(info.filename == "[Content_Types].xml" for info in files):
                raise Damaged("this is an Office document; save it as CSV")
            if len(files) > 1 and separator is None:
                raise Damaged(f"the archive holds {len(files)} files; send each on its own")
            for number, info in enumerate(files):
                if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # The rest are unbounded.
                    raise Damaged("only stored and deflated files are read")
                if number and separator:
                    yield separator
                with archive.open(info) as member:
                    while piece := member.read(CHUNK_BYTES):
                        yield piece
        except (zipfile.BadZipFile, zlib.error, struct.error, RuntimeError, ValueError, OverflowError) as error:
            raise Damaged("the archive is damaged or encrypted") from error


def _is_finder_file(name: str) -> bool:
    return name.startswith("__MACOSX/") or name.endswith(".DS_Store")


CODECS: dict[str, Codec] = {
    "gzip": gzip,
    "zstd": zstd,
    "zlib": zlib_wrapped,
    "deflate": deflate,
    "bzip2": bzip2,
    "zip": zip_archive,
    "lz4": lz4,
    "snappy": snappy,
    "xz": xz,
}
