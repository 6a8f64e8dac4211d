"""The parts of a URL. Patterns stand in for `urlsplit`, which alone costs as much as a whole row may."""

import re
from typing import Any
from urllib.parse import parse_qsl

from stream_ingest.transform.expressions.coercion import failure, shown
from stream_ingest.transform.expressions.text import MAX_PIECES

# Every repeat is possessive, so a match takes linear time.
_START = (
    r"\s*+([A-Za-z][A-Za-z0-9+.-]*+)://(?:[^/?#@]*+@)*+"
    r"(\[[^/?#\]]++\]|[^/?#:\s\[\]\\]*+)(?::([0-9]{0,5}+))?(?=[/?#]|\s*+\Z)"
)
_start = re.compile(_START).match
# A log usually holds only the request's target, such as /a/b?c=d, and that has a path and a query too.
_whole = re.compile(
    rf"(?:{_START}|(?=/))(?P<path>[^?#]*+)(?:\?(?P<query>[^#]*+))?(?:#(?P<fragment>.*))?", re.DOTALL
).match
_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21, "ftps": 990, "sftp": 22, "ssh": 22}
_ANCHORS = ("retain", "remove", "append")


def protocol(url: str) -> str | None:
    return match[1].lower() if (match := _start(url)) else None


def host(url: str) -> str | None:
    return match[2] or None if (match := _start(url)) else None


def port(url: str) -> int | None:
    if not (match := _start(url)):
        return None
    if not match[3]:
        return _PORTS.get(match[1].lower())
    return number if (number := int(match[3])) < 2**16 else None


def path(url: str, full: bool = True) -> str | None:
    if not (match := _whole(url.strip())):
        return None
    return match["path"] if full else match["path"].rpartition("/")[2]


def to_anchor(value: Any, where: str) -> str | None:
    if value is None or value in _ANCHORS:
        return value  # type: ignore[no-any-return]
    raise failure(where, f'the anchor must be "retain", "remove" or "append", not {shown(value)}')


def query(url: str, anchor: str = "remove") -> dict[str, str] | None:
    if not (match := _whole(url.strip())):
        return None
    try:
        pairs = parse_qsl(match["query"] or "", keep_blank_values=True, errors="strict", max_num_fields=MAX_PIECES)
    except UnicodeDecodeError:
        raise failure("get_url_query_str", "the query's %-escapes are not UTF-8") from None
    except ValueError:
        raise failure("get_url_query_str", f"the query has more than {MAX_PIECES:,} parameters") from None
    parameters = dict(pairs)
    if (fragment := match["fragment"]) is not None:
        if anchor == "append":
            parameters["_anchor_"] = fragment
        elif anchor == "retain" and pairs:
            parameters[pairs[-1][0]] += "#" + fragment
    return parameters
