"""`try`: a transform on sample input."""

import contextlib
import io
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from stream_ingest.cli.common import DEFAULT_CONFIG, option_time, say
from stream_ingest.errors import SetupError

if TYPE_CHECKING:
    from stream_ingest.config import Config, Table
    from stream_ingest.jobs.trial import Trial
    from stream_ingest.pipeline import Batch, Pipeline

Project = Annotated[str | None, typer.Option(metavar="NAME", help="The prefix of SQL functions and dictionaries.")]
Functions = Annotated[Path | None, typer.Option(metavar="DIR", help="A folder of SQL functions.")]
Dictionaries = Annotated[Path | None, typer.Option(metavar="DIR", help="A folder of dictionaries.")]


def try_transform(
    transform: Annotated[Path, typer.Argument(metavar="TRANSFORM", help="The transform document.")],
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="Input; - is stdin. Default: its sample_data.")
    ] = None,
    rejects: Annotated[Path | None, typer.Option(metavar="PATH", help="Write reject records here.")] = None,
    now: Annotated[str | None, typer.Option(metavar="TIME", help="Judge ages as at this time.")] = None,
    max_age_days: Annotated[
        float | None, typer.Option(min=0, metavar="N", help="0 is no limit. Default: 3650.")
    ] = None,
    project: Project = None,
    functions: Functions = None,
    dictionaries: Dictionaries = None,
    topic: Annotated[str | None, typer.Option(metavar="NAME", help="Sample this topic, committing nothing.")] = None,
    last: Annotated[int, typer.Option(min=1, metavar="N", help="How many of the topic's messages.")] = 100,
    config_file: Annotated[
        Path | None, typer.Option("--config", "-c", metavar="FILE", help="For --topic and the schema registry.")
    ] = None,
) -> None:
    """Print the rows that a transform makes, and explain the rest. Changes nothing."""
    from stream_ingest.config import load_config
    from stream_ingest.jobs.trial import Trial
    from stream_ingest.pipeline import Pipeline

    if topic and files:
        raise SetupError("give files or --topic, not both")
    config = load_config(config_file or DEFAULT_CONFIG) if topic or config_file else None
    table = lone_table(transform, project, functions, dictionaries, config, topic)
    if max_age_days is not None:
        table.cold_data_max_age_days = max_age_days
    moment = None if now is None else option_time(now, "--now")
    schemas = None
    if config and config.schema_registry:
        from stream_ingest.registry import Registry

        schemas = Registry(config.schema_registry)
    pipeline = Pipeline(table, schemas, time.time if moment is None else lambda: moment)
    with _open_rejects(rejects, [transform, *map(Path, files or ())]) as rejects_out:
        trial = Trial(pipeline, sys.stdout.buffer, rejects_out)
        for batches in _from_topic(pipeline, config, topic, last) if config and topic else _from_files(pipeline, files):
            trial.take(batches)
    sys.stdout.flush()
    _report(trial)
    raise typer.Exit(1 if trial.tally.rejected else 0)


def lone_table(
    transform: Path,
    project: str | None,
    functions: Path | None,
    dictionaries: Path | None,
    config: Config | None = None,
    topic: str | None = None,
) -> Table:
    """A table for one transform, with the settings of the table that reads `topic`, if there is one."""
    from msgspec.structs import replace

    from stream_ingest.config import Table

    readers = (table for table in config.tables if table.reads(topic)) if config and topic else iter(())
    table = next(readers, Table(project="", name=transform.stem, transforms=[]))
    return replace(
        table,
        transforms=[str(transform)],
        project=project or table.project,
        functions=str(functions) if functions else table.functions,
        dictionaries=str(dictionaries) if dictionaries else table.dictionaries,
    )


def _open_rejects(path: Path | None, inputs: list[Path]) -> contextlib.AbstractContextManager[BinaryIO | None]:
    if path is None:
        return contextlib.nullcontext()
    if path.is_file() and any(file.exists() and path.samefile(file) for file in inputs):
        raise SetupError(f"--rejects would write over {path}, which is an input")
    try:
        return path.open("wb")
    except OSError as error:
        raise SetupError(f"--rejects {path}: {error.strerror}") from error


def _from_files(pipeline: Pipeline, files: list[str] | None) -> Iterator[Iterator[Batch]]:
    if not files:
        from stream_ingest.decode import sample_payload

        if (sample := sample_payload(pipeline.documents[0])) is None:
            raise SetupError(f"{pipeline.documents[0].file} has no sample_data; name a file, or - for standard input")
        yield pipeline.process_file(io.BytesIO(sample), "sample_data")
    for name in files or ():
        with contextlib.nullcontext(sys.stdin.buffer) if name == "-" else open_input(Path(name)) as file:
            yield pipeline.process_file(file, "stdin" if name == "-" else name.encode(errors="replace").decode())


def open_input(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from error


def _from_topic(pipeline: Pipeline, config: Config, topic: str, last: int) -> Iterator[Iterator[Batch]]:
    from stream_ingest.jobs.sample import last_messages
    from stream_ingest.model import TRANSFORM_HEADER

    for messages in last_messages(config, topic, last):
        # The transform on trial takes every message, whichever one it names.
        messages.headers = [pairs and [p for p in pairs if p[0] != TRANSFORM_HEADER] for pairs in messages.headers]
        yield pipeline.process(messages)


def _report(trial: Trial) -> None:
    tally = trial.tally
    nulled = f" ({tally.nulled:,} with nulled columns)" if tally.nulled else ""
    counts = f"{tally.published:,} good{nulled}, {tally.rejected:,} rejected, {tally.skipped:,} skipped"
    say(f"{tally.processed:,} {'row' if tally.processed == 1 else 'rows'}: {counts}")
    for line in trial.causes.lines():
        say(line)
    if tally.published and (names := list(trial.always_null)):
        more = f" and {len(names) - 10} more" if len(names) > 10 else ""
        say(f"null in every row: {', '.join(names[:10])}{more}")
