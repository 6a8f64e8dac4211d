"""A transform tried on sample input, with no side effects."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO

import msgspec

from stream_ingest import jsontext
from stream_ingest.jobs.causes import Causes
from stream_ingest.pipeline import DELETE, Batch, DuplicateWindow, Pipeline, Stamp, Tally

_NULL = msgspec.Raw(b"null")


class Trial:
    def __init__(self, pipeline: Pipeline, rows_out: BinaryIO, rejects_out: BinaryIO | None) -> None:
        self._pipeline, self._rows_out, self._rejects_out = pipeline, rows_out, rejects_out
        [self._document] = pipeline.documents
        self.tally = Tally()
        self.causes = Causes()
        # Columns that read the input and never found a value there, which usually means a misspelt name.
        self.always_null = [
            column.name
            for column in self._document.columns
            if not column.suppress and (column.paths or column.index is not None)
        ]

    def take(self, batches: Iterable[Batch]) -> None:
        """The batches of one file or partition."""
        window = DuplicateWindow(self._pipeline.table.duplicate_window) if self._document.unique_key else None
        for batch in batches:
            if window:
                window.screen(batch)
            lines = jsontext.as_lines(jsontext.of_rows([row for row in batch.rows if row is not DELETE]))
            self._rows_out.write(lines)
            self.tally.count(batch)
            self.causes.add(batch)
            if self._rejects_out:
                self._rejects_out.write(jsontext.encoder.encode_lines(batch.rejects(Stamp("", "try"))))
            if self.always_null:
                self.always_null = _null_throughout(lines, self.always_null)


def _null_throughout(lines: bytes, names: list[str]) -> list[str]:
    columns = zip(*map(msgspec.structs.astuple, _reader_of(*names)(lines)), strict=True)
    filled = {name for name, values in zip(names, columns, strict=False) if values.count(_NULL) < len(values)}
    return [name for name in names if name not in filled]


@functools.lru_cache(1)
def _reader_of(*names: str) -> Callable[[bytes], list[Any]]:
    fields = {f"c{position}": name for position, name in enumerate(names)}
    cells = msgspec.defstruct("Cells", [(field, msgspec.Raw) for field in fields], rename=fields, gc=False)
    return msgspec.json.Decoder(cells).decode_lines
