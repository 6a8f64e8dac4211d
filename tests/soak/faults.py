"""Workers on several pretend hosts, and the things that can go wrong around them."""

import signal
import time
from contextlib import contextmanager

import psutil

from tests.services.process import wait_until

# Short, so that a frozen worker outlasts both.
TIMEOUTS = {
    "consumer": {"session.timeout.ms": 4000, "heartbeat.interval.ms": 300},
    "producer": {"transaction.timeout.ms": 5000},
}
_FROZEN_SECONDS = 8


class Fleet:
    """The worker on the host "steady" is never killed, so that its memory shows any leak."""

    def __init__(self, deployment, traffic, chance, hosts, store=None, database=None):
        self.deployment, self.traffic, self.chance = deployment, traffic, chance
        self._store, self._database = store, database
        self.workers = {host: deployment.start(host=host) for host in hosts}
        self.surprises = []
        self.memory = []  # The steady worker's, in MiB, after each fault.

    def wait_until_ready(self):
        wait_until(lambda: all(self.deployment.get("/readyz", host)[0] == 200 for host in self.workers))

    def inspect(self):
        for host, worker in self.workers.items():
            if worker.poll() is not None:
                self.surprises.append(f"the worker on {host} ended with {worker.returncode}: {worker.log()[-1500:]}")
                self.workers[host] = self.deployment.start(host=host)
        if "steady" in self.workers:
            self.memory.append(psutil.Process(self.workers["steady"].pid).memory_info().rss / 2**20)

    def stop(self):
        self.inspect()
        for host in list(self.workers):
            self._retire(host)

    def _retire(self, host):
        worker = self.workers.pop(host)
        # Only a worker that is still importing has no handler for the signal.
        if (code := worker.stop()) not in (0, -signal.SIGTERM):
            self.surprises.append(f"the worker on {host} shut down with {code}: {worker.log()[-1500:]}")

    def kill(self):
        """Once it has committed rows, or has had a few seconds to, so that most kills fall in the midst of work."""
        host, deadline = self.chance.choice(sorted(self.workers.keys() - {"steady"})), time.monotonic() + 4
        wait_until(lambda: self.deployment.metrics(host).total("rows_total") or time.monotonic() > deadline)
        time.sleep(self.chance.uniform(0, 0.3))
        self.workers[host].stop(signal.SIGKILL)
        self.workers[host] = self.deployment.start(host=host)

    def scale(self):
        if "extra" in self.workers:
            self._retire("extra")
        else:
            self.workers["extra"] = self.deployment.start(host="extra")

    def freeze(self):
        worker = self.workers[self.chance.choice(sorted(self.workers))]
        worker.send_signal(signal.SIGSTOP)
        time.sleep(_FROZEN_SECONDS)
        worker.send_signal(signal.SIGCONT)

    def reload(self):
        self.deployment.write_transform(self.traffic.transform(description=str(self.chance.random())))

    def broker_restart(self):
        self.deployment.kafka.restart_second(kill=self.chance.random() < 0.5)

    def store_outage(self):
        with _down(self._store, kill=True):
            self.kill()
            time.sleep(self.chance.uniform(1, 5))

    def database_restart(self):
        with _down(self._database, kill=False):
            time.sleep(1)

    def registry_outage(self):
        self.traffic.registry.status = 503
        self.kill()  # Its successor starts with no schemas cached.
        time.sleep(self.chance.uniform(2, 5))
        self.traffic.registry.status = None


@contextmanager
def _down(server, kill):
    server.stop(kill=kill)
    try:
        yield
    finally:
        server.start()
