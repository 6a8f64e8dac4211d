"""One partition that the worker owns, from its committed position onwards.

After any failure a lane is thrown away, and a new one starts from what is committed.
"""

import bisect
import logging
import secrets
import time

from stream_ingest.model import Messages
from stream_ingest.outputs import Position
from stream_ingest.pipeline import Tally
from stream_ingest.worker.checkpoint import Checkpoint, Pause, Stint, new_checkpoint, read_checkpoint
from stream_ingest.worker.course import Course, Services
from stream_ingest.worker.history import History
from stream_ingest.worker.route import Route
from stream_ingest.worker.usage import Usage

_log = logging.getLogger(__name__)


class Lane:
    def __init__(
        self, services: Services, history: History, route: Route, position: Position, resumed: set[str]
    ) -> None:
        """`resumed` holds the ids of pauses that have been ended."""
        self.route, self._history = route, history
        self.topic, self.partition, self.next, self.metadata = position
        self.name = f"{self.topic}/{self.partition}"
        self.committed = self.next
        self.end: int | None = None  # Where to stop, when draining.
        self.usage = Usage()
        self.must_commit = False  # Even if the offset has not moved.
        saved = read_checkpoint(position.metadata)
        self._take_over_counts(saved, services)
        if saved.transforms != route.pipeline.hash:
            self.must_commit, saved = bool(saved.pause), new_checkpoint()
        elif saved.pause and saved.pause.id in resumed:
            self.must_commit, saved.pause, saved.counted = True, None, 0
        self.pause = saved.pause
        self._course = Course(services, route.pipeline, route.output, saved.counted)
        self._window_start = saved.window
        # The next offset to read. It lies before `next` while the duplicate window is being rebuilt.
        self.reading = self.next if saved.window is None else min(saved.window, self.next)

    def _take_over_counts(self, saved: Checkpoint, services: Services) -> None:
        _, run, instance = services.stamp
        self._earlier = list(saved.stints)
        for stint in saved.stints:
            self._history.record(self.route.table, self.name, stint)
        ours = bool(saved.stints) and saved.stints[-1].instance == instance
        self._stint = self._earlier.pop() if ours else Stint(run, instance, self.next, 0, Tally())

    @property
    def is_finished(self) -> bool:
        return self.end is not None and self.next >= self.end

    @property
    def is_open(self) -> bool:
        return not self.pause and not self.is_finished

    @property
    def is_dirty(self) -> bool:
        return self.must_commit or self.next != self.committed

    def take(self, messages: Messages) -> int:
        """Handle the next messages. Returns the number of rows that they held."""
        if not self.is_open:
            return 0
        offsets = messages.offsets
        first, fresh = bisect.bisect_left(offsets, self.reading), bisect.bisect_left(offsets, self.next)
        end = len(offsets) if self.end is None else bisect.bisect_left(offsets, self.end)
        rows = self._remember(messages.part(first, fresh)) if first < fresh else 0
        rows += self._deliver(messages.part(fresh, end)) if fresh < end else 0
        self.skip_to(offsets[-1] + 1)
        return rows

    def skip_to(self, offset: int) -> None:
        """Nothing is left to read below `offset`, which may lie past transaction markers or deleted messages."""
        if self.is_open:
            self.reading = max(self.reading, offset)
            self.next = max(self.next, offset if self.end is None else min(offset, self.end))

    def start_over(self, offset: int) -> None:
        """The partition's offsets no longer mean what they did."""
        self.reading = self.next = offset
        self._window_start, self.must_commit = None, True

    def _remember(self, messages: Messages) -> int:
        rows = 0
        if duplicates := self._course.duplicates:
            for batch in self.route.pipeline.process(messages):
                duplicates.screen(batch)
                rows += len(batch)
        return rows

    def _deliver(self, messages: Messages) -> int:
        last, rows = len(messages.values) - 1, 0
        for batch in self.route.pipeline.process(messages):
            if self.pause:  # The rest of the tripping message still counts, so that its offset can be committed.
                batch.cut_after(last)
                if not len(batch):
                    break
            if self._course.deliver(batch):
                last = batch.carriers[-1]
                self.pause = Pause(secrets.token_hex(8), self._course.threshold.reason)
            self.usage.count(batch)
            rows += len(batch)
        self.usage.messages += last + 1
        self.usage.bytes += sum(map(len, filter(None, messages.values[: last + 1])))
        self.next = messages.offsets[last] + 1
        if duplicates := self._course.duplicates:
            self._window_start = duplicates.start
        return rows

    def position(self) -> Position:
        """What to commit now."""
        self._earlier = [s for s in self._earlier if not self._history.is_saved(self.route.table, self.name, s)]
        checkpoint = new_checkpoint()
        checkpoint.transforms, checkpoint.window = self.route.pipeline.hash, self._window_start
        checkpoint.pause, checkpoint.counted = self.pause, self._course.threshold.counted
        checkpoint.stints = [*self._earlier, self._stint_so_far()]
        return Position(self.topic, self.partition, self.next, checkpoint.encode())

    def _stint_so_far(self) -> Stint:
        stint = self._stint
        return Stint(stint.run, stint.instance, stint.start, int(time.time()), stint.tally + self.usage.tally)

    def settle(self) -> None:
        """Its position has been committed."""
        self._stint = self._stint_so_far()
        self._history.record(self.route.table, self.name, self._stint)
        self.usage.publish(self.route.table)
        self.usage, self.committed, self.must_commit = Usage(), self.next, False
        self.announce_pause()

    def announce_pause(self) -> None:
        if self.pause:
            table = self.route.table.full_name
            advice = f"change the transform, or run: stream-ingest resume --table {table}"
            _log.error(
                "%s paused %s at offset %d: %s. To go on, %s", table, self.name, self.next, self.pause.reason, advice
            )
