"""The words that every layer shares: message, row, fault and reject."""

import base64
from collections.abc import Sequence
from typing import Any, Literal, get_args

import msgspec

type Stage = Literal["decompress", "parse", "transform", "load"]
type Outcome = Literal["rejected", "nulled", "replayed"]
type Code = Literal[
    "MALFORMED_RECORD",
    "TRANSFORM_EVALUATION_ERROR",
    "NOT_NULL_CONSTRAINT_VIOLATION",
    "DUPLICATE_ROW",
    "EVENT_TOO_OLD",
    "EVENT_TOO_NEW",
    "LIMIT_EXCEEDED",
    "CONSTRAINT_VIOLATION",
    "UNKNOWN_TRANSFORM",
    "UNHANDLED_ERROR",
]
type Encoding = Literal["utf-8", "base64"]
type Headers = list[tuple[str, bytes | None]]

# A struct made per transform: column i is attribute `c<i>`, and it encodes as JSON under the columns' names.
# Its class has the transform's `document`, and `key_of(row)` for its unique key.
# A row whose columns no later step reads may already be its JSON, as bytes. `jsontext.of_rows` takes either.
type Row = Any

STAGES: tuple[Stage, ...] = get_args(Stage.__value__)
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome.__value__)
CODES: tuple[Code, ...] = get_args(Code.__value__)
RECORD_VERSION = 1
TRANSFORM_HEADER = "x-hdx-transform"


class Limits(msgspec.Struct, frozen=True):
    """What one message may grow to."""

    max_bytes: int = 64 * 2**20
    max_rows: int = 500_000
    max_depth: int = 128


class FieldError(msgspec.Struct, omit_defaults=True, gc=False):
    """One thing wrong with a row. `column` is empty where the row as a whole is at fault."""

    column: str
    value: str | None
    message: str
    hint: str = ""


class Fault(msgspec.Struct, gc=False):
    """Why a row, or a whole message, cannot be used."""

    stage: Stage
    code: Code
    reason: str
    errors: list[FieldError]


class BadMessage(Exception):
    """A message cannot be split into rows, so it is rejected whole."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.reason)
        self.fault = fault


def whole_fault(stage: Stage, code: Code, reason: str, hint: str = "", message: str = "") -> Fault:
    """A fault that no single column is to blame for."""
    return Fault(stage, code, reason, [FieldError("", None, message or reason, hint)])


def to_text(data: bytes) -> tuple[str, Encoding]:
    """Bytes as JSON can hold them."""
    try:
        return data.decode(), "utf-8"
    except UnicodeDecodeError:
        return base64.b64encode(data).decode(), "base64"


def to_bytes(text: str, encoding: Encoding) -> bytes:
    return text.encode() if encoding == "utf-8" else base64.b64decode(text)


class Header(msgspec.Struct, omit_defaults=True, gc=False):
    name: str
    value: str | None
    encoding: Encoding = "utf-8"


class Origin(msgspec.Struct, omit_defaults=True, gc=False):
    """Where a row came from: a Kafka message, or a file and line."""

    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    row: int | None = None  # Counted from 0 within the message or file. None where the whole message is meant.
    timestamp: int | None = None
    key: str | None = None
    key_encoding: Encoding = "utf-8"
    headers: list[Header] = []
    file: str | None = None
    line: int | None = None
    context: dict[str, str] = {}  # What the decoder needs to read the row alone, such as a CSV header.

    def key_bytes(self) -> bytes | None:
        return None if self.key is None else to_bytes(self.key, self.key_encoding)

    def header_pairs(self) -> Headers:
        return [(h.name, None if h.value is None else to_bytes(h.value, h.encoding)) for h in self.headers]


class Reject(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """The one record of a refused row, a warning or a replay. It is stored, so fields may only be added."""

    version: int
    id: str
    time: str  # RFC 3339 UTC with milliseconds, so that text order is time order.
    group: str
    run: str
    instance: str = ""
    project: str
    table: str
    project_id: str = ""  # Empty where the name serves as the id.
    table_id: str = ""
    transform: str
    transform_id: str = ""  # Empty for the table's default transform.
    transform_hash: str
    outcome: Outcome
    stage: Stage
    code: Code
    reason: str
    errors: list[FieldError]
    origin: Origin
    raw: str
    raw_encoding: Encoding
    # Set where the record was too large for the topic: the key, in the store, of the whole record.
    stored_at: str = ""


class Messages(msgspec.Struct, gc=False):
    """Consecutive messages of one partition, a list per part, which is the shape the hot path wants."""

    topic: str
    partition: int
    offsets: Sequence[int]
    values: list[bytes | None]
    keys: list[bytes | None]
    timestamps: list[int]
    headers: list[Headers | None]

    def part(self, start: int, end: int) -> Messages:
        if start == 0 and end == len(self.values):
            return self
        return Messages(self.topic, self.partition, *(part[start:end] for part in msgspec.structs.astuple(self)[2:]))

    def origin(self, index: int) -> Origin:
        origin = Origin(self.topic, self.partition, self.offsets[index], None, self.timestamps[index])
        if (key := self.keys[index]) is not None:
            origin.key, origin.key_encoding = to_text(key)
        if headers := self.headers[index]:
            origin.headers = [Header(name, None) if v is None else Header(name, *to_text(v)) for name, v in headers]
        return origin
