"""`stream-ingest rejects`: the commands that delete."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from stream_ingest.cli.common import DEFAULT_CONFIG, AsJson, ConfigFile, Group, say
from stream_ingest.cli.rejects_options import TableName, open_search
from stream_ingest.errors import Outage, RunError, SetupError
from stream_ingest.moments import parse_time

if TYPE_CHECKING:
    from stream_ingest.rejects.search import Search

DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would be deleted.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

_SHORTEST_TEXT = 3
_NOUNS = {"rejected": "rejects", "nulled": "warnings", "replayed": "replay marks"}


def prune(
    config_file: ConfigFile = DEFAULT_CONFIG,
    group: Group = None,
    table: TableName = None,
    older_than: Annotated[
        str | None, typer.Option("--older-than", metavar="AGE", help="Such as 12h or 90d, or a time. Default: 30d.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Everything of --table, as after removing it.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete old rejects, or all of one table's."""
    from rich.filesize import decimal

    from stream_ingest.rejects.prune import plan_prune

    if everything and (not table or older_than):
        raise SetupError("--all needs --table, and goes without --older-than")
    age = older_than or "30d"
    before = None if everything else parse_time(f"{age}d" if age.isdigit() and len(age) < 8 else age)
    search = open_search(config_file, table, group)
    plan = plan_prune(search.store, search.config, before, table)
    scope = f"from before {before:%Y-%m-%d %H:%M:%S} UTC" if before else f"of {table}"
    _report(plan.records, as_json)
    if not plan.files:
        say(f"No files hold only records {scope}.")
    else:
        say(f"To delete: {plan.files:,} files ({decimal(plan.size)}) {scope}, in {search.store.url()}")
    if dry_run or not any(plan.steps) or not (plan.files or yes):
        return
    _confirm("Delete them for good?", yes)
    plan.carry_out()
    say(f"Deleted {plan.files:,} files.")


def erase(
    contains: Annotated[str, typer.Option("--contains", metavar="TEXT", help="Such as a person's email address.")],
    config_file: ConfigFile = DEFAULT_CONFIG,
    group: Group = None,
    table: TableName = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete every stored record that holds a text."""
    from stream_ingest.rejects.erase import erase as erase_stored

    if len(contains.strip()) < _SHORTEST_TEXT and contains.isascii():
        raise SetupError(f"--contains needs at least {_SHORTEST_TEXT} characters, or it would match nearly everything")
    search = open_search(config_file, table, group)
    # Asked before the store is read, so that a record being filed now is seen in one place or the other.
    unfiled = _count_unfiled(search, contains, table)
    found = erase_stored(search.store, search.config, contains, table, dry_run=dry_run or not yes)
    _report(found.records, as_json)
    if found.files and not dry_run and not yes:
        _confirm(f"Erase these {found.records.total():,} records for good?", yes)
        found = erase_stored(search.store, search.config, contains, table)
    say(f"{'Would erase' if dry_run else 'Erased'} {found.records.total():,} records from {found.files:,} files.")
    say(f"The copies on {search.config.rejects.topic} go only when its retention removes them.")
    left = [f"{url} holds the text, but Hydrolix wrote it; edit or delete it yourself" for url in found.hydrolix_files]
    if unfiled:
        left.append(f"{unfiled:,} records that hold the text are not filed yet; erase again once a worker files them")
    for problem in left:
        say(f"not erased: {problem}")
    if left and not dry_run:
        raise typer.Exit(1)


def _count_unfiled(search: Search, text: str, table: str | None) -> int:
    from stream_ingest.rejects.erase import needle_for
    from stream_ingest.rejects.filter import Filter
    from stream_ingest.rejects.topic import resolve
    from stream_ingest.rejects.unfiled import read_unfiled

    needle, wanted = needle_for(search.config, text), Filter(table=table, outcomes=())
    try:
        return sum(
            needle.is_in(resolve(r, search.store) or r) for r in read_unfiled(search.config) if wanted.matches(r)
        )
    except (Outage, RunError) as error:
        say(f"warning: records that are not filed yet could not be searched: {error}")
        return 0


def _report(records: Counter[tuple[str, str]], as_json: bool) -> None:
    from stream_ingest.cli.rejects_views import print_json

    counts = sorted((+records).items())
    if as_json:
        print_json({"table": table, "outcome": outcome, "count": count} for (table, outcome), count in counts)
        return
    for (table, outcome), count in counts:
        print(f"{count:>12,} {_NOUNS[outcome]} of {table}", flush=True)


def _confirm(question: str, yes: bool) -> None:
    if yes:
        return
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        say()
        raise RunError("nothing was deleted; answer y, or give --yes")
