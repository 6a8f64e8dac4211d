"""`rejects replay`: recover the rows that a fix has made good."""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_ingest.cli.common import DEFAULT_CONFIG, AsJson, ConfigFile, Group, say
from stream_ingest.cli.rejects_options import Codes, Column, Run, Since, Stages, TableName, Until, build_filter
from stream_ingest.errors import RunError, SetupError
from stream_ingest.logs import configure_logging, printable

if TYPE_CHECKING:
    from stream_ingest.jobs.replay.plan import Plan
    from stream_ingest.jobs.replay.report import Report
    from stream_ingest.rejects.search import Search
    from stream_ingest.worker.signals import Controls

_SHOWN_CAUSES = 20
_SHOWN_OF_A_ROW = 500


def replay(
    config_file: ConfigFile = DEFAULT_CONFIG,
    table: TableName = None,
    since: Since = None,
    until: Until = None,
    code: Codes = None,
    stage: Stages = None,
    column: Column = None,
    run: Run = None,
    transform: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use this transform, not the table's current one.")
    ] = None,
    max_age_days: Annotated[
        float | None, typer.Option(min=0, max=1_000_000, metavar="N", help="Accept rows this old. 0 is no limit.")
    ] = None,
    output_topic: Annotated[
        str | None, typer.Option(metavar="TOPIC", help="Publish here, not to the table's output.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be fixed.")] = False,
    group: Group = None,
    as_json: AsJson = False,
) -> None:
    """Run stored rejects through the transform again, and publish each fixed row once."""
    from stream_ingest.config import load_config
    from stream_ingest.jobs.replay.plan import Changes, Plan
    from stream_ingest.rejects.search import Search
    from stream_ingest.worker.signals import Controls

    configure_logging("warning")
    logging.getLogger("librdkafka").disabled = True  # Whatever stops a replay is told in plainer words.
    wanted = build_filter(table, since, until, code, stage, column, run=run)
    config = load_config(config_file, group)
    tables = [config.table(table)] if table else config.tables
    if len(tables) > 1 and (transform or output_topic):
        raise SetupError("--transform and --output-topic need --table, since the config has several tables")
    plans = [Plan(config, each, wanted, Changes(transform, max_age_days, output_topic)) for each in tables]
    search, controls = Search(config), Controls()
    if not dry_run:
        controls.listen()
    for plan in plans:
        if dry_run:
            _rehearse(plan, search, as_json)
        else:
            _replay(plan, search, controls, as_json)


def _rehearse(plan: Plan, search: Search, as_json: bool) -> None:
    from stream_ingest.jobs.replay.job import unfiled_records
    from stream_ingest.jobs.replay.plan import in_chunks
    from stream_ingest.jobs.replay.retrial import rehearse

    unfiled = unfiled_records(plan.config, plan.wanted)
    marks, waiting = unfiled or (set(), 0)
    report = rehearse(plan, in_chunks(plan.rejects(search, marks)))
    _print(report, as_json, dry_run=True)
    if unfiled is None:
        say("note: the rejects topic could not be read, so this covers only what is filed")
    if waiting:
        say(f"note: up to {waiting:,} more rejects are not filed yet; a replay tries those too")
    if report.refused_before:
        say(f"note: the output refused {report.refused_before:,} of these before, and a dry run does not ask it again")


def _replay(plan: Plan, search: Search, controls: Controls, as_json: bool) -> None:
    from rich.console import Console

    from stream_ingest.jobs.replay.job import Replay

    job, console = Replay(plan, search), Console(file=sys.stderr)
    try:
        with console.status(f"Replaying {plan.table.full_name}") as status:
            job.run(controls.stop, lambda r: status.update(f"{r.replayed.total():,} of {r.tried.total():,} replayed"))
    except Exception:
        if job.report.tried:
            _print(job.report, as_json, dry_run=False)
        raise
    _print(job.report, as_json, dry_run=False)
    if controls.stop.is_set():
        raise RunError("interrupted; run it again to replay the rest")


def _print(report: Report, as_json: bool, dry_run: bool) -> None:
    import msgspec

    from stream_ingest.cli.rejects_views import print_json

    if not as_json:
        print(*map(printable, _lines(report, dry_run)), sep="\n", flush=True)
        return
    rows = report.rows
    facts = {
        "table": report.table,
        "dry_run": dry_run,
        "tried": report.tried.total(),
        "replayed": report.replayed.total(),
        "still_failing": report.failing.total(),
        "published": rows.published,
        "nulled": rows.nulled,
        "skipped": rows.skipped,
        "new_rejects": rows.rejected,
        "causes": [prospect._asdict() for prospect in report.prospects()],
        "failures": [{"count": count} | msgspec.structs.asdict(fault) for count, fault in report.failures()],
        "samples": list(map(msgspec.Raw, report.samples if dry_run else ())),
    }
    print_json([facts], flush=True)


def _lines(report: Report, dry_run: bool) -> Iterator[str]:
    from stream_ingest.jobs.causes import explain

    if not report.tried:
        yield f"{report.table}: nothing to replay. Warnings never are, and duplicates only with --code DUPLICATE_ROW."
        return
    rows, counts = report.rows, f"{report.replayed.total():,} of {report.tried.total():,} rejects"
    yield f"{report.table}: {counts} {'would be replayed (dry run)' if dry_run else 'replayed'}"
    others = {"with nulled columns": rows.nulled, "skipped": rows.skipped, "rejected on their own": rows.rejected}
    parts = [f"{rows.published:,} published", *(f"{count:,} {label}" for label, count in others.items() if count)]
    yield f"Rows: {', '.join(parts)}"
    yield ""
    yield f"{'tried':>10}  {'fixed':>10}  stored cause"
    for code, column, tried, replayed in report.prospects():
        yield f"{tried:>10,}  {replayed:>10,}  {code}  {column}".rstrip()
    for count, fault in report.failures()[:_SHOWN_CAUSES]:
        yield ""
        yield f"{count:,} still failing: {fault.code}"
        yield from explain(fault.reason, fault.errors)
    if dry_run and report.samples:
        yield from ("", "Sample rows:")
        for sample in map(bytes.decode, report.samples):
            yield f"  {sample[:_SHOWN_OF_A_ROW]}{'…' * (len(sample) > _SHOWN_OF_A_ROW)}"
