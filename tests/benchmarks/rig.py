"""What the benchmarks of one run share: their size, and servers that start when first needed."""

import tempfile
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from confluent_kafka.admin import NewTopic

from tests.benchmarks.topics import end_offsets
from tests.services import S3, Kafka, Postgres, wait_until


class _Broker(Kafka):
    def create(self, names, partitions=1, config=None):
        """Asks for each topic's metadata anew, as the client would go on trusting an early answer with no leaders."""
        config = {name: str(value) for name, value in (config or {}).items()}
        for future in self.admin.create_topics([NewTopic(name, partitions, config=config) for name in names]).values():
            future.result()

        def has_leaders(name):
            found = self.admin.list_topics(name, timeout=30).topics[name].partitions.values()
            return sum(partition.leader >= 0 for partition in found) == partitions

        wait_until(lambda: all(map(has_leaders, names)), what="the topics' leaders", interval=0.02)
        end_offsets(self, names, partitions)  # Until they answer.
        return names


class Rig(ExitStack):
    def __init__(self, scale=1.0):
        super().__init__()
        self.scale = scale

    def scaled(self, full, least=1):
        return max(least, round(full * self.scale))

    @cached_property
    def kafka(self):
        # Deleted topics go at once, so that writing them to disk does not disturb a later case.
        return self.enter_context(_Broker(full_jit=True, settings={"log.segment.delete.delay.ms": 100}))

    @cached_property
    def s3(self):
        return self.enter_context(S3())

    @cached_property
    def postgres(self):
        return self.enter_context(Postgres())


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="stream-ingest-bench-") as folder:
        yield Path(folder)
