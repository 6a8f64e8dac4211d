import json
import os
import pty
import subprocess
import sys

PROGRAM = r"""
import logging
from stream_ingest.logs import configure_logging
configure_logging()
for number in range(100):
    logging.warning("failed %d: %s", number, "\x1b[2J\udcff")
"""


def test_logs_in_a_pipe_are_json_lines_and_a_repeated_warning_is_limited():
    lines = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True).stderr.splitlines()
    assert [json.loads(line)["message"] for line in lines] == [f"failed {n}: \x1b[2J\\udcff" for n in range(5)]


def test_logs_on_a_terminal_are_text_with_control_characters_spelt_out():
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", PROGRAM], stderr=terminal, check=True)
    shown = os.read(screen, 10_000).decode()
    os.close(screen)
    os.close(terminal)
    assert r"warning failed 0: \x1b[2J\udcff" in shown
