"""The real worker, on librdkafka's built-in cluster and a local folder."""

import itertools
import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import Producer
from prometheus_client import REGISTRY

from stream_ingest.config import load_config
from stream_ingest.jobs.demo import traffic
from stream_ingest.worker.health import Pulse
from stream_ingest.worker.signals import Controls
from stream_ingest.worker.span import Span
from stream_ingest.worker.worker import Worker

_INPUT = "requests.raw"
_ROWS_PER_TICK = 100
_TICK_SECONDS = 0.05
_CONFIG = """\
# The demo's broker lives only as long as the demo. The reject files stay, and `rejects` commands read them.
group = "demo"

[kafka]
"bootstrap.servers" = {brokers}

[kafka.consumer]
"group.protocol" = "consumer"
"fetch.wait.max.ms" = 50

[rejects]
url = "rejects"
flush_seconds = 3

[[tables]]
project = "web"
name = "requests"
topics = ["requests.raw"]
output_topic = "requests"
transforms = ["requests.json"]
"""


class Counts(NamedTuple):
    sent: int
    published: int
    rejected: int
    files: int


class Demo:
    """Runs while its `with` block does."""

    def __init__(self, folder: Path, controls: Controls) -> None:
        self.folder, self._controls = folder, controls
        self.config_file = folder / "stream-ingest.toml"
        self._feeder = Producer({"test.mock.num.brokers": 1, "logger": logging.getLogger("librdkafka")})
        for topic in (_INPUT, "requests", "demo.rejects"):  # Asking about a topic creates it.
            [broker] = self._feeder.list_topics(topic, timeout=10).brokers.values()
        self.config_file.write_text(_CONFIG.format(brokers=json.dumps(f"{broker.host}:{broker.port}")))
        (folder / "requests.json").write_bytes(files(__name__).joinpath("requests.json").read_bytes())
        (folder / "sample.jsonl").write_bytes(b"".join(map(_as_line, itertools.islice(traffic.messages(1), 300))))
        self.config = load_config(self.config_file)
        self._sent = 0
        self._feeding = threading.Event()
        self._worker_controls = Controls()

    def __enter__(self) -> Demo:
        worker = Worker(self.config, "demo.0", Span(), self._worker_controls, Pulse())
        self._threads = ThreadPoolExecutor(2)
        self._feeding.set()
        # The embedded broker forgets the counts that a transaction commits, so run history is saved often.
        self._working, self._fed = self._threads.submit(worker.run, heartbeat=2), self._threads.submit(self._feed)
        return self

    def __exit__(self, *_: object) -> None:
        self._feeding.clear()
        self._worker_controls.stop.set()
        self._threads.shutdown()
        self._working.result()

    @property
    def is_running(self) -> bool:
        return not self._working.done() and not self._controls.stop.is_set()

    def counts(self) -> Counts:
        def value(name: str, **labels: str) -> int:
            table = {"project": "web", "table": "requests"}
            return int(REGISTRY.get_sample_value(f"stream_ingest_{name}_total", table | labels) or 0)

        rows = (value("rows", outcome=outcome) for outcome in ("published", "rejected"))
        return Counts(self._sent, next(rows), next(rows), value("reject_files"))

    def finish(self) -> None:
        """Stop the traffic, and wait for the worker to catch up."""
        self._feeding.clear()
        self._fed.result()
        deadline = time.monotonic() + 15
        while not self._working.done() and time.monotonic() < deadline and sum(self.counts()[1:3]) < self._sent:
            time.sleep(_TICK_SECONDS)

    def _feed(self) -> None:
        messages = traffic.messages(1)
        while self._feeding.is_set():
            for message in itertools.islice(messages, _ROWS_PER_TICK):
                self._feeder.produce(_INPUT, message)
            self._sent += _ROWS_PER_TICK
            self._feeder.flush(5)
            time.sleep(_TICK_SECONDS)


def _as_line(message: bytes) -> bytes:
    return message + b"\n" if message.startswith(b"{") else b""
