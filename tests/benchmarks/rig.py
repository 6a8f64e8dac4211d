"""What the benchmarks of one run share: their size, and servers that start when first needed."""

import tempfile
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from tests.services import S3, Kafka, Postgres


class Rig(ExitStack):
    def __init__(self, scale=1.0):
        super().__init__()
        self.scale = scale

    def scaled(self, full, least=1):
        return max(least, round(full * self.scale))

    @cached_property
    def kafka(self):
        # Deleted topics go at once, so that writing them to disk does not disturb a later case.
        return self.enter_context(Kafka(full_jit=True, settings={"log.segment.delete.delay.ms": 100}))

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
