"""Several worker processes behind one metrics port, each restarted when it dies."""

import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

from stream_ingest import runtime
from stream_ingest.config import Config
from stream_ingest.errors import Outage, RunError, SetupError
from stream_ingest.logs import configure_logging
from stream_ingest.worker.identity import Identity
from stream_ingest.worker.signals import SHUTDOWN_SECONDS, Controls
from stream_ingest.worker.span import Span

_log = logging.getLogger(__name__)

# A forked child would hang in the store's client, whose threads do not survive a fork.
_processes = multiprocessing.get_context("spawn")

DONE, FAILED, BAD_SETUP, STOPPED_BY_THRESHOLD = range(4)
_STEADY_SECONDS = 60
_MAX_BACKOFF_SECONDS = 30


def run_alone(config: Config, span: Span) -> int:
    """One worker in this process. Returns the exit code."""
    controls = Controls()
    controls.listen()
    from stream_ingest.worker import health, worker

    identity, pulse = Identity(config), health.Pulse()
    ready = worker.Worker(config, identity.name, span, controls, pulse)
    health.serve(config.metrics.listen, [pulse], slot=identity.slot)
    pulse.guard()
    runtime.keep_tidy()
    return STOPPED_BY_THRESHOLD if ready.run() else DONE


def _run_child(config: Config, span: Span, cells: Any, log_level: str) -> None:
    os.setpgid(0, 0)  # Ctrl-C reaches only the supervisor, which passes it on once.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    configure_logging(log_level)
    runtime.tune()
    controls = Controls()
    controls.listen()
    from stream_ingest.worker import health, worker

    def stop_with_supervisor() -> None:
        wait([supervisor.sentinel] if (supervisor := multiprocessing.parent_process()) else [])
        controls.stop.set()

    threading.Thread(target=stop_with_supervisor, daemon=True).start()
    identity, pulse = Identity(config), health.Pulse(cells)
    pulse.guard()
    runtime.keep_tidy()
    try:
        stopped = worker.Worker(config, identity.name, span, controls, pulse).run()
    except (SetupError, RunError, Outage) as error:
        _log.error("%s", error)
        sys.exit(BAD_SETUP if isinstance(error, SetupError) else FAILED)
    sys.exit(STOPPED_BY_THRESHOLD if stopped else DONE)


class _Child:
    def __init__(self) -> None:
        self.cells = _processes.RawArray("d", 2)
        self.process: BaseProcess | None = None
        self.result: int | None = None  # Set once it needs no restart.
        self.start_at = 0.0
        self.backoff = 0.0


class Supervisor:
    def __init__(self, config: Config, span: Span, count: int, log_level: str) -> None:
        rate = span.max_rows_per_second
        self._config, self._log_level = config, log_level
        self._span = span._replace(max_rows_per_second=rate and rate / count)
        self._children = [_Child() for _ in range(count)]
        self._controls = Controls()
        self._has_worked = False

    def run(self) -> int:
        """Returns the exit code."""
        self._controls.listen(SHUTDOWN_SECONDS + 2)
        with tempfile.TemporaryDirectory(prefix="stream-ingest-metrics-") as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder  # prometheus-client reads this when it is imported.
            self._serve_metrics()
            try:
                while not self._controls.stop.is_set() and any(child.result is None for child in self._children):
                    self._tend()
            finally:
                self._signal_all(signal.SIGTERM)
                for child in self._children:
                    if child.process:
                        child.process.join()
                        code = child.process.exitcode
                        child.result = code if code and code > 0 else DONE
        results = {child.result for child in self._children}
        return next((code for code in (BAD_SETUP, FAILED, STOPPED_BY_THRESHOLD) if code in results), DONE)

    def _serve_metrics(self) -> None:
        from prometheus_client import CollectorRegistry, multiprocess

        from stream_ingest.worker import health

        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        self._identity = Identity(self._config, "supervisor")
        pulses = [health.Pulse(child.cells) for child in self._children]
        health.serve(self._config.metrics.listen, pulses, registry, self._identity.slot)

    def _tend(self) -> None:
        if self._controls.reload.is_set():
            self._controls.reload.clear()
            self._signal_all(signal.SIGHUP)
        self._has_worked |= any(child.cells[1] for child in self._children)
        for child in self._children:
            if child.process and child.process.exitcode is not None:
                self._bury(child, child.process)
            if not child.process and child.result is None and time.monotonic() >= child.start_at:
                arguments = (self._config, self._span, child.cells, self._log_level)
                child.process, child.start_at = _processes.Process(target=_run_child, args=arguments), time.monotonic()
                child.process.start()
        wait([child.process.sentinel for child in self._children if child.process], 0.25)

    def _bury(self, child: _Child, process: BaseProcess) -> None:
        from prometheus_client import multiprocess

        from stream_ingest import metrics

        multiprocess.mark_process_dead(process.pid)  # type: ignore[no-untyped-call]
        child.process, child.cells[0], child.cells[1] = None, 0, 0
        if process.exitcode == BAD_SETUP and not self._has_worked:
            child.result = BAD_SETUP
            self._controls.stop.set()
        elif self._span.drain and process.exitcode in (DONE, STOPPED_BY_THRESHOLD):
            child.result = process.exitcode
        else:
            steady = time.monotonic() - child.start_at > _STEADY_SECONDS
            child.backoff = 0.5 if steady else min(_MAX_BACKOFF_SECONDS, max(0.5, child.backoff * 2))
            child.start_at = time.monotonic() + child.backoff
            metrics.WORKER_RESTARTS.inc()
            _log.error(
                "worker process %s ended with %s; restarting in %g s", process.pid, process.exitcode, child.backoff
            )

    def _signal_all(self, number: int) -> None:
        for child in self._children:
            # A child that has not begun to beat has no handlers yet, and SIGHUP would kill it.
            can_hear = number != signal.SIGHUP or child.cells[0]
            if can_hear and child.process and child.process.pid and child.process.is_alive():
                os.kill(child.process.pid, number)
