"""Finds the rows that make a query fail, so that all the others go on.

ClickHouse fails a whole query for one row. Trying smaller and smaller chunks finds each such row at the price of a
few queries; rows with equal inputs share the finding; and once failures are plenty, a probe finds most at a stroke.
"""

from collections import defaultdict
from collections.abc import Callable

from stream_ingest import jsontext
from stream_ingest.errors import RunError
from stream_ingest.model import Code, Fault, Row, whole_fault
from stream_ingest.transform.sql.engine import QueryError
from stream_ingest.transform.sql.probe import Probe
from stream_ingest.transform.sql.query import Query

_FAILURES_BEFORE_PROBE = 8


class Isolator:
    def __init__(self, query: Query, explain: Callable[[Exception], str]) -> None:
        self._query, self._explain, self._probe = query, explain, Probe(query)

    def run(self, rows: list[Row]) -> dict[int, Fault | None]:
        """For a batch that has failed as a whole."""
        self._blame_rows_only()
        inputs = zip([0] * len(rows), *(source.values(rows) for source in self._query.inputs), strict=True)
        keys = list(map(jsontext.encode, inputs))
        alike = defaultdict(list)
        for index, key in enumerate(keys):
            alike[key].append(index)
        outcomes: dict[int, Fault | None] = {}
        pending, size, failures = list(range(len(rows))), len(rows) // 2 or 1, 0
        while chunk := pending[:size]:
            try:
                outcomes |= self._query.apply(rows, chunk)
                del pending[:size]
                size *= 2
                continue
            except QueryError as error:
                size = len(chunk) // 2 or 1
                if len(chunk) > 1:
                    continue
                found = {index: self._fault(error) for index in alike[keys[chunk[0]]] if index >= chunk[0]}
            failures += 1
            if failures == _FAILURES_BEFORE_PROBE:
                found = self._probe.faults(rows, pending) | found
            outcomes |= found
            if len(found) > 1:
                pending = [index for index in pending if index not in found]
                size = len(pending)
            else:
                del pending[0]
        return dict(sorted(outcomes.items()))

    def _blame_rows_only(self) -> None:
        try:
            self._query.run([], [])
        except QueryError as error:
            raise RunError(f"sql_transform fails whatever the rows: {self._explain(error)}") from None

    def _fault(self, error: QueryError) -> Fault:
        code: Code = "LIMIT_EXCEEDED" if error.over_limit else "TRANSFORM_EVALUATION_ERROR"
        return whole_fault("transform", code, f"sql_transform: {self._explain(error)}")
