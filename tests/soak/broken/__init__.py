"""Makes workers commit their offsets before their rows, to prove that the checker notices."""

from pathlib import Path

ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parent)}
