"""Messages in, rows and rejects out. `run`, `try`, `ingest` and `replay` all go through here."""

from stream_ingest.pipeline.batch import DELETE, Batch, Stamp
from stream_ingest.pipeline.duplicates import DuplicateWindow
from stream_ingest.pipeline.pipeline import UNREADABLE_HEADERS, Pipeline
from stream_ingest.pipeline.tally import Tally

__all__ = ["DELETE", "UNREADABLE_HEADERS", "Batch", "DuplicateWindow", "Pipeline", "Stamp", "Tally"]
