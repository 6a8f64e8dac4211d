"""One deployment of stream-ingest, driven as its operator would: a config file, commands, topics and a store."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
import uuid
from collections import defaultdict
from pathlib import Path

import obstore.store
from prometheus_client.parser import text_string_to_metric_families

from tests.services.process import Process, free_port

COMMAND = [sys.executable, "-m", "stream_ingest"]


def to_toml(settings):
    """None leaves a key out."""

    def spell(value):
        if isinstance(value, dict):
            return "{" + ", ".join(pairs(value)) + "}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(map(spell, value)) + "]"
        return json.dumps(value, ensure_ascii=False, default=str)

    def pairs(table):
        return [f"{spell(key)} = {spell(value)}" for key, value in table.items() if value is not None]

    return "\n".join(pairs(settings)) + "\n"


class Metrics(list):
    """The samples of one scrape."""

    def total(self, name, **labels):
        """The sum of the samples with these labels. `name` may leave out the `stream_ingest_` prefix."""
        names = (name, f"stream_ingest_{name}")
        return sum(sample.value for sample in self if sample.name in names and labels.items() <= sample.labels.items())


class Deployment:
    """The table web.requests, with topics and a group of its own. Leaving `with` kills what it started."""

    table = "web.requests"

    def __init__(self, kafka, folder, partitions=1):
        self.kafka = kafka
        self.folder = Path(folder)
        self.group = f"group-{uuid.uuid4().hex[:8]}"
        self.config_file = self.folder / "stream-ingest.toml"
        self.transform_file = self.folder / "transform.json"
        self.store_folder = self.folder / "store"
        self.input_topic, self.output_topic, self.rejects_topic = kafka.topics(["in", "out", "rejects"], partitions)
        self.environment = {}
        self.settings = {}
        self.workers = []
        self._metrics_ports = defaultdict(free_port)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.stop(signal.SIGKILL)

    def configure(self, transform, table=None, **settings):
        """Write the transform and the config. A section in `settings` adds to the usual one; None removes a key."""
        self.write_transform(transform)
        usual_table = {"project": "web", "name": "requests", "transforms": [self.transform_file.name]}
        usual_table |= {"topics": [self.input_topic], "output_topic": self.output_topic}
        self.settings = {
            "group": self.group,
            "kafka": {"bootstrap.servers": self.kafka.brokers},
            "rejects": {"url": str(self.store_folder), "topic": self.rejects_topic},
            "metrics": {"listen": self.metrics_address()},
            "tables": [usual_table | (table or {})],
        }
        for name, value in settings.items():
            self.settings[name] = self.settings.get(name, {}) | value if isinstance(value, dict) else value
        self.config_file.write_text(to_toml(self.settings), encoding="utf-8")
        return self

    def write_transform(self, transform):
        staged = self.transform_file.with_suffix(".new")
        staged.write_text(json.dumps(transform))
        staged.replace(self.transform_file)

    def produce(self, messages):
        self.kafka.produce(self.input_topic, messages)

    def cli(self, *arguments, timeout=120, **options):
        """Run a command in the deployment's folder, where it finds the config by itself."""
        options = {"cwd": self.folder, "env": os.environ | self.environment, "text": True} | options
        return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, timeout=timeout, **options)

    def start(self, *arguments, host=None):
        """Start `run`. Each `host` stands for another machine, with its own identity and metrics port."""
        config_file = self.config_file
        if host:
            config_file = self.folder / f"stream-ingest.{host}.toml"
            settings = self.settings | {"host": host, "metrics": {"listen": self.metrics_address(host)}}
            config_file.write_text(to_toml(settings), encoding="utf-8")
        command = [*COMMAND, "run", "-c", config_file, *map(str, arguments)]
        log_file = self.folder / f"worker-{len(self.workers)}.log"
        self.workers.append(Process(command, log_file, cwd=self.folder, env=os.environ | self.environment))
        return self.workers[-1]

    def drain(self, *arguments, timeout=120):
        """Run until the input is consumed and its rejects are filed. Returns the ended process, for its `log()`."""
        worker = self.start("--drain", *arguments)
        if code := worker.wait(timeout):
            raise AssertionError(f"run --drain exited with {code}:\n{worker.log()[-4000:]}")
        return worker

    def rows(self):
        """The committed rows, parsed. Tombstones are left out."""
        values = (message.value() or b"" for message in self.kafka.stream(self.output_topic))
        return [json.loads(line) for value in values for line in value.splitlines()]

    def rejects(self):
        """The reject records on the topic, parsed: rejected, nulled and replayed alike."""
        records = (json.loads(message.value()) for message in self.kafka.stream(self.rejects_topic))
        return [record for record in records if "outcome" in record]

    def files(self):
        """The reject files, parsed, by their path in the store."""
        url, options = self.settings["rejects"]["url"], self.settings["rejects"].get("options", {})
        if "://" in url:
            store = obstore.store.from_url(url, **options)
        else:
            store = obstore.store.LocalStore(self.folder / url, mkdir=True)
        paths = sorted(entry["path"] for entry in store.list().collect())
        return {path: json.loads(bytes(store.get(path).bytes())) for path in paths if "/unknown/" in path}

    def metrics_address(self, host=None):
        return f"127.0.0.1:{self._metrics_ports[host]}"

    def get(self, path, host=None):
        """The status and text of a page on the metrics port; (0, "") while nothing listens."""
        try:
            with urllib.request.urlopen(f"http://{self.metrics_address(host)}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metrics(self, host=None):
        """Empty while nothing listens."""
        families = text_string_to_metric_families(self.get("/metrics", host)[1])
        return Metrics(sample for family in families for sample in family.samples)
