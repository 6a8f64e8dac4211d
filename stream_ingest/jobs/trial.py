"""A transform tried on sample input, with no side effects."""

import operator
from collections.abc import Iterable
from typing import BinaryIO

from stream_ingest import jsontext
from stream_ingest.jobs.causes import Causes
from stream_ingest.pipeline import DELETE, Batch, DuplicateWindow, Pipeline, Stamp, Tally


class Trial:
    def __init__(self, pipeline: Pipeline, rows_out: BinaryIO, rejects_out: BinaryIO | None) -> None:
        self._pipeline, self._rows_out, self._rejects_out = pipeline, rows_out, rejects_out
        [self._document] = pipeline.documents
        self.tally = Tally()
        self.causes = Causes()
        # Columns that read the input and never found a value there, which usually means a misspelt name.
        self.always_null = {
            column.name: operator.attrgetter(f"c{position}")
            for position, column in enumerate(self._document.columns)
            if not column.suppress and (column.paths or column.index is not None)
        }

    def take(self, batches: Iterable[Batch]) -> None:
        """The batches of one file or partition."""
        window = DuplicateWindow(self._pipeline.table.duplicate_window) if self._document.unique_key else None
        for batch in batches:
            if window:
                window.screen(batch)
            rows = [row for row in batch.rows if row is not None and row is not DELETE]
            self._rows_out.write(jsontext.encoder.encode_lines(rows))
            self.tally.count(batch)
            self.causes.add(batch)
            if self._rejects_out:
                self._rejects_out.write(jsontext.encoder.encode_lines(batch.rejects(Stamp("", "try"))))
            self.always_null = {
                name: read for name, read in self.always_null.items() if list(map(read, rows)).count(None) == len(rows)
            }
