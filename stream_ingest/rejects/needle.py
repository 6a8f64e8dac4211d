"""Looks for a text in every part of a reject, in the spellings that a sender may have given it."""

import re
from contextlib import suppress
from urllib.parse import quote, quote_plus

from stream_ingest.decode import codecs, compression
from stream_ingest.decode.chunks import BATCH_BYTES, of_bytes
from stream_ingest.model import BadMessage, Limits, Reject, to_bytes

_ENCODINGS = ("utf-8", "cp1252", "latin-1", "utf-16-le", "utf-16-be")
_JSON_ESCAPE = re.compile(rb'(?:\\u[0-9a-fA-F]{4})+|\\["\\/]')
_MAX_LAYERS = 3


class Needle:
    """The case of ASCII letters is ignored, since addresses and names are typed every way."""

    def __init__(self, text: str, max_bytes: int = Limits().max_bytes) -> None:
        """`max_bytes` is as far as a compressed message is unpacked."""
        forms = {text, text.lower(), text.upper(), text.replace('"', '""'), quote(text, safe=""), quote_plus(text)}
        self._spellings = set()
        for form in forms:
            for encoding in _ENCODINGS:
                with suppress(UnicodeEncodeError):
                    self._spellings.add(form.encode(encoding).lower())
        self._max_bytes = max_bytes

    def is_in(self, reject: Reject) -> bool:
        origin = reject.origin
        raw = to_bytes(reject.raw, reject.raw_encoding)
        texts = [reject.reason, origin.file or "", *origin.context.values()]
        for error in reject.errors:
            texts += (error.value or "", error.message, error.hint)
        parts = [raw, "\n".join(texts).encode(), origin.key_bytes() or b""]
        for name, value in origin.header_pairs():
            parts += (name.encode(), value or b"")
        if self._is_in_bytes(b"\n".join(parts)):
            return True
        return origin.row is None and reject.raw_encoding == "base64" and self._is_packed_in(raw, _MAX_LAYERS)

    def _is_in_bytes(self, data: bytes) -> bool:
        if b"\\" in data:
            data += b"\n" + _JSON_ESCAPE.sub(_unescape, data)
        return any(map(data.lower().__contains__, self._spellings))

    def _is_packed_in(self, data: bytes, layers: int) -> bool:
        """As much of a damaged stream is searched as can be unpacked."""
        known = compression.recognise(data)
        for name in [known] if known else codecs.CODECS if layers == _MAX_LAYERS else []:
            unpacked = bytearray()
            with suppress(BadMessage):
                chunks = compression.explained(name, codecs.CODECS[name], of_bytes(data, BATCH_BYTES), self._max_bytes)
                for chunk in chunks:
                    unpacked += chunk
                    if len(unpacked) > self._max_bytes:
                        break
            inner = bytes(unpacked)
            if self._is_in_bytes(inner) or (layers > 1 and self._is_packed_in(inner, layers - 1)):
                return True
        return False


def _unescape(match: re.Match[bytes]) -> bytes:
    if match[0][1:2] != b"u":
        return match[0][1:]
    return bytes.fromhex(match[0].replace(b"\\u", b"").decode()).decode("utf-16-be", "replace").encode()
