"""The worst messages, each alone through a warmed-up `run`: time until it is committed, and peak memory."""

from dataclasses import replace

import orjson
import zstandard

from tests.benchmarks.case import BASELINE, Counts
from tests.benchmarks.report import expect, figure
from tests.benchmarks.routes import PROMPT_FILING, run_backlog, run_inputs
from tests.benchmarks.stand import open_stand
from tests.benchmarks.workload import COLUMNS, column, transform

_MEMORY_MIB = 1024


def _show(rig, name, message, rejects, over_limit, case=BASELINE):
    warm_up, _ = run_inputs(BASELINE, 0)
    with open_stand(rig, case) as stand:
        stand.set_up(rejects=PROMPT_FILING)
        usage = run_backlog(stand, warm_up, ([message], 1, Counts(rejected=rejects)))
        expect("LIMIT_EXCEEDED rejects", stand.metrics().total("rejects_total", code="LIMIT_EXCEEDED"), over_limit)
    figure(f"limits: {name}", usage.seconds, "s")
    figure(f"limits: {name}", usage.mib, "MiB", at_most=_MEMORY_MIB)


def bomb(rig):
    """A zstd message that unpacks to 1 GiB, and does not say so in its header."""
    mebibytes = rig.scaled(1024, least=128)
    packer = zstandard.ZstdCompressor().compressobj()
    parts = [packer.compress(b'{"path":"'), *(packer.compress(b"a" * 2**20) for _ in range(mebibytes))]
    _show(rig, f"{mebibytes:,} MiB zstd bomb", b"".join([*parts, packer.compress(b'"}'), packer.flush()]), 1, 1)


def deep(rig):
    """JSON nested 100,000 levels deep."""
    depth = rig.scaled(100_000, least=1000)
    _show(rig, f"JSON {depth:,} deep", b'{"geo":' * depth + b"0" + b"}" * depth, 1, 1)


def tiny_rows(rig):
    """One message of 500,000 tiny bad rows, the most that the limits let in."""
    count = rig.scaled(500_000)
    _show(rig, f"{count:,} tiny bad rows", b'{"bytes":"?"}\n' * count, count, 0)


def wide_rows(rig):
    """One message of rows in each of which 600 columns fail."""
    names, count = [f"n{number}" for number in range(600)], rig.scaled(4000)
    case = replace(BASELINE, transforms=[transform([*COLUMNS, *(column(name, "double") for name in names)])])
    message = zstandard.compress((orjson.dumps(dict.fromkeys(names, "?")) + b"\n") * count)
    _show(rig, f"{count:,} rows of 600 bad values", message, count, 0, case)
