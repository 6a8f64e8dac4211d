"""Reject files that Hydrolix itself wrote, read as rejects so that they can be replayed. They are never changed."""

import hashlib
import logging
import re
from collections.abc import Iterator

import msgspec
from msgspec import Raw

from stream_ingest.config.schema import Table
from stream_ingest.model import RECORD_VERSION, Code, FieldError, Origin, Reject, Stage, to_text
from stream_ingest.rejects.layout import HYDROLIX_RUN, is_our_name
from stream_ingest.rejects.store import Store, concurrently
from stream_ingest.rejects.topic import UNREADABLE

_log = logging.getLogger(__name__)

_STAMP = re.compile(r"(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)-", re.ASCII)
_KNOWN_REASONS: dict[str, tuple[Stage, Code]] = {
    "unexpected EOF": ("decompress", "MALFORMED_RECORD"),
    "event primary too old": ("transform", "EVENT_TOO_OLD"),
}


class _File(msgspec.Struct):
    data: Raw
    reason: str
    transform_id: str | None = None
    group: str | None = None  # Only this product's files have one.


def read_hydrolix_files(store: Store, group: str, table: Table) -> Iterator[list[Reject]]:
    """The rejects of each such file in the table's folder, oldest first."""
    sizes = store.sizes(f"{table.folder}/unknown")
    keys = sorted((key for key in sizes if key.endswith(".json") and not is_our_name(key)), key=_time_of)
    for key, data in zip(keys, concurrently(store.get, keys, sizes.__getitem__), strict=True):
        try:
            if data is not None and (rejects := _rejects(key, data, group, table)):
                yield rejects
        except UNREADABLE:
            _log.warning("%s is not a reject file, and was passed over", store.url(key))


def _time_of(key: str) -> str:
    match = _STAMP.match(key.rpartition("/")[2])
    return match.expand(r"\1-\2-\3T\4:\5:\6.000Z") if match else "1970-01-01T00:00:00.000Z"


def _rejects(key: str, data: bytes, group: str, table: Table) -> list[Reject]:
    file = msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=_File)
    if file.group is not None:
        return []
    rows = msgspec.json.decode(file.data, type=list[Raw]) if bytes(file.data).startswith(b"[") else [file.data]
    stage, code = next(
        (kind for text, kind in _KNOWN_REASONS.items() if text in file.reason),
        ("transform", "TRANSFORM_EVALUATION_ERROR"),
    )
    name, time, rejects = key.rpartition("/")[2], _time_of(key), []
    for number, row in enumerate(map(bytes, rows)):
        if row == b"null":
            continue
        # An object is one row. Text is what Hydrolix could not split, so it is read again as a whole message.
        is_row = row.startswith(b"{")
        raw, encoding = to_text(msgspec.json.decode(row, type=str).encode() if row.startswith(b'"') else row)
        rejects.append(
            Reject(
                version=RECORD_VERSION,
                id=hashlib.sha256(f"{group}\0{table.full_name}\0{name}\0{number}".encode()).hexdigest()[:24],
                time=time,
                group=group,
                run=HYDROLIX_RUN,
                project=table.project,
                table=table.name,
                project_id=table.project_id or "",
                table_id=table.table_id or "",
                transform="",
                transform_id=file.transform_id or "",
                transform_hash="",
                outcome="rejected",
                stage=stage,
                code=code,
                reason=file.reason,
                errors=[FieldError("", None, file.reason)],
                origin=Origin(file=key, row=number if is_row else None),
                raw=raw,
                raw_encoding=encoding,
            )
        )
    return rejects
