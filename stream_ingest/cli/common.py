"""Options and terminal output that commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from stream_ingest.errors import SetupError
from stream_ingest.logs import printable

DEFAULT_CONFIG = Path("stream-ingest.toml")
THRESHOLD_EXIT = 3

ConfigFile = Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The deployment's config file.")]
Group = Annotated[str | None, typer.Option(metavar="NAME", help="Another group's, such as a backfill's.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON lines.")]


def say(line: str = "") -> None:
    """Tell the person something, leaving standard output to the data."""
    print(printable(line), file=sys.stderr, flush=True)


def parse_time(text: str, option: str) -> float:
    """Epoch seconds, from a time given on the command line. One without a zone is UTC."""
    from stream_ingest.transform import times
    from stream_ingest.transform.problems import BadValue

    try:
        return times.parse_auto(text) / 10**9
    except BadValue as error:
        raise SetupError(f'{option}: "{text}" is {error.message}; write it like 2027-01-31T09:30:00Z') from error
