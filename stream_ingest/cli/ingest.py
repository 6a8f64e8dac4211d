"""`ingest`: files into a table's real outputs."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from stream_ingest.cli.common import DEFAULT_CONFIG, THRESHOLD_EXIT, ConfigFile, say
from stream_ingest.cli.trial import open_input
from stream_ingest.errors import SetupError
from stream_ingest.logs import printable

if TYPE_CHECKING:
    from stream_ingest.jobs.ingest import FileReport


def ingest(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Compressed or not; - is stdin.")],
    table: Annotated[str, typer.Option(metavar="P.T", help="The table to load.")],
    config_file: ConfigFile = DEFAULT_CONFIG,
    transform: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the table's default one.")] = None,
    skip_rows: Annotated[
        int, typer.Option(min=0, metavar="N", help="Pass over the first file's first rows, to go on after a stop.")
    ] = 0,
    patience: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="The longest outage to wait out.")] = 300,
) -> None:
    """Load files of any size through a table's transform, policies and output."""
    from stream_ingest.config import load_config
    from stream_ingest.jobs.ingest import Ingest
    from stream_ingest.logs import configure_logging

    config = load_config(config_file)
    job = Ingest(config, config.table(table), transform, patience)
    _check_files(files)
    configure_logging("warning")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: job.interrupt())
    try:
        with job.running():
            for position, given in enumerate(files):
                name = "stdin" if given == "-" else given.encode(errors="replace").decode()
                opened = contextlib.nullcontext(sys.stdin.buffer) if given == "-" else open_input(Path(given))
                with opened as file, _progress_bar(file, name, lambda: job.reports[-1].rows) as show:
                    job.load(file, name, 0 if position else skip_rows, show)
    finally:
        for line in (*(line for report in job.reports for line in _describe(report)), *job.causes.lines()):
            say(line)
        if job.reports and (waiting := files[len(job.reports) :]):
            say(f"not started: {', '.join(waiting)}")
    if any(report.threshold for report in job.reports):
        raise typer.Exit(THRESHOLD_EXIT)
    raise typer.Exit(1 if any(report.unreadable for report in job.reports) else 0)


def _check_files(files: list[str]) -> None:
    """Before any is loaded, since a second run would repeat its rows. They are not opened: one may be a named pipe."""
    problems, seen = [], set()
    for name in files:
        place = name if name == "-" else os.path.realpath(name)
        if place in seen:
            problems.append(f"{name} is given twice")
        elif name != "-" and os.path.isdir(name):
            problems.append(f"{name} is a folder; name the files in it")
        elif name != "-" and not os.access(name, os.R_OK):
            problems.append(f"{name}: {'Permission denied' if os.path.exists(name) else 'No such file'}")
        seen.add(place)
    if problems:
        raise SetupError(*problems)


@contextlib.contextmanager
def _progress_bar(file: BinaryIO, name: str, rows: Callable[[], int]) -> Iterator[Callable[[], None]]:
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    size = os.fstat(file.fileno()).st_size if file.seekable() else None
    label, count = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[rows]:,} rows")
    columns = label, BarColumn(), TaskProgressColumn(), count, TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(printable(name), total=size, rows=0)
        yield lambda: bar.update(task, completed=file.tell() if size else 0, rows=rows())


def _describe(report: FileReport) -> Iterator[str]:
    tally = report.tally
    nulled = f" ({tally.nulled:,} with nulled columns)" if tally.nulled else ""
    stages = (stage for stage in ("decompress", "parse", "transform", "load") if getattr(tally, stage))
    by_stage = ", ".join(f"{getattr(tally, stage):,} at {stage}" for stage in stages)
    yield (
        f"{report.name}: {tally.processed:,} {'row' if tally.processed == 1 else 'rows'}: {tally.published:,} loaded"
        f"{nulled}, {tally.rejected:,} rejected{by_stage and f' ({by_stage})'}, {tally.skipped:,} skipped"
    )
    if report.is_done:
        return
    if report.threshold:
        yield f"  stopped by a threshold: {report.threshold}"
    if report.unreadable:
        yield f"  could not be read to its end: {report.unreadable}"
    if report.rows:
        line = f", line {report.line}" if report.line else ""
        yield f"  committed up to row {report.rows}{line}; to go on from there, add --skip-rows {report.rows}"
    else:
        yield "  no row is committed"
    if report.rows_in_doubt:
        end = report.rows + report.rows_in_doubt
        yield f"  the next commit was not answered: if the output has its rows, use --skip-rows {end} instead"
