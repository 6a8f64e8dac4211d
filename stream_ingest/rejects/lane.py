"""What an archiver has read of one partition and not yet filed."""

import time
from bisect import bisect_left

from stream_ingest.rejects.cuts import Cut, Filer
from stream_ingest.rejects.topic import own_records


def _size(values: list[bytes]) -> int:
    """With what Python needs to hold them, so that empty messages fill a lane too."""
    return sum(map(len, values)) + 100 * len(values)


class Lane:
    def __init__(self, filer: Filer, group: str) -> None:
        self._filer = filer
        self._group = group
        self._offsets: list[int] = []
        self._values: list[bytes] = []
        self._cut: Cut | None = None  # Another archiver's, which reaches further than has been read.
        self._adrift = False
        self._accounted = 0  # Offsets below it were read, or have been reported lost.
        self.size = 0
        self.held_since = 0.0
        self.position = 0  # Everything below it has been read.
        self.verified = 0  # Everything below it is known to come from the topic that the filer is for.
        self.committed: int | None = None  # None until the broker has been asked.

    @property
    def filed(self) -> int:
        """The offset that may be committed."""
        if self._cut:
            return self._cut.start
        if self._adrift:
            return 0
        return min(self._offsets[0], self.verified) if self._offsets else self.verified

    @property
    def can_file(self) -> bool:
        if self._cut:
            return self.verified >= self._cut.end
        return bool(self._offsets) and self._offsets[0] < self.verified

    @property
    def is_obeying(self) -> bool:
        return self._cut is not None

    def hold(self, offsets: list[int], values: list[bytes]) -> None:
        if not self._offsets:
            self.held_since = time.monotonic()
        self._offsets += offsets
        self._values += values
        self.size += _size(values)
        self.position = offsets[-1] + 1

    def begin(self, committed: int, low: int, high: int) -> None:
        """`committed` is the group's offset, which is negative if it has none."""
        known = 0 <= committed <= high
        # A new group commits offset 0 at once, so that a loss before its first file is noticed after a restart too.
        self.committed = committed if known else min(low - 1, 0)
        self._accounted = committed if known else low
        self._adrift = not known and high > 0

    def lost_below(self, low: int) -> int:
        """How many more offsets are now known to have left the topic unread."""
        read = bisect_left(self._offsets, low)
        lost = low - max(self._accounted, self._offsets[read - 1] + 1 if read else 0)
        if lost <= 0:
            return 0
        self._accounted, self._adrift = low, True
        return lost

    def orient(self) -> None:
        """Where reading did not start at the end of a cut, the store must say how far filing had come."""
        if self._adrift:
            self._cut = self._cut or self._filer.newest_cut()
            self._adrift = False

    def file(self) -> None:
        """File as much as the cuts allow. After an Outage it can be called again."""
        self.orient()
        if self._cut:
            self._release(self._cut.start)
        count = bisect_left(self._offsets, self.verified)
        records = own_records(zip(self._offsets[:count], self._values[:count], strict=True), self._group)
        while records or self._cut:
            cut, files = (self._cut, None) if self._cut else self._filer.claim(records)
            self._cut = cut
            if cut.end > self.verified:
                return
            inside = bisect_left(records, (cut.end,))
            self._filer.write(cut, files or self._filer.sort(cut.name, records[:inside]))
            self._cut, records = None, records[inside:]
            self._release(cut.end)
        self._release(self.verified)

    def _release(self, below: int) -> None:
        count = bisect_left(self._offsets, below)
        self.size -= _size(self._values[:count])
        del self._offsets[:count], self._values[:count]
        self._accounted = max(self._accounted, below)

    def committed_at(self, offset: int) -> None:
        self.committed = offset
        self._accounted = max(self._accounted, offset)
