"""The `infer` command."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from stream_ingest.cli.common import say
from stream_ingest.errors import SetupError


def infer(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON or CSV, compressed or not; - is standard input.")],
    name: Annotated[str | None, typer.Option(help="The transform's name.", show_default="the file's")] = None,
    encoding: Annotated[str, typer.Option(help="The encoding of a CSV file.")] = "utf-8",
) -> None:
    """Print a working transform for sample data."""
    import json

    import msgspec

    from stream_ingest import jsontext
    from stream_ingest.jobs.infer import infer_transform

    is_stdin = str(file) == "-"
    name = name or ("" if is_stdin else file.name.partition(".")[0]) or "inferred"
    try:
        with nullcontext(sys.stdin.buffer) if is_stdin else file.open("rb") as data:
            proposal = infer_transform(data, str(file), name.encode(errors="replace").decode(), encoding)
    except OSError as error:
        raise SetupError(f"{file}: {error.strerror}") from error
    text = msgspec.json.format(jsontext.encode(proposal.transform), indent=2).decode()
    # JSON's own escapes keep the sample's control characters from reaching a terminal.
    text = "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    sys.stdout.buffer.write(text.encode() + b"\n")
    say(f"{len(proposal.transform['settings']['output_columns'])} columns from {proposal.rows:,} rows")
    for note in proposal.notes:
        say(f"note: {note}")
