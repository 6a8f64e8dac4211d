"""What every test server shares: a port, a folder, and a program or else a container."""

import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.services.process import MissingService, Process, free_port, listening, wait_until


def _docker_answers():
    return bool(shutil.which("docker")) and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


class Server:
    """`with Server() as server:` runs it on loopback. `stop()` and `start()` keep its port and its data."""

    stop_signal = signal.SIGKILL

    def __init__(self):
        self.port = free_port()
        self.process = None
        self._container = None

    def prepare(self):
        """Fill `self.folder`, and return the command and the Popen options that run the server."""
        raise NotImplementedError

    def container(self):
        """The image, inner port, environment and entry point to use when the program is missing, if any."""

    def ready(self):
        return listening(self.port)

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix=f"stream-ingest-{type(self).__name__.lower()}-"))
        try:
            try:
                self._command, self._options = self.prepare()
            except MissingService:
                if not (self.container() and _docker_answers()):
                    raise
                self._create_container(*self.container())
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._container:
            self._container.stop()
        elif self.process:
            # Given no time to shut down well, since its data goes too.
            self.process.stop(self.stop_signal, timeout=0.5)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _create_container(self, image, inner_port, environment, entrypoint):
        from testcontainers.core.container import DockerContainer

        container = DockerContainer(image, env=environment).with_kwargs(entrypoint=entrypoint)
        self._container = container.with_bind_ports(inner_port, ("127.0.0.1", self.port)).start()

    def start(self):
        """Does nothing if it is running, so a test may call it in a `finally`."""
        if self._container:
            self._container.get_wrapped_container().start()
            wait_until(self.ready, 120)
        elif self.process is None:
            self.process = Process(self._command, self.folder / "log", cwd=self.folder, **self._options)
            self.process.wait_for(self.ready)

    def stop(self, kill=False):
        if self._container:
            self._container.get_wrapped_container().stop(timeout=0 if kill else 30)
        elif self.process:
            self.process.stop(signal.SIGKILL if kill else self.stop_signal)
            self.process = None
