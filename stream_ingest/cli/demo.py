"""`demo`: the worker on made-up traffic, with nothing to set up."""

import math
import os
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_ingest.cli.ui import server_class
from stream_ingest.errors import SetupError
from stream_ingest.logs import printable

if TYPE_CHECKING:
    from stream_ingest.jobs.demo import Counts, Demo

_SECONDS = 8


def demo(
    seconds: Annotated[
        float | None,
        typer.Option(min=0, metavar="N", help=f"How long traffic flows. Default: {_SECONDS}, or with --ui for good."),
    ] = None,
    folder: Annotated[
        Path | None, typer.Option(metavar="DIR", help="An empty folder for its files. Default: a temporary one.")
    ] = None,
    ui: Annotated[bool, typer.Option("--ui", help="Open the errors browser on it, until Ctrl-C.")] = False,
) -> None:
    """Run the real worker on an embedded broker, with some bad rows."""
    from stream_ingest.jobs.demo import Demo
    from stream_ingest.logs import configure_logging
    from stream_ingest.worker.signals import Controls

    configure_logging("error")
    controls = Controls()
    controls.listen()
    print("Feeding made-up web requests to the worker, through an embedded Kafka broker.\n", flush=True)
    running = Demo(_empty_folder(folder), controls)
    with _browser(running) if ui else nullcontext(), running:
        _show_counts(running, (math.inf if ui else _SECONDS) if seconds is None else seconds)
    _explain(running)


@contextmanager
def _browser(running: Demo) -> Iterator[None]:
    with server_class()(running.config_file, "127.0.0.1:0") as server:
        url = f"{server.url}?span=15m"
        print(f"The errors browser is at {url} (Ctrl-C stops it)\n", flush=True)
        # Without a display, this would start a text browser over the counts.
        if sys.stdout.isatty() and (sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()):
            typer.launch(url)
        yield


def _empty_folder(folder: Path | None) -> Path:
    if folder is None:
        return Path(tempfile.mkdtemp(prefix="stream-ingest-demo-"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"--folder {folder}: {error.strerror}") from error
    if any(folder.iterdir()):
        raise SetupError(f"--folder {folder} is not empty")
    return folder.absolute()


def _show_counts(running: Demo, seconds: float) -> None:
    from rich.live import Live

    def line(counts: Counts) -> str:
        outcomes = f"published [green]{counts.published:>7,}[/]   rejected [red]{counts.rejected:>5,}[/]"
        return f"  sent {counts.sent:>7,}   {outcomes}"

    end = time.monotonic() + seconds
    with Live(auto_refresh=False) as live:
        while time.monotonic() < end and running.is_running:
            live.update(line(running.counts()), refresh=True)
            time.sleep(0.1)
        running.finish()
        live.update(line(running.counts()), refresh=True)


def _explain(ended: Demo) -> None:
    from stream_ingest.jobs.causes import explain
    from stream_ingest.model import FieldError
    from stream_ingest.rejects.filter import Filter
    from stream_ingest.rejects.search import Search

    print("\n\nEvery reject says why. The commonest causes:")
    for cause in Search(ended.config).summary(Filter(outcomes=("rejected",))).causes[:4]:
        error = FieldError(cause.column, cause.values[0].value if cause.values else None, cause.message, cause.hint)
        print(f"\n{cause.count:,} × {cause.code}")
        for line in explain(cause.reason, [error]):
            print(printable(line))
    program = shlex.quote(_program())
    print(f"\nThey are kept whole, in {ended.counts().files} files under")
    print(f"  {ended.config.rejects.url}/web/requests/unknown/stream")
    print(f"\nTry next:\n  cd {shlex.quote(str(ended.folder))}")
    print(f"  {program} rejects summary")
    print(f"  {program} try requests.json sample.jsonl > rows.jsonl")
    print('Then add "unknown" to null_values in requests.json, and try again.')
    print(f"  {program} rejects replay --dry-run   # says how many rejects that would fix")
    print(f"  {program} ui                         # shows them in a browser")


def _program() -> str:
    """How to call this command from another folder."""
    beside_python = Path(sys.executable).with_name("stream-ingest")
    return "stream-ingest" if shutil.which("stream-ingest") or not beside_python.exists() else str(beside_python)
