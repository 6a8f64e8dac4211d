"""A transform's `compression`: which codecs apply to a message, and what to say when they fail."""

import re
from functools import partial

from stream_ingest.decode import codecs
from stream_ingest.decode.chunks import BATCH_BYTES, SMALL_BYTES, Allowance, Chunks, of_bytes, peek, too_large
from stream_ingest.errors import suggest
from stream_ingest.model import BadMessage, whole_fault

_ALIASES = {
    **dict.fromkeys(("x-gzip", "gz"), "gzip"),
    **dict.fromkeys(("x-bzip2", "bz2"), "bzip2"),
    **dict.fromkeys(("zst", "zstandard"), "zstd"),
    "flate": "deflate",
    "identity": "none",
    "": "auto",
}
_MAGIC = re.compile(
    rb"""(?P<gzip>\x1f\x8b)
    | (?P<zstd>\x28\xb5\x2f\xfd | [\x50-\x5f]\x2a\x4d\x18)
    | (?P<lz4>\x04\x22\x4d\x18)
    | (?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P))
    | (?P<zip>PK(?:\x03\x04|\x05\x06))
    | (?P<snappy>\xff\x06\x00\x00sNaPpY | \x82SNAPPY\x00)
    | (?P<xz>\xfd7zXZ\x00)
    # Text can begin with the last two, but it holds no control bytes.
    | (?P<zlib>x[\x01\x9c] | x[\x5e\xda].{0,500}?[\x00-\x08\x0e-\x1f])""",
    re.VERBOSE | re.DOTALL,
)
MAGIC_FIRST_BYTES = frozenset(b"\x1f\x28\x04B\xff\x82\xfdx" + bytes(range(0x50, 0x60)))
_HEAD_BYTES = 10
_LOOKS_LIKE_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?[\s -~]*")


def recognise(head: bytes) -> str | None:
    """The codec whose magic bytes these are."""
    match = _MAGIC.match(head)
    return match.lastgroup if match else None


def _head(chunks: Chunks) -> tuple[bytes, Chunks]:
    """Enough to recognise a codec by, and no more, since a pipe may be slow to give it."""
    head, chunks = peek(chunks, _HEAD_BYTES)
    return peek(chunks, 512) if head.startswith(b"x") else (head, chunks)


def parse_layers(setting: str, problems: list[str]) -> list[str]:
    """The codecs in the order they were applied; `auto` stands for one or none."""
    names = [_ALIASES.get(name, name) for name in map(str.strip, setting.lower().split(","))]
    known = ["auto", "none", *codecs.CODECS]
    for name in names:
        if name not in known:
            problems.append(f'unknown compression "{name}"{suggest(name, known) or "; use " + ", ".join(known)}')
    return [name for name in names if name != "none"]


def explained(name: str, codec: codecs.Codec, chunks: Chunks, max_bytes: int) -> Chunks:
    """A codec's output, with its failures as faults."""
    head, chunks = peek(chunks, _HEAD_BYTES)
    try:
        if head:
            yield from codec(chunks, max_bytes)
    except (EOFError, codecs.Damaged) as error:
        found = recognise(head)
        reason = f"{name}: {error}" if isinstance(error, codecs.Damaged) else "unexpected EOF"
        if found and found != name and (found, name) not in (("zlib", "deflate"), ("zlib", "zip")):
            reason, message = f"{name}: invalid header", f"the data is {found}, not {name}"
            hint = f'set compression to "{found}" or "auto"'
        elif not found and _LOOKS_LIKE_TEXT.fullmatch(head, 0, _HEAD_BYTES):
            reason, message = f"{name}: invalid header", f"the data is not {name}"
            hint = 'it looks uncompressed; compression "auto" accepts both'
        elif isinstance(error, EOFError):
            message, hint = f"the {name} stream is cut off", "check that the sender closes its compressor"
        else:
            message, hint = reason, ""
        raise BadMessage(whole_fault("decompress", "MALFORMED_RECORD", reason, hint, message)) from error


class Decompressor:
    def __init__(self, layers: list[str], max_bytes: int, *, text: bool = True, separator: bytes | None = None) -> None:
        """Only `text` cannot begin with magic bytes by chance. `separator` may join the files of a zip archive."""
        self.accepts_plain = all(name == "auto" for name in layers)
        self._layers = layers[::-1]
        self._max_bytes = max_bytes
        self._small = min(BATCH_BYTES, max_bytes)
        self._text = text
        self._codecs = codecs.CODECS | {"zip": partial(codecs.zip_archive, separator=separator)}

    def message(self, payload: bytes, shared: Allowance | None = None) -> bytes:
        """All of it or BadMessage, never a part."""
        if len(payload) > self._max_bytes:
            raise BadMessage(too_large("the message", self._max_bytes, "decompress"))
        for layer in self._layers:
            if name := recognise(payload) if layer == "auto" else layer:
                chunks = explained(name, self._codecs[name], of_bytes(payload, BATCH_BYTES), self._max_bytes)
                payload = (shared or Allowance(self._max_bytes)).join(chunks)
        self._refuse_compressed(payload)
        return payload

    def small_message(self, payload: bytes | None) -> bytes:
        """Empty for one that is large or bad, which is left to `message`."""
        if not payload or len(payload) > SMALL_BYTES or len(payload) > self._max_bytes:
            return b""
        for layer in self._layers:
            if name := recognise(payload) if layer == "auto" else layer:
                try:
                    payload = Allowance(self._small).join(self._codecs[name](iter((payload,)), self._small))
                except Exception:  # It is raised again, and explained, when the message is read alone.
                    return b""
        return b"" if recognise(payload) else payload

    def stream(self, chunks: Chunks) -> Chunks:
        head, chunks = _head(chunks)
        for layer in self._layers:
            if name := recognise(head) if layer == "auto" else layer:
                head, chunks = _head(explained(name, self._codecs[name], chunks, self._max_bytes))
        self._refuse_compressed(head)
        return chunks

    def _refuse_compressed(self, head: bytes) -> None:
        if self._text and (found := recognise(head)):
            hint = f'set compression to "{", ".join([found, *reversed(self._layers)])}"'
            message = f"the data is {found}, which the transform does not decompress"
            raise BadMessage(whole_fault("decompress", "MALFORMED_RECORD", "unexpected EOF", hint, message))
