import os
import subprocess
import sys

from tests.services.process import ROOT


def test_the_wheel_runs_the_demo_from_any_folder(tmp_path):
    site, elsewhere = tmp_path / "site", tmp_path / "elsewhere"
    elsewhere.mkdir()
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    install = ["install", "--no-deps", "--no-index", "--no-compile", "--target", site, *tmp_path.glob("*.whl")]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(site), "TMPDIR": str(elsewhere)}
        return subprocess.run(command, cwd=elsewhere, env=environment, capture_output=True, text=True, timeout=120)

    # The checkout is importable too, and must not be what runs.
    assert str(site) in run(sys.executable, "-c", "import stream_ingest; print(stream_ingest.__file__)").stdout
    demo = run(site / "bin/stream-ingest", "demo", "--seconds", "2")
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert list(elsewhere.rglob("*-rejects-format-*.json"))
