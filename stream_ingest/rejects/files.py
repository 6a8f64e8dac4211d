"""A reject file: Hydrolix's five fields, and beside them the full records."""

import msgspec
from msgspec import Raw

from stream_ingest.errors import RunError
from stream_ingest.model import Reject
from stream_ingest.rejects.layout import FORMAT_VERSION
from stream_ingest.rejects.store import Store
from stream_ingest.rejects.topic import UNREADABLE, encode

_validate = msgspec.json.Decoder(Raw).decode


class RejectFile(msgspec.Struct):
    """What we read of a file. `data` repeats the records' rows for other readers."""

    version: int
    group: str
    records: list[Reject]


def encode_file(like: Reject, rejects: list[Reject], values: list[bytes]) -> bytes:
    """`values` are the rejects as already encoded. `like` names the table, even where no record is left."""
    head = {
        "project_id": like.project_id or like.project,
        "table_id": like.table_id or like.table,
        "transform_id": like.transform_id,
        "data": [] if like.outcome == "replayed" else list(map(_row, rejects)),
        "reason": rejects[0].reason if rejects else "",
        "version": FORMAT_VERSION,
        "group": like.group,
    }
    return b"".join((memoryview(encode(head))[:-1], b',"records":[\n', b",\n".join(values), b"\n]}\n"))


def _row(reject: Reject) -> object:
    """A JSON row as the object it is, digit for digit, and any other as text."""
    if reject.stored_at:
        return {"stored_at": reject.stored_at}
    # Only a row that got past the parser is known to be shallow enough for any reader of the file.
    if reject.stage != "parse" and reject.origin.row is not None and reject.raw.startswith("{"):
        try:
            return _validate(reject.raw)
        except UNREADABLE:
            pass
    return reject.raw


def parse[Stored](data: bytes, kind: type[Stored], url: str) -> Stored:
    """Decode a stored object, naming it if that cannot be done."""
    try:
        return msgspec.json.decode(data, type=kind)
    except UNREADABLE:
        raise RunError(f"{url} is damaged, or from a later release; upgrade, restore it or delete it") from None


def load[Stored](store: Store, key: str, kind: type[Stored]) -> Stored | None:
    data = store.get(key)
    return None if data is None else parse(data, kind, store.url(key))
