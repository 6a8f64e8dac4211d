"""A table at work: its pipeline, which can be reloaded, and its output."""

import logging
from pathlib import Path

from stream_ingest import metrics
from stream_ingest.backoff import Backoff
from stream_ingest.config import Table
from stream_ingest.decode.records import SchemaLookup
from stream_ingest.errors import Outage, SetupError
from stream_ingest.outputs import Output
from stream_ingest.pipeline import Pipeline
from stream_ingest.worker.usage import Usage

_log = logging.getLogger(__name__)


class Route:
    def __init__(self, table: Table, schemas: SchemaLookup | None, output: Output) -> None:
        self.table, self.output, self._schemas = table, output, schemas
        self.backoff = Backoff()  # While its registry, database or store is down, only this table waits.
        self._files = self._file_versions()
        self.pipeline = Pipeline(table, schemas)
        self._show_hashes(1)
        Usage().publish(table)  # So that its series exist from the start, at zero.
        metrics.PAUSED.labels(table.project, table.name).set(0)

    def files_changed(self) -> bool:
        return self.backoff.is_over and self._file_versions() != self._files

    def reload(self) -> bool:
        """Says whether the transforms now differ. A broken change leaves the old ones in use."""
        self._files = self._file_versions()
        try:
            pipeline = Pipeline(self.table, self._schemas)
            self.output.vet(pipeline.documents)
        except Outage as outage:
            self.backoff.fail()
            self._files = []  # So that it counts as changed, and is tried again.
            _log.warning("%s cannot reload yet: %s", self.table.full_name, outage)
            return False
        except SetupError as error:
            metrics.RELOADS.labels("refused").inc()
            _log.error("%s keeps its old transforms, because: %s", self.table.full_name, "; ".join(error.problems))
            return False
        differs = pipeline.hash != self.pipeline.hash
        self._show_hashes(0)
        self.pipeline = pipeline
        self._show_hashes(1)
        metrics.RELOADS.labels("applied").inc()
        hashes = ", ".join(f"{document.name} {document.hash}" for document in pipeline.documents)
        _log.info("%s reloaded its transforms: %s", self.table.full_name, hashes)
        return differs

    def _show_hashes(self, value: int) -> None:
        for document in self.pipeline.documents:
            metrics.TRANSFORM_INFO.labels(self.table.project, self.table.name, document.name, document.hash).set(value)

    def _file_versions(self) -> list[tuple[int, ...] | None]:
        """Links are followed, because Kubernetes updates a ConfigMap by swapping one."""
        folders = [Path(folder) for folder in (self.table.functions, self.table.dictionaries) if folder]
        files = [*map(Path, self.table.transforms), *(file for folder in folders for file in sorted(folder.glob("*")))]
        return list(map(_version, files))


def _version(file: Path) -> tuple[int, ...] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
