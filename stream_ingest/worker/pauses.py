"""Ending a threshold's pause. `resume` leaves a marker in the store, where the partition's owner finds it."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from stream_ingest.config import Table
from stream_ingest.rejects.store import Store
from stream_ingest.worker.checkpoint import Pause
from stream_ingest.worker.lane import Lane


def marker_key(table: Table, group: str, pause: Pause) -> str:
    return f"{table.folder}/resumes/{group}/{pause.id}"


class ResumeWatch:
    """Looks in the background, so that an outage of the store holds up no other partition."""

    def __init__(self, store: Store, group: str) -> None:
        self._store, self._group = store, group
        self._pool = ThreadPoolExecutor(1, "resumes")
        self._lookups: dict[str, Future[bytes | None]] = {}
        self.standing: set[str] = set()  # Pauses that have been looked up at least once, and not found ended.

    def ended(self, lanes: Iterable[Lane]) -> list[Lane]:
        found, lookups = [], {}
        for lane in lanes:
            if not (pause := lane.pause):
                continue
            lookup = self._lookups.get(pause.id)
            if lookup and lookup.done():
                if not lookup.exception() and lookup.result() is not None:
                    self.standing.discard(pause.id)
                    found.append(lane)
                    continue
                self.standing.add(pause.id)
                lookup = None
            key = marker_key(lane.route.table, self._group, pause)
            lookups[pause.id] = lookup or self._pool.submit(self._store.get, key)
        self._lookups = lookups
        return found

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
