"""The ways to put a case through the product: `run`, `try`, `ingest` and `rejects replay`."""

import re
import subprocess
from typing import NamedTuple

from tests.benchmarks import topics
from tests.benchmarks.case import Counts
from tests.benchmarks.report import Wrong, expect
from tests.benchmarks.rig import scratch
from tests.benchmarks.stand import open_stand, watch
from tests.benchmarks.usage import Tree, Usage, run_command

# The one setting that is not the default, which would have each case wait 30 s for its last file.
PROMPT_FILING = {"flush_seconds": 0.5}
_WARM_UP_ROWS = 2000
_TRY_REPORT = re.compile(r"rows?: ([\d,]+) good(?: \(([\d,]+) with nulled columns\))?, ([\d,]+) rejected")


class Result(NamedTuple):
    rows: int
    usage: Usage

    @property
    def per_cpu_second(self):
        return self.rows / max(self.usage.cpu, 0.001)

    @property
    def per_second(self):
        return self.rows / max(self.usage.seconds, 0.001)


def _all_have_partitions(stand, workers):
    [answer] = stand.kafka.admin.describe_consumer_groups([stand.group]).values()
    members = [] if answer.exception() else answer.result().members
    shares = [len(member.assignment.topic_partitions) for member in members if member.assignment]
    return len(shares) == workers and all(shares) and sum(shares) == stand.partitions


def run_backlog(stand, warm_up, backlog, workers=1, in_kafka=True):
    """The usage of a warmed-up `run` on a backlog, filing included. Each input is messages, repeats and counts.

    The backlog is written in a transaction that stays open until the worker is ready. So the worker meets all of it
    at once, has fetched none of it before the clock starts, and shares the machine with no producer.
    """
    worker = stand.start("--workers", workers)
    feeder = topics.Feeder(stand.kafka, **{"transactional.id": f"{stand.group}-in", "transaction.timeout.ms": 900_000})
    feeder.producer.init_transactions(60)
    feeder.producer.begin_transaction()
    stand.feed(feeder, *warm_up[:2])
    feeder.producer.commit_transaction(60)
    feeder.producer.begin_transaction()
    stand.feed(feeder, *backlog[:2])
    if workers > 1:
        watch(worker, "each worker had partitions", lambda: _all_have_partitions(stand, workers))
    stand.await_rows(worker, warm_up[2], in_kafka)
    stand.await_files(worker, warm_up[2])

    wanted = warm_up[2].plus(backlog[2])
    tree = Tree(worker.pid)
    start = tree.usage()
    feeder.producer.commit_transaction(60)
    stand.await_rows(worker, wanted, in_kafka)
    committed = tree.usage()
    expect("the worker's counts", stand.counted(), wanted)
    stand.await_files(worker, wanted)
    usage = tree.usage()._replace(seconds=committed.seconds).since(start)
    stand.check_files(wanted)
    if in_kafka:
        stand.check_output(wanted)
    return usage


def run_inputs(case, scale):
    """A warm-up and a backlog, as `run_backlog` takes them."""
    pool, repeats = case.plan(scale)
    warm = max(case.per_message, min(pool, _WARM_UP_ROWS))
    warm -= warm % case.per_message
    messages = case.messages(case.rows(pool + warm if case.distinct else pool))
    rest = messages[warm // case.per_message :] if case.distinct else messages
    return (messages[: warm // case.per_message], 1, case.counts(warm)), (
        rest,
        repeats,
        case.counts(pool).times(repeats),
    )


def via_run(rig, case, workers=1):
    warm_up, backlog = run_inputs(case, rig.scale)
    with open_stand(rig, case) as stand:
        stand.set_up(rejects=PROMPT_FILING)
        return Result(backlog[2].rows, run_backlog(stand, warm_up, backlog, workers))


def write_files(case, folder, scale):
    """A small file that shows the cost of starting, and then the input; each with its counts.

    The input is one file under several names, since not every format can be joined end to end.
    """
    pool, repeats = case.plan(scale)
    rows = case.rows(pool)
    (folder / "small").write_bytes(case.file(rows[:100]))
    names = [f"input-{number}" for number in range(repeats)]
    (folder / names[0]).write_bytes(case.file(rows))
    for name in names[1:]:
        (folder / name).hardlink_to(folder / names[0])
    return (["small"], case.counts(100)), (names, case.counts(pool).times(repeats))


def try_files(folder, transform, names, wanted, stdout=subprocess.DEVNULL, rejects="rejects"):
    ended = run_command(folder, "try", transform, *names, "--rejects", rejects, codes=(0, 1), stdout=stdout)
    if not (report := _TRY_REPORT.search(ended.stderr)):
        raise Wrong(f"try gave no counts:\n{ended.stderr[-3000:]}")
    good, nulled, rejected = (int(number.replace(",", "")) for number in report.groups("0"))
    if (found := Counts(good, rejected, nulled)) != wanted:
        raise Wrong(f"try counted {found}, not {wanted}:\n{ended.stderr[-3000:]}")
    expect("reject records", (folder / rejects).read_bytes().count(b"\n"), wanted.rejected + wanted.nulled)
    return ended


def via_try(rig, case):
    with scratch() as folder:
        [transform] = case.write_transforms(folder)
        small, large = write_files(case, folder, rig.scale / 2)
        starting = try_files(folder, transform, *small, stdout=subprocess.PIPE)
        expect("rows printed", starting.stdout.count(b"\n"), small[1].published)
        return Result(large[1].rows - small[1].rows, try_files(folder, transform, *large).usage.since(starting.usage))


def via_ingest(rig, case):
    with open_stand(rig, case) as stand:
        stand.set_up()
        small, large = write_files(case, stand.folder, rig.scale)
        starting, whole = (
            run_command(stand.folder, "ingest", "--table", stand.table, *names).usage for names, _ in (small, large)
        )
        wanted = small[1].plus(large[1])
        stand.check_output(wanted)
        stand.check_files(wanted)
        return Result(large[1].rows - small[1].rows, whole.since(starting))


def via_replay(rig, case):
    """Every row is first refused as too old, and then replayed with no such limit."""
    pool, repeats = case.plan(rig.scale / 3)
    wanted = case.counts(pool).times(repeats)
    with open_stand(rig, case) as stand:
        stand.set_up({"cold_data_max_age_days": 0.001})
        replay = stand.folder, "rejects", "replay", "--table", stand.table
        starting = run_command(*replay).usage
        stand.feed(topics.Feeder(stand.kafka), case.messages(case.rows(pool)), repeats)
        stand.drain(timeout=600)
        stand.check_files(Counts(rejected=wanted.rows))
        stand.set_up()
        usage = run_command(*replay).usage.since(starting)
        stand.check_output(wanted)
        return Result(wanted.rows, usage)


ROUTES = {"run": via_run, "try": via_try, "ingest": via_ingest, "replay": via_replay}
