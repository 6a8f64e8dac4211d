"""Seeded faults over numbered rows: nothing may be lost or doubled, counts must be exact and memory flat."""

import argparse
import random
import shutil
import statistics
import sys
import tempfile
import time

from tests.services import S3, Deployment
from tests.services.registry import SchemaRegistry
from tests.services.replicated_kafka import ReplicatedKafka
from tests.services.s3 import forget_aws_environment
from tests.soak import broken
from tests.soak.faults import Fleet
from tests.soak.scenario import EVERY_FAULT, configure, endure
from tests.soak.traffic import Traffic

_ALLOWED_GROWTH = 1.2


def faults_for(seconds, chance):
    end = time.monotonic() + seconds
    while True:
        for fault in chance.sample(round_of_faults := [*EVERY_FAULT, "kill", "kill"], len(round_of_faults)):
            if time.monotonic() > end:
                return
            yield fault


def memory_problems(samples):
    """The first third is warm-up, in which queues and caches reach their sizes."""
    third = max(1, len(samples) // 3)
    middle, last = statistics.median(samples[third : 2 * third]), statistics.median(samples[-third:])
    print("MiB after each fault:", *(f"{sample:.0f}" for sample in samples))
    print(f"memory of the steady worker: {middle:.0f} MiB in the middle third, {last:.0f} MiB in the last")
    return ["the steady worker's memory grew"] if last > middle * _ALLOWED_GROWTH else []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--protocol", choices=("classic", "consumer"), default="classic")
    parser.add_argument("--break-commit-order", action="store_true", help="to see the checker fail")
    options = parser.parse_args()
    forget_aws_environment()
    folder, seconds, chance = tempfile.mkdtemp(prefix="soak-"), options.minutes * 60, random.Random(options.seed)
    with (
        ReplicatedKafka() as kafka,
        S3() as s3,
        SchemaRegistry() as registry,
        Deployment(kafka, folder, 6) as deployment,
    ):
        traffic = Traffic(options.rows, registry=registry)
        configure(deployment, traffic, store=s3, protocol=options.protocol)
        if options.break_commit_order:
            deployment.environment |= broken.ENVIRONMENT
        fleet = Fleet(deployment, traffic, chance, ("steady", "other"), store=s3)
        problems = endure(fleet, faults_for(seconds, chance), seconds, pause=(1, 5), say=print)
    problems += memory_problems(fleet.memory)
    if problems:
        sys.exit("\n".join([*problems, f"The workers' logs are in {folder}"]))
    shutil.rmtree(folder)
    print(f"{options.rows:,} rows through {len(fleet.memory) - 1} faults: none lost, none doubled, counts exact")


main()
