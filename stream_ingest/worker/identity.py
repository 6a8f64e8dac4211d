"""A worker's name: its group, its host and the lowest slot that no live process there holds.

A restarted worker so gets its old name, which is its transactional id and its static group membership.
"""

import errno
import fcntl
import hashlib
import itertools
import re
import socket
import sys
import tempfile
from pathlib import Path
from typing import IO

from stream_ingest.config import Config

_MAX_NAME = 200


class Identity:
    """The operating system frees the slot when the process ends, however it ends."""

    def __init__(self, config: Config, role: str = "") -> None:
        host = config.host or socket.gethostname()
        for self.slot in itertools.count():
            self.name = _as_kafka_name(f"{config.group}.{role and role + '.'}{host}.{self.slot}")
            try:
                self._lock = _lock(f"stream-ingest-{hashlib.sha256(self.name.encode()).hexdigest()[:32]}")
                return
            except OSError as error:
                if error.errno not in (errno.EADDRINUSE, errno.EAGAIN):
                    raise

    def release(self) -> None:
        self._lock.close()


def _as_kafka_name(name: str) -> str:
    safe = re.sub(r"[^A-Za-z0-9._-]", "_", name)[:_MAX_NAME]
    return name if safe == name else f"{safe}.{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _lock(name: str) -> socket.socket | IO[str]:
    held: socket.socket | IO[str]
    if sys.platform == "linux":
        # An abstract socket needs no writable folder, and containers that share the host's name and network share it.
        held = socket.socket(socket.AF_UNIX)
        held.bind(f"\0{name}")
    else:
        held = Path(tempfile.gettempdir(), f"{name}.lock").open("w")  # noqa: SIM115
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return held
