"""The `stream-ingest` command.

Command modules import the rest of the package inside each command, so that `--help` and `try` start quickly.
"""

import sys
from typing import Annotated

import typer

from stream_ingest import __version__, runtime
from stream_ingest.cli import check, demo, infer, ingest, rejects, replay, run, runs, trial, ui
from stream_ingest.cli.common import say
from stream_ingest.errors import Outage, RunError, SetupError

app = typer.Typer(
    help="A Kafka ingest worker: typed rows out, every reject kept and replayable, exactly once.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They would print local variables, secrets among them.
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"stream-ingest {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


app.command()(demo.demo)
app.command()(run.run)
app.command("try")(trial.try_transform)
app.command()(check.check)
app.command()(ingest.ingest)
app.command()(infer.infer)
app.command()(runs.tables)
app.command()(runs.runs)
app.command()(runs.resume)
rejects.app.command()(replay.replay)
app.add_typer(rejects.app, name="rejects")
app.command()(ui.ui)


def main() -> None:
    runtime.tune()
    try:
        app()
    except SetupError as error:
        for problem in error.problems:
            say(f"error: {problem}")
        sys.exit(2)
    except (Outage, RunError) as error:
        say(f"error: {error}")
        sys.exit(1)
