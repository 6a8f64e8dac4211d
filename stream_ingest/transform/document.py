"""A transform document after loading: validated, with every spelling reduced to one."""

from typing import Any, Literal

import msgspec

type Path = tuple[str | int, ...]
type OnError = Literal["reject", "null"]

INTEGER_RANGES = {
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}
TIME_TYPES = ("datetime", "epoch")
TYPES = (*INTEGER_RANGES, *TIME_TYPES, "double", "decimal", "boolean", "string", "uuid", "ip", "json", "array", "map")


class Bounds(msgspec.Struct, frozen=True):
    """A datatype's `limits`."""

    min: Any = None
    max: Any = None
    past: str | None = None
    future: str | None = None
    action: Literal["reject", "clamp"] = "reject"
    pad: Any = None


class DataType(msgspec.Struct, frozen=True):
    """The type of a column or an element.

    In a row, times are RFC 3339 UTC text with exactly `digits` fractional digits, a uuid or ip is text,
    a decimal is a `Decimal`, and a json value is as `jsontext.decode` gives it.
    """

    type: str  # One of TYPES.
    format: str = ""
    digits: int = 0  # The resolution: 0, 3, 6 or 9.
    timezone: str = ""
    precision: int = 38
    scale: int = 0
    elements: tuple[DataType, ...] = ()
    null_values: frozenset[str] = frozenset()  # The transform's and the column's together.
    default: Any = None
    limits: Bounds | None = None
    denullify: bool = False


class Column(msgspec.Struct, frozen=True):
    name: str
    datatype: DataType
    # Where its value may come from; the first that is not null wins. Empty where the input is not read.
    paths: tuple[Path, ...] = ()
    index: int | None = None
    automatic: str = ""
    script: str = ""
    expression: str = ""
    primary: bool = False
    required: bool = False
    suppress: bool = False
    catch_all: bool = False
    catch_rejects: bool = False
    on_error: OnError = "reject"

    @property
    def calculated(self) -> bool:
        return bool(self.script or self.expression)


class Document(msgspec.Struct, frozen=True):
    file: str
    name: str
    id: str  # The exported uuid, or else the name.
    hash: str
    type: Literal["json", "csv", "avro"]
    is_default: bool
    compression: str
    format_details: dict[str, Any]  # As written; the decoder validates it.
    columns: tuple[Column, ...]
    sql: str = ""
    unique_key: tuple[str, ...] = ()
    sample_data: Any = None

    @property
    def output_columns(self) -> list[Column]:
        return [column for column in self.columns if not column.suppress]
