"""The time, CPU and memory that a program uses. Linux only."""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.benchmarks.report import Wrong
from tests.services.deployment import COMMAND

_LAUNCHER = [sys.executable, "-I", "-S", Path(__file__).with_name("launcher.py")]


class Usage(NamedTuple):
    seconds: float
    cpu: float  # User and system together.
    mib: float  # The peak, of resident memory.

    def since(self, earlier):
        return Usage(self.seconds - earlier.seconds, self.cpu - earlier.cpu, self.mib)


class Tree:
    """A running process with its descendants. One that has ended keeps the figures last seen."""

    def __init__(self, pid):
        self._root = psutil.Process(pid)
        self._cpu = {pid: 0.0}
        self._mib = {}
        self._next_search = 0.0

    def usage(self):
        """Cheap enough to call ten times a second."""
        if time.monotonic() > self._next_search:
            self._next_search = time.monotonic() + 1
            self._cpu = {child.pid: 0.0 for child in self._root.children(recursive=True)} | self._cpu
        for pid in self._cpu:
            with suppress(OSError):
                # The id that clock_getcpuclockid(3) gives. That clock counts nanoseconds, where /proc counts ticks.
                self._cpu[pid] = time.clock_gettime(~pid << 3 | 2)
                if peak := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
                    self._mib[pid] = int(peak[1]) / 1024
        return Usage(time.monotonic(), sum(self._cpu.values()), sum(self._mib.values()))


class Finished(NamedTuple):
    usage: Usage
    stdout: bytes | None
    stderr: str


def run_command(folder, *arguments, codes=(0,), stdout=subprocess.PIPE):
    """Run stream-ingest to its end."""
    with tempfile.NamedTemporaryFile("r") as report:
        command = [*_LAUNCHER, report.name, *COMMAND, *map(str, arguments)]
        ended = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE, check=True
        )
        code, *figures = map(float, report.read().split())
    errors = ended.stderr.decode(errors="replace")
    if code not in codes:
        raise Wrong(f"{' '.join(map(str, arguments[:2]))} exited with {code:.0f}:\n{errors[-3000:]}")
    return Finished(Usage(*figures), ended.stdout, errors)
