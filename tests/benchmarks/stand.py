"""A deployment set up for one case, and the checks that all of its input was accounted for."""

import time
from contextlib import ExitStack, contextmanager

import msgspec

from stream_ingest.rejects.index import Entry
from tests.benchmarks import topics
from tests.benchmarks.case import Counts
from tests.benchmarks.report import Wrong, expect
from tests.benchmarks.rig import scratch
from tests.services import Deployment
from tests.services.registry import SchemaRegistry


def watch(process, what, condition, interval=0.05, seconds=120):
    """Wait for a condition, failing with the program's log if it ends or stalls first."""
    deadline = time.monotonic() + seconds
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            state = "stalled" if process.returncode is None else f"exited with {process.returncode}"
            raise Wrong(f"{state} before {what}:\n{process.log()[-3000:]}")
        time.sleep(interval)


class Stand(Deployment):
    def __init__(self, kafka, folder, case, input_config):
        super().__init__(kafka, folder, topics.PARTITIONS)
        self.case = case
        self.partitions = topics.PARTITIONS if case.tables == 1 else 1
        roomy = {"max.message.bytes": topics.LARGEST_MESSAGE}
        self.inputs = kafka.topics(["raw"] * case.tables, self.partitions, roomy | input_config)
        self.outputs = [self.output_topic] if case.tables == 1 else kafka.topics(["typed"] * case.tables)
        self.all_topics = {self.input_topic, self.output_topic, self.rejects_topic, *self.inputs, *self.outputs}
        self.registry = None
        self._filed = {}

    def set_up(self, table=None, **settings):
        """Write the config. Whatever the arguments leave out is the product's default."""
        files = [file.name for file in self.case.write_transforms(self.folder)]
        tables = [
            {"project": "web", "name": f"requests{number or ''}", "topics": [source], "output_topic": output}
            | {"transforms": files}
            | (table or {})
            for number, (source, output) in enumerate(zip(self.inputs, self.outputs, strict=True))
        ]
        registry = self.registry and {"url": self.registry.url}
        self.configure(self.case.transforms[0], tables=tables, schema_registry=registry, **settings)

    def feed(self, feeder, messages, repeats=1):
        """Give each table an equal stretch of the messages."""
        share = -(-len(messages) // len(self.inputs))
        labels = self.case.label and list(map(self.case.label, range(share)))
        if labels and self.partitions > 1:  # So that neighbours within a partition have neighbouring labels.
            labels = [labels[number // self.partitions] for number in range(share)]
        for _ in range(repeats):
            for number, topic in enumerate(self.inputs):
                feeder.send(topic, messages[number * share : (number + 1) * share], self.partitions, labels)
        feeder.flush()

    def counted(self):
        """What the worker's metrics say. Asking costs it a few milliseconds."""
        metrics = self.metrics()
        rows = (metrics.total("rows_total", outcome=outcome) for outcome in ("published", "rejected"))
        return Counts(*map(int, rows), int(metrics.total("nulled_columns_total")))

    def filed(self):
        """How many records are in the store's files, by its index."""
        for path in self.store_folder.glob("_index/**/*.json"):
            if path not in self._filed:
                files = msgspec.json.decode(path.read_bytes(), type=Entry).files
                self._filed[path] = sum(tally.count for file in files for tally in file.tallies)
        return sum(self._filed.values())

    def await_rows(self, worker, wanted, in_kafka=True):
        """Until the rows are committed. Offsets cost the worker nothing, so they are watched first."""
        if in_kafka:
            least = wanted.rows + wanted.nulled
            sizes = (self.outputs, self.partitions), ([self.rejects_topic], topics.PARTITIONS)
            watch(worker, "its rows were out", lambda: sum(topics.end_offsets(self.kafka, *s) for s in sizes) >= least)
        watch(worker, "its rows were committed", lambda: self.counted().rows >= wanted.rows, interval=0.1)

    def await_files(self, worker, wanted):
        watch(worker, "its rejects were filed", lambda: self.filed() >= wanted.rejected + wanted.nulled, interval=0.1)

    def check_output(self, wanted):
        expect("rows in the output", topics.count_messages(self.kafka, self.outputs), wanted.published)

    def check_files(self, wanted):
        expect("rejects and warnings filed", self.filed(), wanted.rejected + wanted.nulled)


@contextmanager
def open_stand(rig, case, input_config=None):
    with ExitStack() as stack:
        stand = Stand(rig.kafka, stack.enter_context(scratch()), case, input_config or {})
        stack.callback(topics.delete, rig.kafka, stand.all_topics)
        stack.enter_context(stand)
        if case.avro_schema:
            stand.registry = stack.enter_context(SchemaRegistry())
            expect("the schema's id", stand.registry.register("requests-value", case.avro_schema), 1)
        yield stand
