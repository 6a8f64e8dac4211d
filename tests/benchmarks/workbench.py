"""The reject commands on a month of rejects in S3. Every figure includes the command's start."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import msgspec
import orjson

from stream_ingest.config import load_config
from stream_ingest.model import Origin, Reject
from stream_ingest.rejects.cuts import Filer
from stream_ingest.rejects.store import Store
from stream_ingest.rejects.topic import encode
from tests.benchmarks import workload
from tests.benchmarks.case import BASELINE, Counts
from tests.benchmarks.report import expect, figure
from tests.benchmarks.routes import try_files, via_replay
from tests.benchmarks.stand import open_stand
from tests.benchmarks.usage import run_command

_FILES = 10_000
_SPAN_MS = 30 * 86_400_000
_MEMORY_MIB = 300
# A cut has a file for each cause.
_CAUSES = tuple((name, "unknown") for name in ("bytes", "status", "received", "upstream_ms"))
_FIXED = workload.transform(null_values=["-", "unknown"])


def _specimens(stand):
    """Real reject records, as `try` makes them, with the causes in turn."""
    case = replace(BASELINE, bad=1, faults=_CAUSES)
    (stand.folder / "bad").write_bytes(case.file(case.rows(2000)))
    try_files(stand.folder, stand.transform_file, ["bad"], case.counts(2000))
    records = msgspec.json.Decoder(Reject).decode_lines((stand.folder / "rejects").read_bytes())
    ours = {"group": stand.group, "run": "month", "project": "web", "table": "requests"}
    return [msgspec.structs.replace(record, **ours) for record in records]


def _lay_down(stand, cuts, per_cut):
    """File rejects as an archiver would have over 30 days. Returns the time of each cut's rejects, in ms."""
    specimens, now = _specimens(stand), int(time.time() * 1000)
    filer = Filer(Store(load_config(stand.config_file).rejects), stand.group, "earlier-topic", 0)
    # A cut lies within one second, so that it is never split by midnight.
    starts = [(now - 60_000 - _SPAN_MS * (cuts - 1 - cut) // cuts) // 1000 * 1000 for cut in range(cuts)]

    def file(cut):
        records, second = [], workload.iso(starts[cut])[:-4]
        for offset in range(cut * per_cut, (cut + 1) * per_cut):
            millisecond = offset % per_cut * 1000 // per_cut
            reject = msgspec.structs.replace(
                specimens[offset % len(specimens)],
                id=f"{offset * 0x9E3779B97F4A7C15F39CC061 % 2**96:024x}",
                time=f"{second}{millisecond:03}Z",
                origin=Origin(stand.inputs[0], 0, offset, 0, starts[cut]),
            )
            records.append((offset, encode(reject), reject))
        filer.write(*filer.claim(records))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(file, range(cuts)))
    return starts


@contextmanager
def _month(rig, per_file):
    with open_stand(rig, BASELINE) as stand:
        stand.set_up(rejects={"url": rig.s3.new_url(), "options": rig.s3.options})
        per_cut = per_file * len(_CAUSES)
        yield stand, _lay_down(stand, rig.scaled(_FILES / len(_CAUSES)), per_cut), per_cut


def _show(name, usage, seconds):
    figure(f"workbench: {name}", usage.seconds, "s", at_most=seconds)
    figure(f"workbench: {name}", usage.mib, "MiB", at_most=_MEMORY_MIB)


def _summary(stand, wanted, *options):
    ended = run_command(stand.folder, "rejects", "summary", "--json", *options)
    expect("rejects in the summary", sum(orjson.loads(cause)["count"] for cause in ended.stdout.splitlines()), wanted)
    return ended.usage


def full(rig):
    """1,000,000 rejects in 10,000 files over 30 days: first page, summaries and replay."""
    via_replay(rig, BASELINE)  # A new broker spends a third of a core on compiling itself.
    with _month(rig, per_file=100) as (stand, starts, per_cut):
        total = len(starts) * per_cut
        page = run_command(stand.folder, "rejects", "list", "--json", "--limit", 50)
        expect("rejects on the page", page.stdout.count(b"\n"), 50)
        _show("first page", page.usage, 1)

        since = (int(time.time()) - 3600) * 1000
        recent = sum(start >= since for start in starts) * per_cut
        _show("summary of the last hour", _summary(stand, recent, "--since", workload.iso(since)), 1)
        _show(f"summary of {total:,}", _summary(stand, total), 10)

        stand.case = replace(BASELINE, transforms=[_FIXED])
        stand.set_up(rejects=stand.settings["rejects"])
        usage = run_command(stand.folder, "rejects", "replay", "--table", stand.table).usage
        stand.check_output(Counts(total))
        figure("workbench: replay", total / usage.seconds, "rows/s", at_least=30_000)
        figure("workbench: replay", usage.mib, "MiB", at_most=_MEMORY_MIB)


def tenth(rig):
    """A tenth of the rejects in as many files, whose summary should take about as long."""
    with _month(rig, per_file=10) as (stand, starts, per_cut):
        total = len(starts) * per_cut
        _show(f"summary of {total:,} in as many files", _summary(stand, total), 10)
