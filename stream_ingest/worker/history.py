"""Run history: a file per table and instance, in the reject store.

A worker's counts are committed with its offsets. Files keep them after the next owner of a partition has written
over that, so an owner carries its predecessors' counts along until it has saved them.
"""

import logging
import secrets
import threading
import time
from collections.abc import Iterable
from typing import Literal

import msgspec

from stream_ingest import metrics
from stream_ingest.config import Table
from stream_ingest.errors import Outage
from stream_ingest.moments import format_time
from stream_ingest.pipeline import Stamp
from stream_ingest.rejects.store import Store
from stream_ingest.worker.checkpoint import Stint

_log = logging.getLogger(__name__)

type Status = Literal["running", "finished", "stopped", "failed"]
type StintKey = tuple[str, str, int]

HEARTBEAT_SECONDS = 60
_RETRY_SECONDS = 5


class RunFile(msgspec.Struct):
    """Stored data: fields may only be added."""

    version: int
    run: str
    instance: str
    status: Status
    updated: str
    stints: list[tuple[str, Stint]]  # Each with its input: "topic/partition", or a file.


def new_instance() -> str:
    """Its start time leads, so that instances sort by age."""
    return "".join(filter(str.isdigit, format_time(time.time()))) + "-" + secrets.token_hex(3)


def history_folder(table: Table, group: str) -> str:
    return f"{table.folder}/runs/{group}"


def merge_stint(known: dict[StintKey, Stint], source: str, stint: Stint) -> bool:
    """A stint only grows, so of two reports the larger is the later. Says whether this one was news."""
    key = (source, stint.instance, stint.start)
    if news := key not in known or known[key].tally.processed < stint.tally.processed:
        known[key] = stint
    return news


class History:
    """Writes in the background, so that an outage of the store holds up no row."""

    def __init__(
        self, store: Store, stamp: Stamp, tables: Iterable[Table], heartbeat: float = HEARTBEAT_SECONDS
    ) -> None:
        self._store, self._stamp, self._heartbeat = store, stamp, heartbeat
        self._tables = {table.full_name: table for table in tables}
        self._stints: dict[str, dict[StintKey, Stint]] = {name: {} for name in self._tables}
        self._saved: dict[str, dict[StintKey, Stint]] = {name: {} for name in self._tables}
        self._statuses: dict[str, Status] = dict.fromkeys(self._tables, "running")
        self._wake = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._keep_saving, name="history", daemon=True)
        self._thread.start()

    def record(self, table: Table, source: str, stint: Stint) -> None:
        """Note counts that are committed."""
        if merge_stint(self._stints[table.full_name], source, stint) and stint.instance != self._stamp.instance:
            self._wake.set()

    def is_saved(self, table: Table, source: str, stint: Stint) -> bool:
        saved = self._saved[table.full_name].get((source, stint.instance, stint.start))
        return saved is not None and saved.tally.processed >= stint.tally.processed

    def close(self, status: Status, stopped: Iterable[Table] = ()) -> None:
        """`stopped` are the tables that a threshold stopped."""
        self._statuses = dict.fromkeys(self._tables, status) | {table.full_name: "stopped" for table in stopped}
        self._closing = True
        self._wake.set()
        self._thread.join(_RETRY_SECONDS)

    def _keep_saving(self) -> None:
        while True:
            self._wake.clear()
            last, pause = self._closing, self._heartbeat
            try:
                for name in self._tables:
                    self._save(name)
            except Outage as outage:
                metrics.RETRIES.labels("store").inc()
                _log.warning("run history is not saved yet: %s", outage)
                pause = _RETRY_SECONDS
            if last:
                return
            self._wake.wait(pause)

    def _save(self, name: str) -> None:
        group, run, instance = self._stamp
        status, stints = self._statuses[name], self._stints[name].copy()
        listed = [(source, stint) for (source, _, _), stint in stints.items()]
        file = RunFile(1, run, instance, status, format_time(time.time()), listed)
        self._store.put(f"{history_folder(self._tables[name], group)}/{instance}.json", msgspec.json.encode(file))
        self._saved[name] = stints
