"""Puts the records of overlapping files in time order, holding only those files that overlap."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from operator import attrgetter

from stream_ingest.model import Reject

_time = attrgetter("time")


def in_time_order(files: Iterable[tuple[str, list[Reject]]], oldest_first: bool) -> Iterator[list[Reject]]:
    """Each file comes with a time that neither its records nor a later file's come before, in the order asked for.

    Records of the same time keep the order of their files, so any number of them can pass without piling up.
    """
    waiting: list[list[Reject]] = []
    for bound, records in files:
        waiting.append(sorted(records, key=_time))
        ready: list[Reject] = []
        for run in waiting:
            if oldest_first:
                part = slice(bisect_right(run, bound, key=_time))
                ready += run[part]
            else:
                part = slice(bisect_left(run, bound, key=_time), None)
                ready += run[part][::-1]
            del run[part]
        waiting = [run for run in waiting if run]
        if ready:
            yield sorted(ready, key=_time, reverse=not oldest_first)
    if rest := [record for run in waiting for record in (run if oldest_first else run[::-1])]:
        yield sorted(rest, key=_time, reverse=not oldest_first)
