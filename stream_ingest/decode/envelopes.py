"""The wrappers that AWS puts around rows, each as steps that open one piece of JSON into the pieces inside it."""

import base64
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import msgspec

from stream_ingest import jsontext
from stream_ingest.decode.chunks import Allowance, check_row_count, malformed
from stream_ingest.decode.compression import Decompressor
from stream_ingest.decode.json_split import split_json, split_values
from stream_ingest.model import BadMessage, Fault, Limits

type Fields = dict[str, Any]

_MAX_FIELDS_BYTES = 8192  # An envelope's fields are stored with each of its rejects.
_NOTHING = msgspec.Raw(b"null")


class Piece(NamedTuple):
    """JSON texts that share their envelopes' fields: rows, or with a fault, one envelope that would not open."""

    raws: list[bytes]
    fields: Fields
    step: int
    fault: Fault | None = None


class _Firehose(msgspec.Struct):
    records: msgspec.Raw
    requestId: str | None = None
    timestamp: int | str | None = None


class _FirehoseRecord[Data: (bytes, str)](msgspec.Struct):
    data: Data


class _CloudWatch(msgspec.Struct):
    logEvents: msgspec.Raw
    messageType: str | None = None
    owner: str | None = None
    logGroup: str | None = None
    logStream: str | None = None
    subscriptionFilters: msgspec.Raw = _NOTHING


class _LogEvent(msgspec.Struct):
    message: str


class _CloudTrail(msgspec.Struct):
    Records: msgspec.Raw


_decode_record = msgspec.json.Decoder(_FirehoseRecord[bytes]).decode


def moved_aside(name: str) -> str:
    """Where a row's own field goes when its envelope has one of the same name."""
    return "data." + name


def merge(fields: Fields, row: Fields) -> Fields:
    """Adds an envelope's fields to a row."""
    for name, value in fields.items():
        if name in row:
            row[moved_aside(name)] = row[name]
        if value is not None:
            row[name] = value
    return row


def _combined(outer: Fields, inner: Fields) -> Fields:
    fields = inner | {name: value for name, value in outer.items() if value is not None or name not in inner}
    if len(jsontext.encode(fields)) > _MAX_FIELDS_BYTES:
        raise ValueError(f"its own fields are larger than {_MAX_FIELDS_BYTES} bytes")
    return fields


def _elements(array: msgspec.Raw) -> Iterable[list[bytes]]:
    """Split rather than decoded as a list, so that counting can stop at the row limit."""
    text = bytes(array)
    if not text.startswith(b"["):
        raise ValueError("its rows are not in an array")
    return (list(records.raws) for records in split_json(text))


@cache
def _decompressor(codec: str, max_bytes: int) -> Decompressor:
    return Decompressor([codec], max_bytes)


class Unwrapping:
    """One message's way through its envelopes. The limits count everything inside it together."""

    def __init__(self, names: list[str], limits: Limits) -> None:
        self._limits = limits
        self._allowance = Allowance(limits.max_bytes)
        self._rows = self._opened = 0
        self._steps: list[tuple[str, Callable[[bytes], tuple[Fields, Iterable[list[bytes]]]]]] = []
        for number, name in enumerate(names, 1):
            if name.startswith("firehose"):
                codec = _decompressor("gzip" if name.endswith("/gzip") else "auto", limits.max_bytes)
                self._steps += [(name, self._firehose), (f"{name} record", partial(self._firehose_record, codec))]
            elif name == "cloudwatch":
                self._steps.append((name, self._cloudwatch))
                if number < len(names):
                    self._steps.append(("cloudwatch event", self._log_event))
            else:
                self._steps.append((name, self._cloudtrail))

    def open(self, raws: list[bytes], fields: Fields, step: int = 0) -> Iterator[Piece]:
        if step >= len(self._steps):
            yield self._counted(Piece(raws, fields, step))
            return
        self._opened += len(raws)
        check_row_count(self._opened // len(self._steps), self._limits)
        name, opener = self._steps[step]
        for raw in raws:
            try:
                own, groups = opener(raw)
                inner = _combined(fields, own) if own else fields
            except (ValueError, RecursionError) as error:
                hint = "check the transform's subtype or pretransforms"
                yield self._counted(Piece([raw], fields, step, malformed(f"not a {name} envelope: {error}", hint)))
            except BadMessage as bad:
                if bad.fault.code == "LIMIT_EXCEEDED":
                    raise
                yield self._counted(Piece([raw], fields, step, bad.fault))
            else:
                for group in groups:
                    yield from self.open(group, inner, step + 1)

    def _counted(self, piece: Piece) -> Piece:
        self._rows += len(piece.raws)
        check_row_count(self._rows, self._limits)
        return piece

    def _firehose(self, raw: bytes) -> tuple[Fields, Iterable[list[bytes]]]:
        request = msgspec.json.decode(raw, type=_Firehose)
        return {"requestId": request.requestId, "timestamp": request.timestamp}, _elements(request.records)

    def _firehose_record(self, codec: Decompressor, raw: bytes) -> tuple[Fields, Iterable[list[bytes]]]:
        try:
            packed = _decode_record(raw).data
        except msgspec.ValidationError:  # Some encoders wrap their lines.
            text = msgspec.json.decode(raw, type=_FirehoseRecord[str]).data
            packed = base64.b64decode("".join(text.split()), validate=True)
        return {}, split_values(codec.message(packed, self._allowance))

    def _cloudwatch(self, raw: bytes) -> tuple[Fields, Iterable[list[bytes]]]:
        batch = msgspec.json.decode(raw, type=_CloudWatch)
        if batch.messageType == "CONTROL_MESSAGE":  # CloudWatch probing its destination.
            return {}, ()
        fields = {name: getattr(batch, name) for name in ("messageType", "owner", "logGroup", "logStream")}
        return fields | {"subscriptionFilters": jsontext.decode(batch.subscriptionFilters)}, _elements(batch.logEvents)

    def _log_event(self, raw: bytes) -> tuple[Fields, Iterable[list[bytes]]]:
        return {}, split_values(msgspec.json.decode(raw, type=_LogEvent).message.encode())

    def _cloudtrail(self, raw: bytes) -> tuple[Fields, Iterable[list[bytes]]]:
        if b'"Records"' not in raw and b'"eventVersion"' in raw:  # Through CloudWatch, events come one at a time.
            return {}, ([raw],)
        return {}, _elements(msgspec.json.decode(raw, type=_CloudTrail).Records)
