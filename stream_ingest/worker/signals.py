"""Signals as flags. A handler that raised would destroy the batch that the consumer is gathering."""

import logging
import os
import signal
import socket
import sys
import threading
import time
import traceback
from typing import NoReturn

_log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 25  # Within the 30 s that Kubernetes allows by default.


class Controls:
    """What the outside can ask of a running worker."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.reload = threading.Event()

    def listen(self, patience: float = SHUTDOWN_SECONDS) -> None:
        """Python runs handlers only between calls, and a commit can block for a minute. A thread hears at once."""
        receiver, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno())
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        threading.Thread(target=self._hear, args=(receiver,), name="signals", daemon=True).start()
        threading.Thread(target=self._enforce, args=(patience,), name="shutdown", daemon=True).start()

    def _hear(self, receiver: socket.socket) -> None:
        interrupted = False
        while received := receiver.recv(1):
            if received[0] == signal.SIGHUP:
                self.reload.set()
            elif received[0] == signal.SIGINT and interrupted:
                os._exit(128 + signal.SIGINT)
            elif received[0] in (signal.SIGTERM, signal.SIGINT):
                interrupted |= received[0] == signal.SIGINT
                self.stop.set()

    def _enforce(self, patience: float) -> None:
        self.stop.wait()
        time.sleep(patience)
        give_up("a clean shutdown took too long")


def give_up(why: str) -> NoReturn:
    """End the process from any thread, saying where the main one stands."""
    place = "".join(traceback.format_stack(sys._current_frames()[threading.main_thread().ident or 0]))
    _log.error("%s; what was not committed is read again at the next start. The worker was at:\n%s", why, place)
    os._exit(1)
