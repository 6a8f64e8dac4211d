"""What is committed beside a partition's offset, as its metadata, and so exactly when its rows are."""

import msgspec

from stream_ingest.pipeline import Tally

_MAX_METADATA = 4000  # Brokers refuse more than 4,096 characters.


class Stint(msgspec.Struct, array_like=True, gc=False):
    """What one instance of a run did with a partition, from taking it at `start` until it lost it."""

    run: str
    instance: str
    start: int
    updated: int  # Epoch seconds.
    tally: Tally


class Pause(msgspec.Struct, array_like=True):
    id: str
    reason: str


class Checkpoint(msgspec.Struct, omit_defaults=True):
    """Stored data: fields may only be added."""

    version: int
    transforms: str = ""  # The hash of the table's transforms. The three fields below hold only while it does.
    pause: Pause | None = None
    counted: int = 0  # Rejects towards stop_after.
    window: int | None = None  # The offset from which the duplicate window can be rebuilt.
    stints: list[Stint] = []  # The committer's own comes last, after earlier ones not yet saved in run history.

    def encode(self) -> str:
        while len(text := msgspec.json.encode(self)) > _MAX_METADATA:
            del self.stints[0]
        return text.decode()


def new_checkpoint() -> Checkpoint:
    return Checkpoint(version=1)


def read_checkpoint(metadata: str | None) -> Checkpoint:
    try:
        return msgspec.json.decode(metadata or "", type=Checkpoint)
    except msgspec.DecodeError:  # Nothing was committed yet, or another tool set the offset.
        return new_checkpoint()
