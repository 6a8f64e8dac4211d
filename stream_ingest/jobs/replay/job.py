"""Replay: stored rejects go through the transform again, and each row is published once.

1. Take the table's transactional id. A rival can commit nothing from here on, and its open transaction is settled.
2. Have a database send again any marks that it committed and Kafka did not, and fence it too.
3. File the rejects topic to its end. The store now has every mark, so none can be missed between the two.
4. Read the unmarked rejects, and commit their rows and marks together.

The id is taken once. After any failure the replay ends, because its view of the marks may be out of date.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain

import msgspec
from confluent_kafka import KafkaError, KafkaException

from stream_ingest import clients
from stream_ingest.config import Config
from stream_ingest.errors import Outage, RunError, SetupError
from stream_ingest.jobs.replay.filing import BackgroundFiling, file_now
from stream_ingest.jobs.replay.plan import Plan, in_chunks, replay_name
from stream_ingest.jobs.replay.read_ahead import ReadAhead
from stream_ingest.jobs.replay.report import Report
from stream_ingest.jobs.replay.retrial import Retrial
from stream_ingest.model import Reject
from stream_ingest.outputs import Position, Sender, new_output
from stream_ingest.pipeline import Stamp
from stream_ingest.rejects.filter import Filter
from stream_ingest.rejects.marks import mark_key
from stream_ingest.rejects.search import Search
from stream_ingest.rejects.topic import encode_for_topic, replay_mark
from stream_ingest.rejects.unfiled import read_unfiled
from stream_ingest.worker.assignment import committed_positions
from stream_ingest.worker.checkpoint import Stint, new_checkpoint, read_checkpoint
from stream_ingest.worker.failures import classify
from stream_ingest.worker.history import History, Status, new_instance
from stream_ingest.worker.preflight import check_topics

_log = logging.getLogger(__name__)

_FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)
_PROBE_SECONDS = 2
_TRANSACTION_SECONDS = 0.5
_WORTH_A_PROCESS = 20_000  # Marks.


class _Failed(RunError):
    """A transaction was aborted, and not because another replay holds the id."""


class Replay:
    def __init__(self, plan: Plan, search: Search) -> None:
        self._plan, self._search = plan, search
        self._config = msgspec.structs.replace(plan.config, tables=[plan.table])
        self._name = replay_name(plan.config, plan.table)
        self._stamp = Stamp(plan.config.group, self._name, new_instance())
        self.report = Report(plan.table.full_name)  # Only what is committed, so it holds after a failure too.

    def run(self, stop: threading.Event, progress: Callable[[Report], None] = lambda _: None) -> None:
        """Raises Outage, RunError or SetupError."""
        config, store = self._config, self._search.store
        status: Status = "failed"
        cluster = clients.connect(config)
        check_topics(config, inputs=False, cluster=cluster)
        with ExitStack() as cleanup:
            self._sender = cleanup.enter_context(closing(self._take_id(cluster)))
            self._consumer = cleanup.enter_context(closing(clients.new_consumer(config, self._name)))
            self._output = cleanup.enter_context(closing(new_output(config, self._plan.table, self._sender)))
            self._keeper = self._output  # Of the position.
            if self._plan.configured.postgres and not self._plan.table.postgres:
                # The rows go elsewhere this time, but the database may hold the marks of a replay that was cut short.
                self._keeper = cleanup.enter_context(closing(new_output(config, self._plan.configured, self._sender)))
            self._history = History(store, self._stamp, config.tables)
            cleanup.callback(lambda: self._history.close(status))
            status = self._work(stop, progress)

    def _take_id(self, cluster: clients.Cluster) -> Sender:
        try:
            (sender := Sender(self._config, self._name)).connect(cluster)
        except SetupError as refusal:
            if self._config.delivery == "exactly-once":
                raise
            _log.warning("replaying without transactions, so a crash or a second replay can repeat rows: %s", refusal)
            (sender := Sender(self._config, None)).connect(cluster)
        return sender

    def _work(self, stop: threading.Event, progress: Callable[[Report], None]) -> Status:
        config, store = self._config, self._search.store
        try:
            self._recover()
        except _Failed:  # A rival that Kafka has fenced can still commit to a database, but only once.
            self._recover()
        file_now(config, store)
        retrial = Retrial(self._plan, self._output.load)
        # A worker may file this replay's own new rejects while it is still reading.
        older = (reject for reject in self._plan.rejects(self._search) if reject.instance != self._stamp.instance)
        with closing(BackgroundFiling(config)) as filing, closing(ReadAhead(in_chunks(older))) as chunks:
            while not stop.is_set() and (first := chunks.wait()):
                self._publish(retrial, chain([first], chunks.during(_TRANSACTION_SECONDS)))
                progress(self.report)
                if self.report.replayed.total() >= _WORTH_A_PROCESS:
                    filing.start()
            filing.finish()
        try:
            if self.report.replayed:
                file_now(config, store)
        except Outage as outage:
            _log.warning("%s; the marks are committed, and the next worker or replay files them", outage)
        return "stopped" if stop.is_set() else "finished"

    def _recover(self) -> None:
        """The position counts transactions. Kafka keeps it as an offset of the rejects topic, in a group of its own."""
        with self._transaction():
            [found] = committed_positions(self._consumer, [(self._config.rejects.topic, 0)])
            position = self._keeper.recover(found._replace(topic=self._name))
            self._count, self._earlier = max(position.offset, 0), read_checkpoint(position.metadata).stints
            if self._plan.configured.postgres:
                self._commit(self._earlier)  # The database is fenced by a change of position.
        for stint in self._earlier:
            self._history.record(self._plan.table, self._name, stint)

    def _publish(self, retrial: Retrial, chunks: Iterable[list[Reject]]) -> None:
        table, done = self._plan.table, Report(self.report.table)
        room = self._sender.room(self._config.rejects.topic)
        with self._transaction():
            for batch, settled in chain.from_iterable(retrial.attempt(chunk, done) for chunk in chunks):
                records = [*map(replay_mark, settled), *batch.rejects(self._stamp)]
                self._output.send(batch, encode_for_topic(records, room, self._search.store))
            stint = Stint(self._name, self._stamp.instance, 0, int(time.time()), self.report.rows + done.rows)
            self._commit([*(s for s in self._earlier if not self._history.is_saved(table, self._name, s)), stint])
        self.report.add(done)
        self._history.record(table, self._name, stint)

    def _commit(self, stints: list[Stint]) -> None:
        checkpoint = msgspec.structs.replace(new_checkpoint(), stints=list(stints))
        self._count += 1
        position = Position(self._name, 0, self._count, checkpoint.encode())
        self._keeper.commit([position])
        offset = position._replace(topic=self._config.rejects.topic)
        self._sender.commit([offset], self._consumer, self._consumer.consumer_group_metadata())
        self._keeper.settle()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            yield
        except (KafkaException, Outage) as error:
            self._keeper.abort()
            failed_delivery = self._sender.abort()
            causes = [error.args[0], failed_delivery] if isinstance(error, KafkaException) else []
            if any(cause and (cause.code() in _FENCED or "fenced" in cause.str()) for cause in causes):
                raise RunError(
                    f"another replay of {self.report.table} took over, or this one stalled until its transaction "
                    "expired; no row was published twice, and running it again picks up whatever is left"
                ) from error
            raise _Failed(f"{classify(error, failed_delivery) or error}; run it again to replay the rest") from error
        except BaseException:
            self._keeper.abort()
            self._sender.abort()
            raise


def unfiled_records(config: Config, wanted: Filter) -> tuple[set[str], int] | None:
    """For a dry run: the marks on the topic's unfiled end, and how many wanted rejects are there. None if unknown."""
    marks: set[str] = set()
    waiting: set[str] = set()
    with suppress(KafkaException, Outage, RunError):
        clients.new_admin(config).list_topics(timeout=_PROBE_SECONDS)
        for record in read_unfiled(config):
            if record.outcome == "replayed":
                marks.add(mark_key(record))
            elif wanted.matches(record):
                waiting.add(mark_key(record))
        return marks, len(waiting - marks)
    return None
