"""Records as the rejects topic carries them."""

import logging
import re
from collections.abc import Iterable
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from stream_ingest import jsontext
from stream_ingest.errors import RunError
from stream_ingest.model import FieldError, Origin, Outcome, Reject
from stream_ingest.rejects import layout
from stream_ingest.rejects.store import Store, concurrently

_log = logging.getLogger(__name__)

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Reject).decode
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_EXCERPT = 200
_NAME = re.compile(r"\w[\w.-]{0,199}")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", re.ASCII)


def encode_for_topic(rejects: list[Reject], max_bytes: int, store: Store) -> list[bytes]:
    """One value per reject. One above `max_bytes` is put in the store first, and its value points there."""
    values = list(map(jsontext.encode, rejects))
    if max(map(len, values), default=0) <= max_bytes:
        return values

    def set_aside(index: int) -> bytes:
        pointer = _pointer(rejects[index])
        store.put(pointer.stored_at, values[index])
        if len(value := encode(pointer)) <= max_bytes:
            return value
        return encode(replace(pointer, reason="", errors=[FieldError(e.column, None, "") for e in pointer.errors[:1]]))

    large = [index for index, value in enumerate(values) if len(value) > max_bytes]
    for index, value in zip(large, concurrently(set_aside, large), strict=True):
        values[index] = value
    return values


def replay_mark(reject: Reject) -> Reject:
    """The record that says a reject was replayed. It is small, and holds what the index counted the reject under."""
    if reject.run == layout.HYDROLIX_RUN:
        # These marks are kept for good, so they must hold nothing of the row.
        reject = replace(reject, reason="", errors=[])
    return _outline(reject, "replayed")


def resolve(reject: Reject, store: Store) -> Reject | None:
    """The whole record, given one that may only point to it. None where that has been erased or pruned."""
    if not reject.stored_at:
        return reject
    if (whole := store.get(reject.stored_at)) is None:
        return None
    try:
        return decode(whole)
    except UNREADABLE as error:
        raise RunError(f"{store.url(reject.stored_at)} is damaged; restore or delete it") from error


def own_records(messages: Iterable[tuple[int, bytes]], group: str) -> list[tuple[int, bytes, Reject]]:
    """The group's records among (offset, value) pairs. Other groups' are passed over, and anything else is logged."""
    records, junk = [], []
    last_kind, is_sound = None, False
    for offset, value in messages:
        try:
            reject = decode(value)
        except UNREADABLE:
            junk.append(offset)
            continue
        if reject.group != group:
            continue
        if (kind := (reject.time, reject.project, reject.table, reject.project_id, reject.table_id)) != last_kind:
            last_kind, is_sound = kind, _can_be_filed(*kind)
        if is_sound and (not reject.stored_at or reject.stored_at == layout.oversize_key(reject)):
            records.append((offset, value, reject))
        else:
            junk.append(offset)
    if junk:
        _log.warning("%d messages on the rejects topic are not rejects, the first at offset %d", len(junk), junk[0])
    return records


def _can_be_filed(time: str, project: str, table: str, project_id: str, table_id: str) -> bool:
    """These fields become parts of paths."""
    return bool(_TIME.fullmatch(time)) and _are_names(project, table, project_id or project, table_id or table)


@lru_cache(1024)
def _are_names(*names: str) -> bool:
    return all(map(_NAME.fullmatch, names))


def _pointer(reject: Reject) -> Reject:
    return replace(_outline(reject, reject.outcome), stored_at=layout.oversize_key(reject))


def _outline(reject: Reject, outcome: Outcome) -> Reject:
    """A reject without the parts that can be large."""
    outline, at = replace(reject), reject.origin
    outline.outcome, outline.raw, outline.raw_encoding, outline.stored_at = outcome, "", "utf-8", ""
    outline.reason = reject.reason[:_EXCERPT]
    if at.key is not None or at.headers or at.context:
        outline.origin = Origin(at.topic, at.partition, at.offset, at.row, at.timestamp, file=at.file, line=at.line)
    outline.errors = errors = []
    for error in reject.errors:
        hint = "" if outcome == "replayed" else error.hint[:_EXCERPT]  # A replayed row needs no more fixing.
        errors.append(FieldError(error.column, error.value and error.value[:_EXCERPT], error.message[:_EXCERPT], hint))
    return outline
