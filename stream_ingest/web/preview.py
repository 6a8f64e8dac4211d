"""What replay would fix now: a dry run that is cut off, so that a page cannot set off unbounded work."""

import threading
from collections.abc import Iterator
from itertools import islice
from time import monotonic
from typing import NamedTuple

from stream_ingest.config import Table
from stream_ingest.jobs.replay.plan import Changes, Plan, in_chunks
from stream_ingest.jobs.replay.report import Report
from stream_ingest.jobs.replay.retrial import rehearse
from stream_ingest.model import Reject
from stream_ingest.rejects.filter import Filter
from stream_ingest.rejects.search import Search

MOST_REJECTS = 5000
_MOST_SECONDS = 3
_CHUNK = 1000

_one_at_a_time = threading.Lock()


class Preview(NamedTuple):
    report: Report
    is_whole: bool


def preview_table(search: Search, table: Table, wanted: Filter) -> Preview:
    """Tries the newest rejects. Transforms are read from disk each time, so that reloading the page tests an edit."""
    with _one_at_a_time:
        plan = Plan(search.config, table, wanted, Changes())
        rejects, deadline = plan.rejects(search, oldest_first=False), monotonic() + _MOST_SECONDS

        chunks = in_chunks(islice(rejects, MOST_REJECTS), _CHUNK)

        def in_time() -> Iterator[list[Reject]]:
            while monotonic() < deadline and (chunk := next(chunks, None)):
                yield chunk

        return Preview(rehearse(plan, in_time()), next(chunks, None) is None and next(rejects, None) is None)


def preview_reject(search: Search, table: Table, reject: Reject) -> Report:
    with _one_at_a_time:
        return rehearse(Plan(search.config, table, Filter(), Changes()), [[reject]])
