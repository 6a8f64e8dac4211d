"""The metrics port: /metrics, /healthz and /readyz."""

import errno
import logging
import platform
import socket
import threading
import time
from collections.abc import MutableSequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import confluent_kafka
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest

from stream_ingest import __version__, metrics
from stream_ingest.errors import SetupError
from stream_ingest.worker.signals import give_up

_log = logging.getLogger(__name__)

_STUCK_SECONDS = 300  # Longer than any wait on a dependency.


class Pulse:
    """One worker's signs of life, in cells that a supervisor can share."""

    def __init__(self, cells: MutableSequence[float] | Any = None) -> None:
        self.cells = [0.0, 0.0] if cells is None else cells

    def beat(self, ready: bool) -> None:
        self.cells[0], self.cells[1] = time.monotonic(), ready

    def guard(self) -> None:
        """End the process if it stops beating. A client call that never returns cannot be interrupted."""

        def watch() -> None:
            missed = 0  # Looks are counted, and not seconds, so that a process that was only frozen goes on.
            while missed < 10:
                beat = self.cells[0]
                time.sleep(_STUCK_SECONDS / 10)
                missed = missed + 1 if self.cells[0] == beat else 0
            give_up(f"the worker has been stuck for {_STUCK_SECONDS} s")

        threading.Thread(target=watch, name="guard", daemon=True).start()

    @property
    def is_stuck(self) -> bool:
        return bool(self.cells[0]) and time.monotonic() - self.cells[0] > _STUCK_SECONDS

    @property
    def is_ready(self) -> bool:
        return bool(self.cells[1]) and not self.is_stuck


def serve(listen: str, pulses: list[Pulse], registry: CollectorRegistry = REGISTRY, slot: int = 0) -> None:
    """Where the port is taken and this is not the host's first worker, it moves up by `slot`."""
    metrics.BUILD_INFO.labels(__version__, platform.python_version(), confluent_kafka.libversion()[0]).set(1)
    if not listen:
        return
    host, _, port = listen.rpartition(":")

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = _page(self.path.partition("?")[0], pulses, registry)
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_LATEST if self.path.startswith("/metrics") else "text/plain")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    for number in (int(port), int(port) + slot):
        try:
            server = Server((host.strip("[]"), number), Handler)
        except (OSError, OverflowError) as error:
            if number == int(port) + slot or getattr(error, "errno", None) != errno.EADDRINUSE:
                advice = 'choose another with [metrics] listen, or set it to ""'
                raise SetupError(f"cannot serve metrics on {host}:{number}: {error}; {advice}") from error
        else:
            threading.Thread(target=server.serve_forever, args=(60,), name="metrics", daemon=True).start()
            _log.info("metrics are at http://%s:%d/metrics", host, server.server_port)
            return


def _page(path: str, pulses: list[Pulse], registry: CollectorRegistry) -> tuple[int, bytes]:
    if path == "/metrics":
        return 200, generate_latest(registry)
    if path == "/healthz":
        return (503, b"stuck\n") if any(pulse.is_stuck for pulse in pulses) else (200, b"ok\n")
    if path == "/readyz":
        return (200, b"ready\n") if all(pulse.is_ready for pulse in pulses) else (503, b"not ready\n")
    return 404, b"try /metrics, /healthz or /readyz\n"
