"""Benchmarks of stream-ingest, through its command and on real servers. Run nothing else meanwhile.

Formats and shapes are rows per CPU-second, without start-up, and as a ratio to plain JSON.
Each benchmark checks its output. A wrong output makes the exit code 1; a missed target is only marked.
"""

import argparse
import sys
import time
import traceback
from pathlib import Path

from tests.benchmarks import limits, operation, postgres, workbench
from tests.benchmarks.case import Case
from tests.benchmarks.comparison import Comparison
from tests.benchmarks.formats import FORMATS
from tests.benchmarks.report import Wrong, line
from tests.benchmarks.rig import Rig
from tests.benchmarks.routes import ROUTES
from tests.benchmarks.shapes import SHAPES
from tests.services import MissingService

CASES = {case.name: case for case in FORMATS + SHAPES}
# Those that need no server come first, to have the machine to themselves.
GROUPS = {
    "startup": {"startup": operation.startup},
    "scaling": {"scaling-try": operation.scaling_try, "scaling-run": operation.scaling_run},
    "formats": {case.name: case for case in FORMATS},
    "shapes": {case.name: case for case in SHAPES},
    "replay": {f"replay-{name}": CASES[name] for name in ("json", "csv", "zstd", "avro", "envelope")},
    "latency": {"latency": operation.latency},
    "idle": {"idle": operation.idle},
    "restart": {"restart": operation.restart},
    "limits": {
        "limits-bomb": limits.bomb,
        "limits-deep": limits.deep,
        "limits-tiny-rows": limits.tiny_rows,
        "limits-wide-rows": limits.wide_rows,
    },
    "postgres": {"postgres-clean": postgres.clean, "postgres-refused": postgres.refused},
    "workbench": {"workbench-full": workbench.full, "workbench-tenth": workbench.tenth},
}
BENCHMARKS = {name: benchmark for members in GROUPS.values() for name, benchmark in members.items()}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="groups or single benchmarks; default: all")
    parser.add_argument("--list", action="store_true", help="print the names")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--via", choices=ROUTES, help="the command for formats and shapes; default: run")
    parser.add_argument("--runs", type=int, default=1, help="how often to run each format or shape, for its median")
    parser.add_argument("--write", type=Path, metavar="DIR", help="only save each named case's transform and input")
    arguments = parser.parse_args()
    given = arguments.names or (["formats", "shapes"] if arguments.via else GROUPS)
    arguments.names = list(dict.fromkeys(member for name in given for member in GROUPS.get(name, [name])))
    if unknown := [name for name in arguments.names if name not in (CASES if arguments.write else BENCHMARKS)]:
        parser.error(f"no such {'format or shape' if arguments.write else 'benchmark'}: {unknown[0]}; see --list")
    return arguments


def print_names():
    for group, members in GROUPS.items():
        line(group)
        for name, benchmark in members.items():
            line(f"  {name:<20}{benchmark.about if isinstance(benchmark, Case) else benchmark.__doc__}")


def write_case(case, folder, scale):
    folder.mkdir(parents=True, exist_ok=True)
    pool, repeats = case.plan(scale)
    (folder / "input").write_bytes(case.file(case.rows(pool) * repeats))
    line(f"stream-ingest try {case.write_transforms(folder)[0]} {folder / 'input'}  # {pool * repeats:,} rows")


def measure(names, rig, via, runs):
    """Returns the names of those that failed."""
    comparisons = {route: Comparison(rig, route, runs) for route in ROUTES}
    failed, table = [], None
    for name in names:
        benchmark, comparison = BENCHMARKS[name], None
        if isinstance(benchmark, Case):
            comparison = comparisons["replay" if name in GROUPS["replay"] else via]
        if comparison is not table:
            line()
            if table := comparison:
                table.heading()
        try:
            comparison.show(benchmark) if comparison else benchmark(rig)
        except Exception as error:
            line(f"{name} FAILED: {error if isinstance(error, Wrong | MissingService) else traceback.format_exc()}")
            failed.append(name)
    return failed


def main():
    arguments = parse_arguments()
    if arguments.list:
        print_names()
    elif arguments.write:
        for name in arguments.names:
            write_case(CASES[name], arguments.write / name, arguments.scale)
    else:
        start = time.monotonic()
        with Rig(arguments.scale) as rig:
            failed = measure(arguments.names, rig, arguments.via or "run", arguments.runs)
        line(f"\nTook {time.monotonic() - start:,.0f} s at scale {arguments.scale:g}.")
        if failed:
            sys.exit(f"FAILED: {' '.join(failed)}")


if __name__ == "__main__":
    main()
