"""Options and terminal output that commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from stream_ingest.logs import printable

DEFAULT_CONFIG = Path("stream-ingest.toml")
THRESHOLD_EXIT = 3

ConfigFile = Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The deployment's config file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON lines.")]


def say(line: str = "") -> None:
    """Tell the person something, leaving standard output to the data."""
    print(printable(line), file=sys.stderr, flush=True)
