"""Values that a column takes from its surroundings, and not from the row."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from stream_ingest.transform.document import INTEGER_RANGES, Column, Document


class Scope(msgspec.Struct, kw_only=True):
    """The surroundings of one batch of rows."""

    now: float
    max_age_days: float = 0
    max_future_days: float = 0
    project: str = ""
    project_id: str = ""
    table: str = ""
    table_id: str = ""
    topic: str | None = None
    file: str | None = None


def _moment(per_second: int) -> Callable[[Scope, Document, Column], Any]:
    def value(scope: Scope, _: Document, column: Column) -> Any:
        ticks = int(scope.now * per_second)
        return ticks if column.datatype.type in INTEGER_RANGES else datetime.fromtimestamp(ticks / per_second, UTC)

    return value


AUTOMATIC: dict[str, Callable[[Scope, Document, Column], Any]] = {
    **dict.fromkeys(("current_time", "receive_time"), _moment(1)),
    **dict.fromkeys(("current_time_ms", "receive_time_ms"), _moment(1000)),
    "project_name": lambda scope, *_: scope.project,
    "project_uuid": lambda scope, *_: scope.project_id or None,
    "table_name": lambda scope, *_: scope.table,
    "table_uuid": lambda scope, *_: scope.table_id or None,
    "transform_name": lambda _, document, __: document.name,
    "transform_uuid": lambda _, document, __: document.id if document.id != document.name else None,
    "intake_method": lambda scope, *_: "kafka" if scope.topic else "batch",
    "kafka_topic": lambda scope, *_: scope.topic,
    "input_filename": lambda scope, *_: scope.file,
    # These name parts of a Hydrolix cluster that have no counterpart here.
    **dict.fromkeys(("intake_pool", "index_pool"), lambda *_: ""),
    **dict.fromkeys(("project_revision", "table_revision", "transform_revision"), lambda *_: None),
    **dict.fromkeys(("kinesis_stream_arn", "kinesis_stream_name"), lambda *_: None),
}
