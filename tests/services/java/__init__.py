"""Java programs: their jars, and the command that runs them."""

import subprocess
from pathlib import Path

from tests.services.process import program

PARENT_POM = Path(__file__).with_name("parent.xml")
KAFKA_POM = Path(__file__).with_name("kafka.xml")
JDK = "a JDK of Java 25 or later"
_OPTIONS = [
    "-XX:+UseCompactObjectHeaders",
    # The compression libraries are native code, which Java warns of.
    "--enable-native-access=ALL-UNNAMED",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]


def java(*options):
    return [program("java", JDK), *_OPTIONS, *options]


def fetch_jars(pom, folder):
    maven = [program("mvn", f"Maven 3.10 or later, and {JDK}"), "--quiet", "--batch-mode", "--file", pom]
    goals = ["enforcer:enforce", "dependency:copy-dependencies"]
    subprocess.run([*maven, *goals, f"-DoutputDirectory={folder}"], check=True)
