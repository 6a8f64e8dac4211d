"""Strings, booleans, UUIDs, IP addresses and free-form JSON."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

from stream_ingest import jsontext
from stream_ingest.jsontext import Number
from stream_ingest.transform.numeric import HUGE, exact
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.quoting import null_hint, quote

MAX_EMBEDDED_DEPTH = 128
_WORDS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "off", "0"), False
)
_CANONICAL_UUID = re.compile(r"[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-[0-9a-fA-F]{12}")
_UUID = re.compile(
    r"(?:urn:uuid:)?(\{)?([0-9a-f]{8})(-?)([0-9a-f]{4})\3([0-9a-f]{4})\3([0-9a-f]{4})\3([0-9a-f]{12})(?(1)\})"
)


def _not_unicode() -> BadValue:
    return BadValue("invalid UTF-8", "not valid Unicode text", "send text as UTF-8, and binary data as base64 or hex")


def _is_finite(value: Any) -> bool:
    pending = [value]
    for item in pending:
        if isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list | tuple):
            pending += item
        elif isinstance(item, float | Decimal) and not (
            math.isfinite(item) if isinstance(item, float) else item.is_finite()
        ):
            return False
    return True


def _strict_json(value: Any) -> bytes:
    try:
        encoded = jsontext.encode(value)
    except UnicodeEncodeError:
        raise _not_unicode() from None
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise BadValue("json: unsupported value", f"cannot be written as JSON: {error}"[:200]) from None
    # The encoder writes a float that is not finite as null, and such a Decimal by its name.
    if (b"null" in encoded or b"NaN" in encoded or b"Infinity" in encoded) and not _is_finite(value):
        raise BadValue("json: unsupported value: NaN or infinity", "JSON has no NaN or infinity", "send null instead")
    return encoded


def string(value: Any) -> str:
    kind = type(value)
    try:
        if kind is str:
            text: str = value
            if not text.isascii():
                text.encode()  # Fails on half a surrogate pair.
            return text
        if kind is Number or kind is bytes:
            return str(value, "utf-8")
    except UnicodeError:
        raise _not_unicode() from None
    if kind is bool:
        return "true" if value else "false"
    if kind is int and value.bit_length() <= 64:
        return str(value)
    if kind is Decimal and value.is_finite() and abs(value.adjusted()) < 100:
        return f"{value:f}"
    encoded = _strict_json(value)
    return msgspec.json.decode(encoded, type=str) if encoded.startswith(b'"') else encoded.decode()


def boolean(value: Any) -> bool:
    if value is True or value is False:
        return value
    if type(value) is int:
        return bool(value)
    if isinstance(value, str | bytes) and (word := _WORDS.get(string(value).strip().lower())) is not None:
        return word
    if (number := exact(value)) is not None and -HUGE < number < HUGE:
        return bool(number)
    raise BadValue(
        f"strconv.ParseBool: parsing {quote(value)}: invalid syntax",
        "not a boolean: true/false, t/f, yes/no, y/n, on/off or a number",
        null_hint(value),
    )


def uuid(value: Any) -> str:
    if type(value) is str and _CANONICAL_UUID.fullmatch(value):
        return value.lower()
    text = value.hex() if isinstance(value, bytes) and len(value) == 16 else string(value)
    if match := _UUID.fullmatch(text.strip().lower()):
        return "-".join(match.group(2, 4, 5, 6, 7))
    raise BadValue(f"invalid UUID {quote(value)}", "not a UUID of 32 hexadecimal digits", null_hint(value))


def ip() -> Callable[[Any], str]:
    from socket import AF_INET, AF_INET6, inet_ntop, inet_pton  # Slow to import, and few transforms need it.

    def convert(value: Any) -> str:
        text = value.decode("latin-1") if type(value) is bytes else value
        if type(text) is str:
            text = text.strip()
            try:
                if ":" in text:
                    return inet_ntop(AF_INET6, inet_pton(AF_INET6, text))
                inet_pton(AF_INET, text)
                return f"::ffff:{text}"
            except OSError, ValueError:
                if type(value) is bytes and len(value) in (4, 16):
                    return inet_ntop(AF_INET6, (bytes(10) + b"\xff\xff" + value)[-16:])
        raise BadValue(f"invalid IP address {quote(value)}", "not an IPv4 or IPv6 address", _ip_hint(value))

    return convert


def _ip_hint(value: Any) -> str:
    if isinstance(value, str) and re.match(r"[\d.]{7,15}[:/,]|\[?[\da-fA-F:]{3,39}[]/,%]", value):
        return "send one address, with no port, prefix length or zone; or use a string column"
    return null_hint(value)


def embedded_json(text: str) -> Any:
    """The array or object that text such as a CSV cell holds, or None."""
    if not text.lstrip().startswith(("[", "{")):
        return None
    try:
        raw = text.encode()
        return None if jsontext.too_deep(raw, MAX_EMBEDDED_DEPTH) else jsontext.decode(raw)
    except msgspec.DecodeError, UnicodeError:
        return None


def json(value: Any) -> Any:
    if isinstance(value, str | bytes):
        text = string(value)
        parsed = embedded_json(text)
        return text if parsed is None else parsed
    try:
        return jsontext.decode(_strict_json(value))  # Avro and scripts also give floats, dates and bytes.
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadValue("json: unsupported value", f"cannot be written as JSON: {error}") from None
