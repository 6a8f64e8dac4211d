"""`tables`, `runs` and `resume`: the state of a deployment."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from stream_ingest.cli.common import DEFAULT_CONFIG, AsJson, ConfigFile, Group, say
from stream_ingest.errors import Outage
from stream_ingest.logs import printable


def tables(config_file: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Print each table's ids, topics and reject path."""
    from stream_ingest.config import load_config
    from stream_ingest.rejects.store import Store

    config = load_config(config_file)
    for number, table in enumerate(config.tables):
        facts = {
            "table": table.full_name,
            "project_id": table.project_id or table.project,
            "table_id": table.table_id or table.name,
            "topics": table.topics,
            "output": f"PostgreSQL table {table.postgres.table}" if table.postgres else table.output_topic,
            "transforms": table.transforms,
            "rejects_topic": config.rejects.topic,
            "rejects_path": Store(config.rejects).url(f"{table.folder}/unknown/stream"),
        }
        if as_json:
            print(json.dumps(facts))
            continue
        print(end="\n" if number else "")
        for name, value in facts.items():
            print(printable(f"{name:14} {', '.join(value) if isinstance(value, list) else value}"))


def runs(
    config_file: ConfigFile = DEFAULT_CONFIG,
    table: Annotated[str | None, typer.Option(metavar="P.T", help="Only this table.")] = None,
    group: Group = None,
    as_json: AsJson = False,
) -> None:
    """Print what each run has processed, its latest instance first."""
    from msgspec.structs import asdict

    from stream_ingest.config import load_config
    from stream_ingest.jobs.runs import list_instances, read_checkpoints
    from stream_ingest.rejects.store import Store

    config = load_config(config_file, group)
    chosen, store = [config.table(table)] if table else config.tables, Store(config.rejects)
    try:
        checkpoints = read_checkpoints(config)
    except Outage as outage:
        say(f"warning: {outage}; runs that did not end cleanly may have processed more than is shown")
        checkpoints = []
    lines = []
    for instance in (found for each in chosen for found in list_instances(config, each, store, checkpoints)):
        facts, counts = instance._asdict(), asdict(instance.tally)
        tally = facts.pop("tally")
        by_stage = {stage: counts.pop(stage) for stage in ("decompress", "parse", "transform", "load")}
        lines.append(facts | {"processed": tally.processed, **counts, "rejected": tally.rejected, "stages": by_stage})
    if as_json:
        for line in lines:
            print(json.dumps(line))
    elif lines:
        _print_runs(lines)
    else:
        say("No runs yet.")


def _print_runs(lines: Sequence[dict[str, Any]]) -> None:
    counts = ("processed", "published", "nulled", "skipped", "rejected")
    cells = [["status", "started (UTC)", "last seen", *counts, "by stage"]]
    for line in lines:
        times = [line[name][:19].replace("T", " ") for name in ("started", "updated")]
        stages = ", ".join(f"{stage} {count:,}" for stage, count in line["stages"].items() if count)
        cells.append([line["status"], *times, *(f"{line[name]:,}" for name in counts), stages])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    headings = ["", *(f"{line['table']}, run {line['run']}" for line in lines)]
    for previous, heading, row in zip(["", *headings], headings, cells, strict=False):
        if heading != previous:
            print(printable(heading))
        aligned = (
            cell.rjust(w) if 2 < at < 8 else cell.ljust(w) for at, (cell, w) in enumerate(zip(row, widths, strict=True))
        )
        print("  " + "  ".join(aligned).rstrip())


def resume(
    table: Annotated[str, typer.Option(metavar="P.T", help="The table that a threshold paused.")],
    config_file: ConfigFile = DEFAULT_CONFIG,
    group: Group = None,
) -> None:
    """End a threshold's pause, on every worker."""
    from stream_ingest.config import load_config
    from stream_ingest.jobs import runs

    config = load_config(config_file, group)
    paused = runs.resume(config, config.table(table))
    for position, checkpoint in paused:
        assert checkpoint.pause
        place = f"{position.topic}/{position.partition}"
        say(f"{place} resumes at offset {position.offset}. It was paused because {checkpoint.pause.reason}.")
    if not paused:
        say(f"{table} is not paused.")
