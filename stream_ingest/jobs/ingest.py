"""Files through a table's pipeline, policies and outputs.

Rows are gathered first, and then delivered and committed in one go. So no transaction waits on slow input, and after an
outage the same rows are at hand to try again.
"""

import copy
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO

import msgspec
from confluent_kafka import KafkaException

from stream_ingest.backoff import Backoff
from stream_ingest.config import Config, Table
from stream_ingest.errors import Outage, RunError, SetupError
from stream_ingest.jobs.causes import Causes
from stream_ingest.model import Fault
from stream_ingest.outputs import Position
from stream_ingest.pipeline import Batch, Pipeline, Stamp, Tally
from stream_ingest.registry import Registry
from stream_ingest.rejects.archiver import Archiver
from stream_ingest.rejects.store import Store
from stream_ingest.worker import failures
from stream_ingest.worker.checkpoint import Stint
from stream_ingest.worker.course import Course, Services
from stream_ingest.worker.history import History, Status, new_instance
from stream_ingest.worker.identity import Identity
from stream_ingest.worker.journal import ROLE, Journal, relay_abandoned
from stream_ingest.worker.preflight import check_topics

_log = logging.getLogger(__name__)

_COMMIT_ROWS = 30_000
_COMMIT_BYTES = 8 * 2**20
_ERROR_BYTES = 200
_COMMIT_SECONDS = 1.0
_FILING_SECONDS = 60  # A killed archiver keeps its share of the topic until its session ends.


@dataclass
class FileReport:
    """Holds only what is committed, so it is true after a failure too."""

    name: str
    tally: Tally = field(default_factory=Tally)
    rows: int = 0
    line: int | None = None  # Where the last of those rows starts.
    rows_in_doubt: int = 0  # Those of a commit that was never answered.
    threshold: str = ""  # Why it stopped early, if it did.
    unreadable: str = ""
    is_done: bool = False


class Ingest:
    def __init__(self, config: Config, table: Table, transform: str | None, patience: float) -> None:
        """`patience` is the longest outage to wait out, in seconds. Raises SetupError."""
        self._config, self._table, self._transform, self._patience = config, table, transform, patience
        self._pipeline = Pipeline(table, Registry(config.schema_registry) if config.schema_registry else None)
        if isinstance(reader := self._pipeline.reader(transform), Fault):
            advice = reader.errors[0].hint if transform else "choose one with --transform"
            raise SetupError(f"table {table.full_name}: {reader.reason}; {advice}")
        self._started_ms = int(time.time() * 1000)
        self._is_delivering = self._is_interrupted = False
        self.reports: list[FileReport] = []
        self.causes = Causes()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Files are loaded within this, and on leaving it their rejects are filed."""
        config, table, store = self._config, self._table, Store(self._config.rejects)
        check_topics(msgspec.structs.replace(config, tables=[table]), inputs=False)
        with ExitStack() as cleanup:
            identity = Identity(config, ROLE)
            cleanup.callback(identity.release)
            relay_abandoned(config, table)
            self._journal = cleanup.enter_context(closing(Journal(config, table, identity.name)))
            self._persist(self._journal.open)
            stamp = Stamp(config.group, identity.name, new_instance())
            self._services = Services(config, stamp, self._journal.sender, store)
            status: Status = "failed"
            self._history = History(store, stamp, [table])
            cleanup.callback(lambda: self._history.close(status))
            archiver = Archiver(config, store, identity.name)
            archiver.start()
            cleanup.callback(archiver.stop)
            yield
            self._await_filing(archiver)
            if not any(report.unreadable for report in self.reports):
                status = "stopped" if any(report.threshold for report in self.reports) else "finished"

    def interrupt(self) -> None:
        """For a signal handler. A commit that is under way is finished first, so that the report is exact."""
        asked_before, self._is_interrupted = self._is_interrupted, True
        if asked_before or not self._is_delivering:
            raise RunError("interrupted")

    def load(self, file: BinaryIO, name: str, skip_rows: int, on_commit: Callable[[], None]) -> None:
        self.reports.append(report := FileReport(name))
        course = Course(self._services, self._pipeline, self._journal.output)
        for batches in _gather(self._read(file, report, course, skip_rows), eager=not file.seekable()):
            self._is_delivering = True
            while batches and not report.threshold:
                self._deliver(course, batches, report)
            self._is_delivering = False
            on_commit()
            if self._is_interrupted:
                raise RunError("interrupted")
            if report.threshold:
                report.unreadable = ""  # Reading had run ahead.
                return
        report.is_done = not report.unreadable

    def _read(self, file: BinaryIO, report: FileReport, course: Course, skip_rows: int) -> Iterator[Batch]:
        # Screened here, once, so that a batch that is tried again does not meet itself.
        duplicates, course.duplicates = course.duplicates, None
        try:
            for batch in self._pipeline.process_file(file, report.name, self._transform, self._started_ms):
                if duplicates:
                    duplicates.screen(batch)
                if (first := batch.numbers[0]) is not None:
                    for index in range(min(skip_rows - first, len(batch))):
                        batch.refuse(index, None)
                elif fault := batch.faults[0]:
                    report.unreadable = fault.reason
                yield batch
        except OSError as error:
            report.unreadable = error.strerror or str(error)
        except Outage as outage:
            report.unreadable = str(outage)

    def _deliver(self, course: Course, batches: list[Batch], report: FileReport) -> None:
        """Commit the first of the batches, or more, and take them off the list."""
        journal, threshold = self._journal, course.threshold
        delivered: list[Batch] = []
        attempted: Position | None = None

        def attempt() -> None:
            nonlocal attempted
            if journal.position is None:
                journal.open()
                if attempted and journal.position == attempted:
                    return
            attempted, report.rows_in_doubt, course.threshold = None, 0, copy.deepcopy(threshold)
            delivered.clear()
            deadline = time.monotonic() + _COMMIT_SECONDS
            for batch in batches:
                delivered.append(_copy_of(batch))
                if course.deliver(delivered[-1]) or time.monotonic() > deadline:
                    break
            attempted, report.rows_in_doubt = journal.next_position(), sum(map(_count_rows, delivered))
            journal.commit(attempted)

        self._persist(attempt)
        del batches[: len(delivered)]
        report.rows_in_doubt, report.threshold = 0, course.threshold.reason
        for batch in delivered:
            report.tally.count(batch)
            self.causes.add(batch)
            if rows := _count_rows(batch):
                report.rows, report.line = report.rows + rows, batch.origin(rows - 1).line
        _, run, instance = self._services.stamp
        stint = Stint(run, instance, len(self.reports), int(time.time()), report.tally + Tally())
        self._history.record(self._table, report.name, stint)

    def _persist(self, attempt: Callable[[], None]) -> None:
        backoff, deadline = Backoff(), time.monotonic() + self._patience
        while True:
            try:
                return attempt()
            except (KafkaException, Outage) as error:
                if isinstance(error, KafkaException):
                    failures.raise_if_final(error.args[0], consuming=False)
                outage = failures.classify(error, self._journal.abort()) or Outage("broker", "a commit was refused")
            if self._is_interrupted or time.monotonic() >= deadline:
                raise outage
            _log.warning("%s; trying again from the last commit", outage)
            time.sleep(backoff.fail())

    def _await_filing(self, archiver: Archiver) -> None:
        deadline = time.monotonic() + max(self._patience, _FILING_SECONDS)
        while not archiver.drain():
            if archiver.failure:
                raise archiver.failure
            if time.monotonic() > deadline:
                topic = self._config.rejects.topic
                raise RunError(f"rejects are not filed yet; they are safe on {topic}, and the next run files them")
            time.sleep(0.05)


def _gather(batches: Iterator[Batch], eager: bool) -> Iterator[list[Batch]]:
    """As many as make a commit. `eager` is for a pipe, whose next rows may be long in coming."""
    gathered: list[Batch] = []
    rows = size = 0
    for batch in batches:
        gathered.append(batch)
        rows, size = rows + len(batch), size + _held_bytes(batch)
        if eager or rows >= _COMMIT_ROWS or size >= _COMMIT_BYTES:
            yield gathered
            gathered, rows, size = [], 0, 0
    yield gathered


def _held_bytes(batch: Batch) -> int:
    faults = filter(None, (batch.faults | batch.warnings).values())
    return sum(map(len, batch.raws)) + _ERROR_BYTES * sum(len(fault.errors) for fault in faults)


def _copy_of(batch: Batch) -> Batch:
    """Delivery refuses rows and cuts the batch short, which another try must not inherit."""
    twin = copy.copy(batch)
    vars(twin).update({name: value.copy() for name, value in vars(batch).items() if isinstance(value, list | dict)})
    return twin


def _count_rows(batch: Batch) -> int:
    return 0 if batch.numbers[0] is None else len(batch)  # The one stands for the unreadable rest of a file.
