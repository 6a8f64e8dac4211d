"""The peers: how each is built and started, and what work it leaves out."""

import hashlib
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.services.process import CACHE, cached, program

_HERE = Path(__file__).parent
_JDK = "a Java 17 or later JDK (Debian: default-jdk-headless)"
# The collector with the most throughput, and a heap large enough that it seldom runs.
_JAVA_OPTIONS = ["-XX:+UseParallelGC", "-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]


def _built(fill, *sources):
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:8]
    return cached(CACHE / f"peer-{sources[0].parent.name}-{digest}", fill)


def _java(name):
    """Compiled beforehand, so that the compiler does not count toward its memory."""
    pom, source = _HERE / name / "pom.xml", _HERE / name / "Peer.java"

    def fill(folder):
        maven = [program("mvn", "Maven (Debian: maven)"), "--quiet", "--batch-mode", "--file", pom]
        subprocess.run([*maven, "dependency:copy-dependencies", f"-DoutputDirectory={folder}"], check=True)
        subprocess.run([program("javac", _JDK), "-proc:none", "-cp", folder / "*", "-d", folder, source], check=True)

    folder = _built(fill, pom, source)
    return [program("java", _JDK), *_JAVA_OPTIONS, "-Djava.io.tmpdir=.", "-cp", f"{folder}:{folder}/*", "Peer"]


def _python(name):
    requirements = _HERE / name / "requirements.txt"

    def fill(folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = ["install", "--quiet", "--disable-pip-version-check", "--requirement", requirements]
        subprocess.run([folder / "bin/pip", *install], check=True)

    return [_built(fill, requirements) / "bin/python", _HERE / name / "peer.py"]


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
