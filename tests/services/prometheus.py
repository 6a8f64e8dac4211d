"""A Prometheus that scrapes the given addresses several times a second."""

import json
import urllib.parse
import urllib.request

from tests.services.process import program
from tests.services.server import Server

_INSTALL = "Prometheus (Debian: prometheus)"


def promtool():
    return program("promtool", _INSTALL)


class Prometheus(Server):
    def __init__(self, targets, rule_files=()):
        super().__init__()
        self._config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "1s"},
            "rule_files": [str(file) for file in rule_files],
            "scrape_configs": [{"job_name": "stream-ingest", "static_configs": [{"targets": list(targets)}]}],
        }

    def prepare(self):
        (self.folder / "prometheus.yml").write_text(json.dumps(self._config))
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        return [program("prometheus", _INSTALL), *options, f"--web.listen-address=127.0.0.1:{self.port}"], {}

    def ready(self):
        try:
            self.api("query", query="1")
        except OSError:
            return False
        return True

    def api(self, endpoint, **parameters):
        url = f"http://127.0.0.1:{self.port}/api/v1/{endpoint}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url, timeout=10) as response:
            return json.load(response)["data"]

    def query(self, expression):
        """The value of each series that the expression gives now."""
        return [float(series["value"][1]) for series in self.api("query", query=expression)["result"]]
