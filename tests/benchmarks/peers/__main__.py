"""stream-ingest, with its defaults, beside its peers: the same broker, input and lz4 output, exactly once.

The figures are medians of alternating runs, after a warm-up of 40% of the rows. Run nothing else meanwhile.
"""

import argparse
import statistics
import sys
from functools import partial

from tests.benchmarks.peers.contenders import PEERS
from tests.benchmarks.peers.floor import STEPS
from tests.benchmarks.peers.race import Race
from tests.benchmarks.report import Wrong, line, verdict
from tests.benchmarks.rig import Rig

PRODUCT = "stream-ingest"
_FLOORS = {f"floor: {name}": step for name, step in STEPS.items()}
_FULL_ROWS = 4_000_000


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.peers", description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="default: all that can do the job")
    parser.add_argument("--job", choices=("standard", "packed"), default="standard")
    parser.add_argument("--floors", action="store_true", help="also run bare loops that do less than the worker")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--rows", type=int, default=_FULL_ROWS)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    arguments = parser.parse_args()
    able = [name for name, peer in PEERS.items() if arguments.job in peer.jobs]
    if arguments.peers is None:
        arguments.peers = able
    elif set(arguments.peers) - set(able):
        parser.error(f"the {arguments.job} job is written only for {', '.join(able)}")
    if arguments.floors and arguments.job != "standard":
        parser.error("the floors are written only for the standard job")
    return arguments


def print_table(results):
    medians = {
        name: [
            statistics.median(figures)
            for figures in zip(*((r.per_cpu_second, r.per_second, r.usage.mib) for r in runs), strict=True)
        ]
        for name, runs in results.items()
    }
    line(f"\n{'':<16}{'rows/CPU-s':>12}{'rows/s':>12}{'MiB':>7}{'our lead':>10}{'target':>10}")
    for name, (per_cpu_second, per_second, mib) in medians.items():
        lead = medians[PRODUCT][0] / per_cpu_second
        judged = f"{'MiB':>10}{verdict(mib, at_most=200)}" if name == PRODUCT else f"{lead:>10.2f}{verdict(lead, 2)}"
        line(f"{name:<16}{per_cpu_second:>12,.0f}{per_second:>12,.0f}{mib:>7,.0f}{'' if name in _FLOORS else judged}")
    line("\nEvery run of these published exactly the expected rows. Work left out:")
    for name in results:
        if name not in _FLOORS:
            line(f"{name:<16}{'None.' if name == PRODUCT else PEERS[name].leaves_out}")
    for name in filter(results.__contains__, _FLOORS):
        line(f"{name:<16}{1e6 / medians[name][0]:>5.1f} µs a row. {_FLOORS[name].__doc__} Its rows are only counted.")


def main():
    arguments = parse_arguments()
    commands = {name: PEERS[name].build() for name in arguments.peers}
    with Rig() as rig:
        race = Race(rig.kafka, arguments.job, round(arguments.rows * arguments.scale))
        line(f"The {arguments.job} job, on {race.counts.rows:,} rows.")
        contenders = {PRODUCT: race.run_product}
        contenders |= {name: partial(race.run_peer, commands[name], PEERS[name].keeps_rejects) for name in commands}
        if arguments.floors:
            contenders |= {name: partial(race.run_floor, step.__name__) for name, step in _FLOORS.items()}
        results = {name: [] for name in contenders}
        for number in range(1, arguments.runs + 1):
            for name in list(results):
                try:
                    result, is_steady = contenders[name]()
                except Wrong as error:
                    if name == PRODUCT:
                        sys.exit(f"{name} FAILED: {error}")
                    line(f"{name} FAILED: {error}")
                    del results[name]
                    continue
                results[name].append(result)
                caveat = "" if is_steady else "  (too few rows: start-up is included)"
                line(f"run {number}: {name:<16}{result.per_cpu_second:>12,.0f} rows/CPU-s{caveat}")
    print_table(results)
    if failed := contenders.keys() - results.keys():
        sys.exit(f"FAILED: {' '.join(failed)}")


if __name__ == "__main__":
    main()
