"""The standard job: made-up CDN log rows of about 570 bytes, and the transform that types their 20 columns."""

import copy
import random
import time
from datetime import UTC, datetime
from functools import cache

POOL_ROWS = 20_000
MAX_AGE_DAYS = 3650  # The product's default.
TOO_OLD = ("timestamp", "1999-12-31T23:59:59.999Z")
FAULTS = (("bytes", "unknown"), TOO_OLD, ("status", "timeout"))

_HOSTS = ("video.example.com", "static.example.org", "api.example.net", "downloads.example.com")
_PLACES = (("US", "Denver"), ("FR", "Orléans"), ("KR", "서울"), ("PL", "Łódź"), ("GB", "Leeds"))
_SYSTEMS = ("Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 14_5", "Linux; Android 15; Pixel 9")
_STATUSES = ("200",) * 6 + ("206", "301", "304", "403", "404", "502")


def column(name, kind, **datatype):
    return {"name": name, "datatype": {"type": kind, **datatype}}


def _from_geo(name, kind):
    return column(name, kind, source={"from_json_pointers": [f"/geo/{name}"]})


COLUMNS = [
    column("timestamp", "datetime", primary=True, format="2006-01-02T15:04:05.000Z07:00", resolution="ms"),
    column("status", "uint16"),
    column("bytes", "uint64"),
    column("trace", "string"),
    column("client", "string"),
    column("method", "string"),
    column("host", "string"),
    column("path", "string"),
    column("protocol", "string"),
    column("received", "uint32"),
    column("wait_ms", "double"),
    column("upstream_ms", "uint32"),
    column("cached", "boolean"),
    column("agent", "string"),
    column("referer", "string"),
    column("logged", "epoch", format="ms", resolution="ms"),
    column("cipher", "string"),
    _from_geo("country", "string"),
    _from_geo("city", "string"),
    _from_geo("asn", "uint32"),
]


def transform(columns=COLUMNS, name="requests", kind="json", **settings):
    return {"name": name, "type": kind, "settings": {"null_values": ["-"], "output_columns": columns} | settings}


def columns_with(**datatypes):
    """The standard columns, with more or other datatype keys in those named."""
    columns = copy.deepcopy(COLUMNS)
    for each in columns:
        each["datatype"] |= datatypes.get(each["name"], {})
    return columns


def iso(milliseconds):
    second, fraction = divmod(milliseconds, 1000)
    return f"{datetime.fromtimestamp(second, UTC):%Y-%m-%dT%H:%M:%S}.{fraction:03}Z"


@cache
def clean_rows(count):
    """Yesterday's traffic, at 500 rows a second. The list is shared, so its rows must not be changed."""
    chance = random.Random(8)
    pick, bits = chance.choice, chance.getrandbits
    start = (int(time.time()) - 86_400) * 1000
    rows = []
    for moment in range(start, start + 2 * count, 2):
        country, city = pick(_PLACES)
        row = {
            "timestamp": iso(moment),
            "trace": f"{bits(96):024x}",
            "client": f"172.{16 + bits(4)}.{bits(8)}.{bits(8)}",
            "method": "GET" if bits(2) else pick(("POST", "PUT", "HEAD")),
            "host": pick(_HOSTS),
            "path": f"/media/{bits(20)}/part-{bits(10)}.m4s",
            "protocol": "HTTP/2" if bits(2) else "HTTP/1.1",
            "status": pick(_STATUSES),
            "bytes": bits(23),
            "received": bits(11),
            "wait_ms": bits(18) / 1000,
            "upstream_ms": str(bits(10)) if bits(2) == 0 else "-",
            "cached": bits(2) != 0,
            "agent": f"Mozilla/5.0 ({pick(_SYSTEMS)}) AppleWebKit/537.36 (KHTML, like Gecko) "
            f"Chrome/{120 + bits(4)}.0.0.0 Safari/537.36",
            "referer": f"https://www.example.com/shows/{bits(14)}" if bits(1) else "-",
            "geo": {"country": country, "city": city, "asn": bits(16)},
            "logged": moment + bits(6),
            "cipher": "TLS_AES_128_GCM",
            "node": f"edge-{bits(8):03}.rack-{bits(4):02}",  # No column reads it.
        }
        rows.append(row)
    return rows


def is_spoiled(number, share):
    """Bad rows are spread evenly, so that any stretch of input holds its share of them."""
    return bool(share) and (number + 1) % round(1 / share) == 0


def spoiled_count(count, share):
    return count // round(1 / share) if share else 0


def spoil(rows, share, faults=FAULTS):
    rows = list(rows)
    bad = (number for number in range(len(rows)) if is_spoiled(number, share))
    for turn, number in enumerate(bad):
        field, value = faults[turn % len(faults)]
        rows[number] = rows[number] | {field: value}
    return rows


def typed(row):
    """What the standard transform must make of a good row."""
    values = {name: None if value == "-" else value for name, value in (row | row["geo"]).items()}
    values["status"] = int(values["status"])
    values["upstream_ms"] = values["upstream_ms"] and int(values["upstream_ms"])
    values["logged"] = iso(values["logged"])
    return {each["name"]: values[each["name"]] for each in COLUMNS}
