"""Options and terminal output that commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from stream_ingest.errors import SetupError
from stream_ingest.logs import printable
from stream_ingest.moments import parse_time

DEFAULT_CONFIG = Path("stream-ingest.toml")
THRESHOLD_EXIT = 3

ConfigFile = Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The deployment's config file.")]
Group = Annotated[str | None, typer.Option(metavar="NAME", help="Another group's, such as a backfill's.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON lines.")]


def say(line: str = "") -> None:
    """Tell the person something, leaving standard output to the data."""
    print(printable(line), file=sys.stderr, flush=True)


def option_time(text: str, option: str) -> float:
    """Seconds since 1970."""
    try:
        return parse_time(text).timestamp()
    except SetupError as error:
        raise SetupError(f"{option}: {error}") from None
