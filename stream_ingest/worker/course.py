"""The steps from a transformed batch to its output, for one partition or file."""

from typing import NamedTuple

from stream_ingest.config import Config
from stream_ingest.outputs import Output, Sender
from stream_ingest.pipeline import Batch, DuplicateWindow, Pipeline, Stamp
from stream_ingest.rejects.store import Store
from stream_ingest.rejects.topic import encode_for_topic
from stream_ingest.worker.thresholds import Threshold


class Services(NamedTuple):
    """What all of a process's tables share."""

    config: Config
    stamp: Stamp
    sender: Sender
    store: Store


class Course:
    def __init__(self, services: Services, pipeline: Pipeline, output: Output, counted: int = 0) -> None:
        self._services, self._output = services, output
        keyed = any(document.unique_key for document in pipeline.documents)
        self.duplicates = DuplicateWindow(pipeline.table.duplicate_window) if keyed else None
        self.threshold = Threshold(pipeline.table, counted)

    def deliver(self, batch: Batch) -> bool:
        """Send a batch's rows and rejects. Says whether it tripped the threshold, and so ends at that carrier."""
        config, stamp, sender, store = self._services
        if self.duplicates:
            self.duplicates.screen(batch)
        self._output.load(batch)
        tripping = None if self.threshold.reason else self.threshold.judge(batch)
        if tripping is not None and batch.carriers[tripping] < batch.carriers[-1]:
            self._output.unload()
            batch.cut_after(batch.carriers[tripping])
            self._output.load(batch)
        self._output.send(batch, encode_for_topic(batch.rejects(stamp), sender.room(config.rejects.topic), store))
        return tripping is not None
