"""`sql_transform`, run on embedded ClickHouse."""

from stream_ingest.transform.sql.stage import SqlStage

__all__ = ["SqlStage"]
