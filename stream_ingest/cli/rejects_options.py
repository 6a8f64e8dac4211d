"""The filter options that the reject commands share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from stream_ingest.errors import SetupError, suggest
from stream_ingest.moments import parse_time

if TYPE_CHECKING:
    from pathlib import Path

    from stream_ingest.rejects.filter import Filter
    from stream_ingest.rejects.search import Search

TableName = Annotated[str | None, typer.Option("--table", metavar="P.T", help="Only this table.")]
Since = Annotated[str | None, typer.Option("--since", metavar="TIME", help="From a time (UTC), or so long ago: 2h.")]
Until = Annotated[str | None, typer.Option("--until", metavar="TIME", help="Before a time (UTC), or so long ago.")]
Codes = Annotated[list[str] | None, typer.Option("--code", metavar="CODE", help="Only this code. Repeatable.")]
Stages = Annotated[
    list[str] | None,
    typer.Option("--stage", metavar="STAGE", help="decompress, parse, transform or load. Repeatable."),
]
Column = Annotated[str | None, typer.Option("--column", metavar="NAME", help="Only rows in which this column is bad.")]
Outcomes = Annotated[
    list[str] | None,
    typer.Option("--outcome", metavar="OUTCOME", help="rejected, nulled, replayed or all. Default: the first two."),
]
Run = Annotated[str | None, typer.Option("--run", metavar="ID", help="Only this run.")]


def build_filter(
    table: str | None = None,
    since: str | None = None,
    until: str | None = None,
    codes: list[str] | None = None,
    stages: list[str] | None = None,
    column: str | None = None,
    outcomes: list[str] | None = None,
    run: str | None = None,
) -> Filter:
    from stream_ingest.model import CODES, OUTCOMES, STAGES
    from stream_ingest.rejects.filter import Filter

    chosen = _choose("--outcome", outcomes, (*OUTCOMES, "all")) or Filter().outcomes
    wanted = Filter(
        table=table,
        since=parse_time(since) if since else None,
        until=parse_time(until) if until else None,
        codes=_choose("--code", codes, CODES),
        stages=_choose("--stage", stages, STAGES),
        column=column,
        outcomes=() if "all" in chosen else chosen,
        run=run,
    )
    if wanted.start >= wanted.end:
        raise SetupError(f"--since ({wanted.start}) must be earlier than --until ({wanted.end})")
    return wanted


def open_search(config_file: Path, table: str | None, group: str | None) -> Search:
    """The deployment's stored rejects, once `table` is known to be one of its own."""
    from stream_ingest.config import load_config
    from stream_ingest.rejects.search import Search

    search = Search(load_config(config_file, group))
    if table:
        search.check_table(table)
    return search


def _choose(option: str, given: list[str] | None, choices: Iterable[str]) -> tuple[str, ...]:
    known = {choice.lower(): choice for choice in choices}
    words = [word.strip() for words in given or () for word in words.split(",")]
    for word in words:
        if word.lower() not in known:
            advice = suggest(word, known) or f"; use {', '.join(known.values())}"
            raise SetupError(f'unknown {option} "{word}"{advice}')
    return tuple(known[word.lower()] for word in words)
