"""`stream-ingest rejects`: the commands that look at rejects."""

import sys
from itertools import islice
from typing import Annotated

import typer

from stream_ingest.cli import rejects_upkeep
from stream_ingest.cli.common import DEFAULT_CONFIG, AsJson, ConfigFile, Group, say
from stream_ingest.cli.rejects_options import (
    Codes,
    Column,
    Outcomes,
    Run,
    Since,
    Stages,
    TableName,
    Until,
    build_filter,
    open_search,
)
from stream_ingest.errors import Outage, RunError, SetupError

_PAGE = 50
_NONE = "No rejects match."
_NONE_FILED = "No filed rejects match. New ones are filed within flush_seconds; `rejects tail` shows them at once."

app = typer.Typer(help="See, search, replay and delete rejects.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def summary(
    config_file: ConfigFile = DEFAULT_CONFIG,
    group: Group = None,
    table: TableName = None,
    since: Since = None,
    until: Until = None,
    code: Codes = None,
    stage: Stages = None,
    column: Column = None,
    outcome: Outcomes = None,
    run: Run = None,
    as_json: AsJson = False,
) -> None:
    """Count rejects by cause, with their commonest values and a hint."""
    from stream_ingest.cli import rejects_views as views

    wanted = build_filter(table, since, until, code, stage, column, outcome, run)
    found = open_search(config_file, table, group).summary(wanted, step_minutes=24 * 60)
    if as_json:
        views.print_json(found.causes)
    elif found.causes:
        views.print_summary(found)
    else:
        say(_NONE_FILED)


@app.command("list")
def list_rejects(
    config_file: ConfigFile = DEFAULT_CONFIG,
    group: Group = None,
    table: TableName = None,
    since: Since = None,
    until: Until = None,
    code: Codes = None,
    stage: Stages = None,
    column: Column = None,
    outcome: Outcomes = None,
    run: Run = None,
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", min=0, help=f"0 for all. Default: {_PAGE}, or all with --json or --csv."),
    ] = None,
    oldest_first: Annotated[bool, typer.Option("--oldest-first", help="Start with the oldest.")] = False,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")] = False,
) -> None:
    """List or export stored rejects, newest first."""
    from stream_ingest.cli import rejects_views as views
    from stream_ingest.logs import printable
    from stream_ingest.rejects.export import write_csv

    if as_json and as_csv:
        raise SetupError("give --json or --csv, not both")
    wanted = build_filter(table, since, until, code, stage, column, outcome, run)
    everything = open_search(config_file, table, group).records(wanted, oldest_first)
    rejects = islice(everything, _PAGE if limit is None and not (as_json or as_csv) else limit or None)
    if as_json:
        views.print_json(rejects)
    elif as_csv:
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
        write_csv(rejects, sys.stdout, printable if sys.stdout.isatty() else str)
    elif not views.print_lines(rejects):
        say(_NONE_FILED)
    elif next(everything, None):
        say("There are more: raise --limit, or narrow the filter.")


@app.command()
def show(
    id: Annotated[str, typer.Argument(metavar="ID", help="As `list` and `tail` print it.")],
    config_file: ConfigFile = DEFAULT_CONFIG,
    group: Group = None,
    table: TableName = None,
    raw: Annotated[bool, typer.Option("--raw", help="Print only the exact bytes of the row or message.")] = False,
    as_json: AsJson = False,
) -> None:
    """Explain one reject."""
    from stream_ingest.cli import rejects_views as views
    from stream_ingest.logs import printable
    from stream_ingest.model import to_bytes
    from stream_ingest.rejects.topic import resolve

    search = open_search(config_file, table, group)
    if not (reject := search.find(id, table=table)):
        from stream_ingest.rejects.unfiled import read_unfiled

        try:
            reject = next((r for r in read_unfiled(search.config) if r.id == id and r.outcome != "replayed"), None)
        except (Outage, RunError) as error:
            raise RunError(f'no stored reject has the id "{id}", and the topic was not searched: {error}') from None
        if not (reject := reject and resolve(reject, search.store)):
            raise RunError(f'no reject has the id "{id}"')
    if raw and sys.stdout.isatty():
        print(printable(to_bytes(reject.raw, reject.raw_encoding).decode(errors="backslashreplace")))
    elif raw:
        sys.stdout.buffer.write(to_bytes(reject.raw, reject.raw_encoding))
    elif as_json:
        views.print_json([reject])
    else:
        views.print_reject(reject)


@app.command()
def tail(
    config_file: ConfigFile = DEFAULT_CONFIG,
    group: Group = None,
    table: TableName = None,
    since: Since = None,
    until: Until = None,
    code: Codes = None,
    stage: Stages = None,
    column: Column = None,
    outcome: Outcomes = None,
    run: Run = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="How many recent ones to print.")] = 10,
    keep_on: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new ones until Ctrl-C.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the latest rejects from the topic, without waiting for their files."""
    from itertools import chain

    from stream_ingest.cli import rejects_views as views
    from stream_ingest.rejects.topic import resolve
    from stream_ingest.rejects.unfiled import current_state, follow, read_latest

    wanted = build_filter(table, since, until, code, stage, column, outcome, run)
    search = open_search(config_file, table, group)
    state = current_state(search.config)
    later = filter(wanted.matches, follow(search.config, state)) if keep_on else ()
    records = chain(read_latest(search.config, state, wanted, limit), later)
    if as_json:
        views.print_json((resolve(record, search.store) or record for record in records), flush=True)
    elif not views.print_lines(records):
        say(_NONE)


@app.command()
def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help='Such as "SELECT code, count() FROM rejects GROUP BY 1".')],
    config_file: ConfigFile = DEFAULT_CONFIG,
    group: Group = None,
    table: TableName = None,
    since: Since = None,
    until: Until = None,
    code: Codes = None,
    stage: Stages = None,
    column: Column = None,
    outcome: Outcomes = None,
    run: Run = None,
    as_json: AsJson = False,
) -> None:
    """Run ClickHouse SQL over a table named rejects, which holds those that pass the filter."""
    from stream_ingest.cli import rejects_views as views
    from stream_ingest.rejects import export

    wanted = build_filter(table, since, until, code, stage, column, outcome, run)
    rows = export.query(open_search(config_file, table, group).records(wanted), sql)
    names = next(rows, [])
    if as_json:
        views.print_json(dict(zip(names, row, strict=True)) for row in rows)
    else:
        views.print_table(names, rows)


app.command()(rejects_upkeep.prune)
app.command()(rejects_upkeep.erase)
