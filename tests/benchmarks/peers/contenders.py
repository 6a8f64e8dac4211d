"""The peers: how each is built and started, and what work it leaves out."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.services.java import JDK, PARENT_POM, fetch_jars, java
from tests.services.process import built, program

_HERE = Path(__file__).parent
# The collector with the most throughput, and a heap large enough that it seldom runs.
_JAVA_OPTIONS = ["-XX:+UseParallelGC", "-Xmx1g", "-Djava.io.tmpdir=."]


def _java(name):
    """Compiled beforehand, so that the compiler does not count toward its memory."""
    pom, source = _HERE / name / "pom.xml", _HERE / name / "Peer.java"

    def fill(folder):
        fetch_jars(pom, folder)
        subprocess.run([program("javac", JDK), "-proc:none", "-cp", folder / "*", "-d", folder, source], check=True)

    folder = built(f"peer-{name}", fill, pom, PARENT_POM, source)
    return java(*_JAVA_OPTIONS, "-cp", f"{folder}:{folder}/*", "Peer")


def _python(name):
    requirements = _HERE / name / "requirements.txt"

    def fill(folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = ["install", "--quiet", "--disable-pip-version-check", "--requirement", requirements]
        subprocess.run([folder / "bin/pip", *install], check=True)

    return [built(f"peer-{name}", fill, requirements) / "bin/python", _HERE / name / "peer.py"]


class Peer(NamedTuple):
    build: Callable  # Returns its command.
    jobs: tuple
    keeps_rejects: bool
    leaves_out: str


PEERS = {
    "kafka-streams": Peer(
        lambda: _java("kafka_streams"),
        ("standard", "packed"),
        True,
        "A reject is only its bytes, with no reason and no file. No range checks. Java written for the one schema.",
    ),
    "flink": Peer(lambda: _java("flink"), ("standard",), False, "Drops bad rows. Commits only once a second."),
    "quix": Peer(
        lambda: _python("quix"),
        ("standard",),
        False,
        "Drops bad rows. Checks only the fields that can be bad here. Commits only once a second.",
    ),
}
