"""What every output promises.

Any number of batches are loaded and sent. Then the outputs commit, and last the Sender, or everything aborts.
Each method may raise Outage or KafkaException, after which the caller aborts.
"""

from typing import NamedTuple, Protocol

from stream_ingest.pipeline import Batch
from stream_ingest.transform.document import Document


class Position(NamedTuple):
    """How far a partition has been handled."""

    topic: str
    partition: int
    offset: int  # The next one to read; negative where nothing was ever committed.
    metadata: str = ""


class Output(Protocol):
    def vet(self, documents: list[Document]) -> None:
        """Raises SetupError if the rows of these transforms could not be loaded."""

    def load(self, batch: Batch) -> None:
        """Stage the batch's rows. One that the output cannot take is refused in the batch."""

    def unload(self) -> None:
        """Take back the last `load`, because a threshold has cut its batch short."""

    def send(self, batch: Batch, records: list[bytes]) -> None:
        """Add the staged rows, and the batch's encoded reject records, to what will be committed."""

    def commit(self, positions: list[Position]) -> None:
        """Commit whatever this output holds outside Kafka's transaction."""

    def settle(self) -> None:
        """The Sender has committed too. Never raises."""

    def abort(self) -> None:
        """Drop whatever is not committed. Never raises."""

    def recover(self, position: Position) -> Position:
        """Given Kafka's committed position, the true one. Reject records between the two are sent again."""

    def close(self) -> None: ...
