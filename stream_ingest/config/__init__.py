"""The deployment's TOML file."""

from stream_ingest.config.loader import load_config
from stream_ingest.config.schema import Config, PostgresTarget, RejectsConfig, SchemaRegistry, Table, TableSettings

__all__ = ["Config", "PostgresTarget", "RejectsConfig", "SchemaRegistry", "Table", "TableSettings", "load_config"]
