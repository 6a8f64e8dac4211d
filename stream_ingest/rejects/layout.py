"""Where everything lies in the store. These names are stored data: every later release must read them.

<project>/<table>/unknown/stream/<stamp>-rejects-format-<token>.json     rejects (unknown/batch for files)
<project>/<table>/warnings/, replayed/                                   the same; marks also as .json.zst
<project>/<table>/oversize/<group>/<time>-<hash>.json                    records too large for the topic
_index/<group>/<day>/<project>/<table>/<shelf>-<first>-<last>-<token>.json
_cuts/<group>/<topic id>/<partition>/<first offset>-<hash of first record>.json
"""

import hashlib
import re
import string
from typing import NamedTuple

from stream_ingest.model import Reject

FORMAT_VERSION = 1
HYDROLIX_RUN = "hydrolix"  # The run of a reject read from a file that Hydrolix wrote.
COMPRESSED = ".zst"
OUTCOME_FOLDERS = ("unknown", "warnings", "replayed")

_ALPHABET = string.digits + string.ascii_letters
_FILE_NAME = re.compile(r"(\d{14})-rejects-format-(\w{8})(\w{4})\.json(?:\.zst)?")
_ENTRY_KEY = re.compile(r"_index/[^/]+/([\d-]{10})/([^/]+)/([^/]+)/([a-z]+)-(\d{9})-(\d{9})-\w+\.json")
_NOT_DIGITS = str.maketrans("", "", "-T:.Z")


def digits(time: str) -> str:
    return time.translate(_NOT_DIGITS)


def token(*parts: object, length: int = 8) -> str:
    number = int.from_bytes(hashlib.sha256("\0".join(map(str, parts)).encode()).digest())
    return "".join(_ALPHABET[number // 62**place % 62] for place in range(length))


def table_folder(reject: Reject) -> str:
    return f"{reject.project_id or reject.project}/{reject.table_id or reject.table}"


def folder_of(key: str) -> str:
    """The table folder that a file lies in."""
    return "/".join(key.split("/")[:2])


def file_key(reject: Reject, name: str) -> str:
    """The key of the file that starts with `reject`. Its last four letters are a checksum: see `is_our_name`."""
    source = "unknown/stream" if reject.origin.file is None else "unknown/batch"
    folder = {"rejected": source, "nulled": "warnings", "replayed": "replayed"}[reject.outcome]
    stamp = digits(reject.time)[:14]
    suffix = COMPRESSED if reject.outcome == "replayed" else ""  # Marks are nearly all alike, and only we read them.
    return f"{table_folder(reject)}/{folder}/{stamp}-rejects-format-{name}{token(stamp, name, length=4)}.json{suffix}"


def is_our_name(key: str) -> bool:
    """Tells this product's files from Hydrolix's, which are named alike, without fetching them."""
    match = _FILE_NAME.fullmatch(key.rpartition("/")[2])
    return match is not None and match[3] == token(match[1], match[2], length=4)


def oversize_prefix(folder: str, group: str) -> str:
    return f"{folder}/oversize/{group}"


def oversize_key(reject: Reject) -> str:
    name = f"{digits(reject.time)}-{token(reject.id, reject.outcome, length=16)}.json"
    return f"{oversize_prefix(table_folder(reject), reject.group)}/{name}"


def index_prefix(group: str) -> str:
    return f"_index/{group}"


def cuts_prefix(group: str) -> str:
    return f"_cuts/{group}"


def shelf(reject: Reject) -> str:
    """The outcome, except that marks of Hydrolix's rejects stand apart: they are never counted and never pruned."""
    return HYDROLIX_RUN if reject.run == HYDROLIX_RUN and reject.outcome == "replayed" else reject.outcome


def entry_key(reject: Reject, first: str, last: str, name: str) -> str:
    """The key of an index entry for records of the day, table and shelf of `reject`."""
    file = f"{shelf(reject)}-{digits(first)[8:]}-{digits(last)[8:]}-{name}.json"
    return f"{index_prefix(reject.group)}/{first[:10]}/{reject.project}/{reject.table}/{file}"


class EntryName(NamedTuple):
    """What the key of an index entry says, which is enough to decide whether to fetch it."""

    key: str
    table: str
    shelf: str
    first: str
    last: str


def parse_entry_key(key: str) -> EntryName | None:
    if not (match := _ENTRY_KEY.fullmatch(key)):
        return None
    day, project, table, label, *span = match.groups()
    first, last = (f"{day}T{clock[:2]}:{clock[2:4]}:{clock[4:6]}.{clock[6:]}Z" for clock in span)
    return EntryName(key, f"{project}.{table}", label, first, last)
