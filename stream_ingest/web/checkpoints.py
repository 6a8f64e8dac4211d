"""The counts committed with the group's offsets, fetched aside so that a silent broker holds up no page."""

import threading
from time import monotonic

from stream_ingest.config import Config
from stream_ingest.errors import Outage, SetupError
from stream_ingest.jobs.runs import Checkpoints, read_checkpoints

_FRESH_SECONDS = 2
_WAIT_SECONDS = 1.5


class LiveCheckpoints:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._fetch: threading.Thread | None = None
        self._started = 0.0
        self._latest: Checkpoints | None = None
        self._away = False

    def get(self) -> Checkpoints | None:
        """None while the broker does not answer. Once it has kept a page waiting, the next ones do not wait."""
        with self._lock:
            if self._fetch is None or (not self._fetch.is_alive() and monotonic() - self._started > _FRESH_SECONDS):
                self._fetch = threading.Thread(target=self._refresh, name="checkpoints", daemon=True)
                self._started = monotonic()
                self._fetch.start()
            fetch = self._fetch
        if not self._away:
            fetch.join(_WAIT_SECONDS)
            self._away = fetch.is_alive() or self._latest is None
        return None if self._away else self._latest

    def _refresh(self) -> None:
        try:
            self._latest = read_checkpoints(self._config)
        except Outage, SetupError:
            self._latest = None
        self._away = self._latest is None
