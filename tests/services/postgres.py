"""PostgreSQL, with a database for each test."""

import os
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

import psycopg

from tests.services.process import program
from tests.services.server import Server


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return Path(debian[-1] if debian else program("initdb", "PostgreSQL (Debian: postgresql)")).parent


class Postgres(Server):
    stop_signal = signal.SIGINT  # Its "fast" shutdown, which does not wait for clients.

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex[:8]}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def prepare(self):
        programs, account = _programs(), {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            account = {"user": "nobody"}
            shutil.chown(self.folder, "nobody")
        initialize = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync", "data"]
        subprocess.run(
            [programs / "initdb", *initialize], cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **account
        )
        listen = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [programs / "postgres", "-D", "data", *listen, "-c", "fsync=off"], account

    def container(self):
        return "postgres:17", 5432, {"POSTGRES_HOST_AUTH_METHOD": "trust"}, None

    def ready(self):
        try:
            psycopg.connect(self.url(), connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True
