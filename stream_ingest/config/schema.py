"""Every setting, with its default."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from stream_ingest.errors import SetupError, suggest
from stream_ingest.model import Code, Limits

Positive = Annotated[int, Meta(ge=1)]
Count = Annotated[int, Meta(ge=0)]
Days = Annotated[float, Meta(ge=0, le=1_000_000)]
# Names become path segments, topic names and metric labels.
Name = Annotated[str, Meta(pattern=r"^\w[\w.-]*\Z", max_length=200)]


class TableSettings(msgspec.Struct, kw_only=True):
    """What `[defaults]` may set for every table."""

    cold_data_max_age_days: Days = 3650
    max_future_days: Days = 0
    tombstones: Literal["skip", "forward"] = "skip"
    drop_headers: list[str] = []
    rows_per_message: Positive = 1
    max_decompressed_bytes: Positive = Limits().max_bytes
    max_rows: Positive = Limits().max_rows
    max_depth: Annotated[int, Meta(ge=1, le=250)] = Limits().max_depth
    duplicate_window: Positive = 50_000
    stop_after: Count | None = None
    stop_above: Annotated[str, Meta(pattern=r"^\d{1,2}(\.\d+)? ?%$")] | None = None
    stop_window: Positive = 10_000
    stop_min_rows: Positive = 100
    stop_on: list[Code] = []
    functions: str | None = None
    dictionaries: str | None = None

    @property
    def limits(self) -> Limits:
        return Limits(self.max_decompressed_bytes, self.max_rows, self.max_depth)


class PostgresTarget(msgspec.Struct):
    url: str
    table: str


class Table(TableSettings, kw_only=True):
    project: Name
    name: Name
    project_id: Name | None = None
    table_id: Name | None = None
    topics: list[str] = []  # One that starts with ^ is a pattern.
    output_topic: str | None = None
    postgres: PostgresTarget | None = None
    transforms: Annotated[list[str], Meta(min_length=1)]

    @property
    def full_name(self) -> str:
        return f"{self.project}.{self.name}"

    @property
    def folder(self) -> str:
        """Its place in the reject store."""
        return f"{self.project_id or self.project}/{self.table_id or self.name}"

    def reads(self, topic: str) -> bool:
        return any(re.match(given, topic) if given.startswith("^") else given == topic for given in self.topics)


class RejectsConfig(msgspec.Struct):
    url: str
    topic: str = ""
    options: dict[str, Any] = {}
    flush_seconds: Annotated[float, Meta(gt=0)] = 30
    flush_bytes: Positive = 8 * 2**20
    retention_days: Annotated[float, Meta(gt=0)] | None = None


class MetricsConfig(msgspec.Struct):
    listen: Annotated[str, Meta(pattern=r"^(.+:\d{1,5})?$")] = "127.0.0.1:9464"


class SchemaRegistry(msgspec.Struct):
    url: str
    username: str | None = None
    password: str | None = None
    token: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None


class OAuth(msgspec.Struct):
    """Where OAUTHBEARER tokens come from, when librdkafka's own OIDC client does not fetch them."""

    msk_region: str | None = None
    token_file: str | None = None


class Config(msgspec.Struct, kw_only=True):
    group: Name = "stream-ingest"
    host: Name | None = None
    delivery: Literal["exactly-once", "at-least-once"] = "exactly-once"
    start: Literal["earliest", "latest"] = "earliest"
    commit_ms: Annotated[int, Meta(ge=1, le=10_000)] = 150
    watch_transforms: bool = True
    kafka: dict[str, Any]
    oauth: OAuth | None = None
    rejects: RejectsConfig
    metrics: MetricsConfig = msgspec.field(default_factory=MetricsConfig)
    schema_registry: SchemaRegistry | None = None
    defaults: TableSettings = msgspec.field(default_factory=TableSettings)
    tables: Annotated[list[Table], Meta(min_length=1)]

    def table(self, full_name: str) -> Table:
        tables = {table.full_name: table for table in self.tables}
        if full_name not in tables:
            advice = suggest(full_name, tables) or f"; the config has {', '.join(tables)}"
            raise SetupError(f'unknown table "{full_name}"{advice}')
        return tables[full_name]
