"""`run`: the worker."""

from typing import Annotated, Literal

import typer

from stream_ingest.cli.common import DEFAULT_CONFIG, ConfigFile, option_time
from stream_ingest.errors import SetupError


def run(
    config_file: ConfigFile = DEFAULT_CONFIG,
    workers: Annotated[int, typer.Option(min=1, metavar="N", help="Worker processes, behind one metrics port.")] = 1,
    drain: Annotated[
        bool, typer.Option("--drain", help="Stop once the input is consumed and its rejects filed.")
    ] = False,
    since: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Backfill from this Kafka timestamp.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Backfill up to this Kafka timestamp.")] = None,
    group: Annotated[str | None, typer.Option(metavar="NAME", help="Use this group; a backfill needs its own.")] = None,
    max_rows_per_second: Annotated[float | None, typer.Option(min=0.001, metavar="N", help="Go no faster.")] = None,
    log_level: Annotated[Literal["debug", "info", "warning", "error"], typer.Option(help="The least to log.")] = "info",
) -> None:
    """Consume, transform and publish, until SIGTERM."""
    from stream_ingest.config import load_config
    from stream_ingest.logs import configure_logging
    from stream_ingest.worker.span import Span
    from stream_ingest.worker.supervisor import Supervisor, run_alone

    config = load_config(config_file, group)
    from_ms, until_ms = (
        None if text is None else max(0, round(option_time(text, option) * 1000))
        for text, option in ((since, "--from"), (until, "--until"))
    )
    if backfill := since is not None or until is not None:
        if config.group == load_config(config_file).group:
            raise SetupError("a backfill needs a --group of its own, so that the live group's offsets stay as they are")
        if from_ms is not None and until_ms is not None and from_ms >= until_ms:
            raise SetupError("--from must be earlier than --until")
        config.start, config.metrics.listen = "earliest", ""  # The port is the live worker's.
    configure_logging(log_level)
    span = Span(drain or backfill, from_ms, until_ms, max_rows_per_second)
    raise typer.Exit(run_alone(config, span) if workers == 1 else Supervisor(config, span, workers, log_level).run())
