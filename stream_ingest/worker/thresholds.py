"""Decides when one partition or file has had too many rejects."""

from collections import deque

from stream_ingest.config import Table
from stream_ingest.pipeline import Batch


class Threshold:
    def __init__(self, table: Table, counted: int = 0) -> None:
        self._table = table
        self._percent = float(table.stop_above.rstrip("% ")) if table.stop_above else None
        self._rows = 0
        self._recent: deque[int] = deque()  # The numbers of the rejected rows within the window.
        self.counted = counted  # Rejects towards stop_after.
        self.reason = ""  # The arithmetic, once it has tripped.

    def judge(self, batch: Batch) -> int | None:
        """The index of the row that trips it, if one does."""
        table, before = self._table, self._rows
        if table.stop_after is None and self._percent is None:
            return None
        self._rows += len(batch)
        rejected = {
            i for i, fault in batch.faults.items() if fault and (not table.stop_on or fault.code in table.stop_on)
        }
        # The share can also pass its limit at a good row: the one that completes the minimum sample.
        sample_end = {table.stop_min_rows - before - 1} if before < table.stop_min_rows <= self._rows else set()
        for index in sorted(rejected | sample_end):
            if reason := self._exceeded(before + index + 1, index in rejected):
                self.reason = reason
                return index
        return None

    def _exceeded(self, number: int, is_reject: bool) -> str:
        table = self._table
        if is_reject and table.stop_after is not None:
            self.counted += 1
            if self.counted > table.stop_after:
                return f"rejects reached {self.counted}, and stop_after allows {table.stop_after}"
        if self._percent is None:
            return ""
        if is_reject:
            self._recent.append(number)
        while self._recent and self._recent[0] <= number - table.stop_window:
            self._recent.popleft()
        count, sample = len(self._recent), min(number, table.stop_window)
        if number >= table.stop_min_rows and count * 100 > self._percent * sample:
            share = f"{count} of the last {sample} rows were rejected ({count / sample:.1%})"
            return f"{share}, and stop_above allows {table.stop_above}"
        return ""
