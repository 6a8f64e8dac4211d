"""`check`: every fault in a config or transform, at once."""

from pathlib import Path
from typing import Annotated

import typer

from stream_ingest.cli.common import DEFAULT_CONFIG, say
from stream_ingest.cli.trial import Dictionaries, Functions, Project, lone_table


def check(
    transforms: Annotated[list[Path] | None, typer.Argument(metavar="[TRANSFORM]...", help="Transform files.")] = None,
    config_file: Annotated[
        Path | None, typer.Option("--config", "-c", metavar="FILE", help="Also check its broker, topics and store.")
    ] = None,
    project: Project = None,
    functions: Functions = None,
    dictionaries: Dictionaries = None,
) -> None:
    """Validate transforms, or a whole deployment."""
    from stream_ingest.config import load_config
    from stream_ingest.jobs.check import Findings, check_deployment, check_transform
    from stream_ingest.logs import configure_logging

    configure_logging("error")
    findings, config = Findings(), None
    for transform in transforms or ():
        check_transform(lone_table(transform, project, functions, dictionaries), findings)
    if config_file or not transforms:
        with findings.checking(str(config_file or DEFAULT_CONFIG)):
            config = load_config(config_file or DEFAULT_CONFIG)
    if config:
        check_deployment(config, findings)
    errors = findings.problems + findings.outages
    for label, lines in (("ok", findings.passed), ("warning", findings.warnings), ("error", errors)):
        for line in lines:
            say(f"{label}: {line}")
    raise typer.Exit(2 if findings.problems else 1 if findings.outages else 0)
