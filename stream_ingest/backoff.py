"""How long to wait before trying a dependency again."""

import time

_FIRST_SECONDS, _LONGEST_SECONDS = 0.25, 5.0


class Backoff:
    def __init__(self) -> None:
        self.seconds = 0.0  # The last wait; 0 unless the last try failed.
        self._until = 0.0

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._until

    def fail(self) -> float:
        self.seconds = min(_LONGEST_SECONDS, max(_FIRST_SECONDS, self.seconds * 2))
        self._until = time.monotonic() + self.seconds
        return self.seconds

    def succeed(self) -> None:
        self.seconds = 0.0
