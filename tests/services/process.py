"""Finding programs, and running them so that they never outlive the process that asked."""

import fcntl
import hashlib
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache"
TOOLS = CACHE / "tools"
_CONDA_PACKAGES = {"minio": "minio-server", "docker-compose": "docker-compose", "kubectl": "kubernetes-client"}


class MissingService(Exception):
    """This machine lacks something a test needs. The message says what to install."""


def wait_until(condition, timeout=60, what=None, interval=0.05):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition.__qualname__}")
        time.sleep(interval)
    return value


def free_port():
    """A port that stays ours while its server is down: below the ephemeral range, and claimed by a locked file."""
    (CACHE / "ports").mkdir(parents=True, exist_ok=True)
    while True:
        port = random.SystemRandom().randrange(20_000, 30_000)
        claim = os.open(CACHE / "ports" / str(port), os.O_CREAT | os.O_RDWR)
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            os.close(claim)
        else:
            return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def cached(folder, fill):
    """Have `fill(folder)` run to its end once, however many test runs ask at the same time."""
    CACHE.mkdir(exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder)
            (folder / ".complete").touch()
    return folder


def built(name, fill, *sources):
    """A cached folder that is filled anew whenever one of `sources` changes."""
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:8]
    return cached(CACHE / f"{name}-{digest}", fill)


def program(name, install):
    """The path of a program on PATH. `install` says where to get it."""
    if path := shutil.which(name):
        return path
    raise MissingService(f"{name} not found: install {install}")


def conda_program(name):
    """The path of a program that Debian lacks: from PATH, or else fetched from conda-forge."""

    def fetch(folder):
        micromamba = program("micromamba", f"it, or put {name} (conda-forge: {_CONDA_PACKAGES[name]}) on PATH")
        options = ["--yes", "--quiet", "--prefix", folder, "--override-channels", "--channel", "conda-forge"]
        subprocess.run([micromamba, "create", *options, *_CONDA_PACKAGES.values()], check=True)

    return shutil.which(name) or str(cached(TOOLS, fetch) / "bin" / name)


def chromium():
    return shutil.which("chromium-browser") or shutil.which("google-chrome") or program("chromium", "Chromium")


class Process(subprocess.Popen):
    """A program with its output in a file. It and its children die with us, even if we are killed."""

    def __init__(self, command, log_file, **options):
        self.log_file = Path(log_file)
        with self.log_file.open("ab") as log:
            super().__init__(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0, **options)
        # The pipe closes when we end, however we end. The reader then kills its own process group.
        reaper = ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -KILL 0"]
        self._reaper = subprocess.Popen(reaper, stdin=subprocess.PIPE, process_group=self.pid)

    def log(self):
        return self.log_file.read_text(errors="replace")

    def wait_for(self, condition, timeout=90):
        """Like `wait_until`, but fails at once, with the log, if the program ends first."""

        def met():
            ended = self.poll() is not None
            if not (value := condition()) and ended:
                raise RuntimeError(f"{self.args[0]} exited with {self.returncode}:\n{self.log()[-4000:]}")
            return value

        return wait_until(met, timeout, condition.__qualname__)

    def stop(self, request=signal.SIGTERM, timeout=30):
        """Ask it to end, kill whatever is left of it, and return its exit code."""
        self.send_signal(request)
        with suppress(subprocess.TimeoutExpired):
            self.wait(timeout)
        if self._reaper.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
        self._reaper.communicate()
        return self.wait()
