"""Stored rejects tried again. Each is either *settled*, and gets a mark, or still fails and is left as it is."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from itertools import chain, filterfalse, islice, pairwise
from operator import attrgetter, countOf

from stream_ingest import jsontext
from stream_ingest.jobs.replay.plan import Plan
from stream_ingest.jobs.replay.report import SAMPLES, Report, cause_of
from stream_ingest.model import Fault, Headers, Reject, to_text, whole_fault
from stream_ingest.pipeline import UNREADABLE_HEADERS, Batch, DuplicateWindow
from stream_ingest.pipeline.sources import StoredOrigins

REPLAY_HEADER = "x-stream-ingest-replayed"

_AT_ONCE = 1000
_raw, _stage = attrgetter("raw"), attrgetter("stage")
_place = attrgetter("origin.topic", "origin.file", "origin.partition", "origin.offset", "origin.row")
_MARKED: Headers = [(REPLAY_HEADER, b"true")]  # The same on every row, so that rows can still share a message.
_NO_BYTES = whole_fault(
    "parse", "MALFORMED_RECORD", "its bytes were not kept", "the file was too large, or partly loaded; ingest the rest"
)


class Retrial:
    def __init__(self, plan: Plan, load: Callable[[Batch], None] = lambda _: None) -> None:
        """`load` stages a batch in the output, which may refuse rows."""
        self._plan, self._load = plan, load
        self._keyed = any(document.unique_key for document in plan.pipeline.documents)
        self._windows: defaultdict[object, DuplicateWindow] = defaultdict(
            lambda: DuplicateWindow(plan.table.duplicate_window)
        )
        self._dropped = {*plan.table.drop_headers, UNREADABLE_HEADERS[0][0], REPLAY_HEADER}

    def attempt(self, rejects: list[Reject], report: Report) -> Iterator[tuple[Batch, list[Reject]]]:
        """Each loaded batch, with the rejects that it settles. The faults left in it are new rejects."""
        causes = Counter(map(cause_of, rejects))
        report.tried += causes
        report.replayed += causes  # Each that still fails is taken off again.
        if not all(map(_raw, rejects)):
            for reject in filterfalse(_has_bytes, rejects):
                _count_failure(report, reject, _NO_BYTES)
            rejects = list(filter(_has_bytes, rejects))
        rejects = _in_input_order(rejects)
        parts: defaultdict[tuple[object, ...], list[Reject]] = defaultdict(list)
        if self._keyed:
            for reject in rejects:
                # A duplicate is here because it was asked for.
                parts[() if reject.code == "DUPLICATE_ROW" else _place(reject)[:3]].append(reject)
        else:
            parts[()] = rejects
        for source, part in parts.items():
            for start in range(0, len(part), _AT_ONCE):
                window = self._windows[source] if source else None
                yield from self._attempt(part[start : start + _AT_ONCE], window, report)

    def _attempt(
        self, rejects: list[Reject], window: DuplicateWindow | None, report: Report
    ) -> Iterator[tuple[Batch, list[Reject]]]:
        batches = self._plan.pipeline.process_rejects(rejects, self._plan.transform)
        # An envelope that turns out to be empty gives no batch, and still needs its mark.
        first = next(batches, None) or Batch(self._plan.table, StoredOrigins([]))
        # A copy, because the pipeline goes on choosing transforms by the headers that came in.
        outgoing = copy(first.source)
        outgoing.headers = [self._outgoing(headers) if headers else _MARKED for headers in outgoing.headers]
        start, spanning = 0, set()
        for batch, following in pairwise(chain((first,), batches, (None,))):
            assert batch is not None
            batch.source = outgoing
            end = following.carriers[0] if following else len(rejects)
            if following and batch.carriers[-1] == end:
                spanning.add(end)
            if window:
                window.screen(batch)
            self._load(batch)
            failing = _set_aside_failing(batch, rejects, spanning, report)
            settled = [rejects[at] for at in range(start, end) if at not in failing] if failing else rejects[start:end]
            report.refused_before += countOf(map(_stage, settled), "load")
            report.samples += jsontext.of_rows(islice(filter(None, batch.rows), SAMPLES - len(report.samples)))
            yield batch, settled
            start = end

    def _outgoing(self, headers: Headers) -> Headers:
        return [header for header in headers if header[0] not in self._dropped] + _MARKED


def rehearse(plan: Plan, chunks: Iterable[list[Reject]]) -> Report:
    """A dry run. The output is not asked."""
    retrial, report = Retrial(plan), Report(plan.table.full_name)
    for chunk in chunks:
        for _ in retrial.attempt(chunk, report):
            pass
    return report


def _has_bytes(reject: Reject) -> bool:
    return bool(reject.raw) or reject.origin.row is not None


def _in_input_order(rejects: list[Reject]) -> list[Reject]:
    try:
        return sorted(rejects, key=_place)
    except TypeError:  # Some lack a part that others have, as when files and topics are mixed.
        return sorted(rejects, key=lambda reject: [(part is not None, part) for part in _place(reject)])


def _set_aside_failing(batch: Batch, rejects: list[Reject], spanning: set[int], report: Report) -> set[int]:
    """Count the batch, take out the faults of the rejects that still fail, and return their carriers."""
    failing = set()
    for carrier in sorted({batch.carriers[index] for index, fault in batch.faults.items() if fault} - spanning):
        entries = range(bisect_left(batch.carriers, carrier), bisect_right(batch.carriers, carrier))
        if fault := _lasting_fault(batch, entries, rejects[carrier]):
            failing.add(carrier)
            _count_failure(report, rejects[carrier], fault)
            report.rows.skipped -= len(entries)
            for index in entries:
                batch.refuse(index, None)
    report.rows.count(batch)
    return failing


def _lasting_fault(batch: Batch, entries: range, reject: Reject) -> Fault | None:
    """Why a reject still fails, or None if it has come apart into rows that answer for themselves."""
    faults = [batch.faults.get(index) for index in entries]
    if (first := faults[0]) is None:
        return None
    # Pieces of which none can be read are no rows. Kept whole, the message can still meet the right decoder.
    if all(fault and fault.stage in ("decompress", "parse") for fault in faults):
        return first
    # Left under its old cause, a duplicate would be published by the next replay, which no longer sees its twin.
    if len(entries) > 1 or (first.code, first.stage) == ("DUPLICATE_ROW", "transform"):
        return None
    if batch.numbers[entries[0]] is None:
        return first
    return first if reject.origin.row is not None and to_text(batch.raws[entries[0]])[0] == reject.raw else None


def _count_failure(report: Report, reject: Reject, fault: Fault) -> None:
    report.replayed[cause_of(reject)] -= 1
    cause = cause_of(fault)
    report.failing[cause] += 1
    report.examples.setdefault(cause, fault)
