import subprocess
import sys

STALLING = """
import time
from stream_ingest.worker import health

health._STUCK_SECONDS = 1
pulse = health.Pulse()
pulse.guard()
for _ in range(150):
    pulse.beat(ready=True)
    time.sleep(0.01)
print("outlived the limit", flush=True)

def stuck_call():
    time.sleep(100)

stuck_call()
"""


def test_a_worker_ends_once_it_stops_beating_and_says_where_it_stood():
    ended = subprocess.run([sys.executable, "-c", STALLING], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout) == (1, "outlived the limit\n")
    assert "stuck for 1 s" in ended.stderr and "in stuck_call" in ended.stderr
