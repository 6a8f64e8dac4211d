"""The `ui` command beside a real worker, and `demo --ui`."""

import re
import signal
from contextlib import contextmanager

import httpx

from tests.integration.test_replay import replay, row, transform
from tests.services import Process
from tests.services.deployment import COMMAND


@contextmanager
def browsing(folder, *arguments):
    """Gives the process, and a function that fetches a page's words."""
    process = Process([*COMMAND, *arguments], folder / "ui.log", cwd=folder)
    try:
        url = process.wait_for(lambda: re.search(r"http://127[\d.:]+", process.log()))[0]

        def words(path):
            page = httpx.get(url + path, trust_env=False, timeout=30).raise_for_status().text
            return " ".join(re.sub("<[^>]*>", " ", page).split())

        yield process, words
        assert process.stop(signal.SIGINT) == 0
    finally:
        process.stop(signal.SIGKILL)


def test_the_funnel_follows_a_running_worker_and_a_replay(deployment):
    deployment.configure(transform(), watch_transforms=False)
    deployment.produce([*(row(n, n) for n in range(6)), row(6), row(7), b"{", b"\x1f\x8b\x08"])
    deployment.start()
    with browsing(deployment.folder, "ui", "--listen", "127.0.0.1:0") as (process, words):
        funnel = "Processed 10 Decompressed 9 −1 Parsed 8 −1 Transformed 6 −2 Loaded 6"
        process.wait_for(lambda: funnel in words("/"))
        deployment.write_transform(transform(fixed=True))
        replay(deployment)
        process.wait_for(lambda: funnel in (page := words("/")) and "Recovered by replay 2" in page)
        assert "2 rejected, 0 nulled, 2 replayed" in words("/")
        assert f"{deployment.group}.replay.web.requests finished" in words("/runs")


def test_the_demo_shows_live_data_until_it_is_interrupted(tmp_path):
    with browsing(tmp_path, "demo", "--ui", "--folder", "demo") as (process, words):
        process.wait_for(lambda: re.search("Processed [1-9].*null_values", words("/")))
    assert "Every reject says why" in process.log()
