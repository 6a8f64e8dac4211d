"""How many rows ended each way."""

import operator

import msgspec

from stream_ingest.pipeline.batch import Batch


class Tally(msgspec.Struct, array_like=True, gc=False):
    """Stored with offsets and in run history, so fields may only be appended."""

    published: int = 0
    skipped: int = 0
    nulled: int = 0  # Published rows with a warning.
    # Rejected rows, by stage.
    decompress: int = 0
    parse: int = 0
    transform: int = 0
    load: int = 0

    @property
    def rejected(self) -> int:
        return self.decompress + self.parse + self.transform + self.load

    @property
    def processed(self) -> int:
        return self.published + self.skipped + self.rejected

    def count(self, batch: Batch) -> None:
        self.published += len(batch) - len(batch.faults)
        self.nulled += len(batch.warnings)
        for fault in batch.faults.values():
            ending = fault.stage if fault else "skipped"
            setattr(self, ending, getattr(self, ending) + 1)

    def __add__(self, other: Tally) -> Tally:
        return Tally(*map(operator.add, msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True))
