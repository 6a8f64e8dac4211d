"""Numbered rows through kills, rebalances and outages. `make soak` is the long version."""

import random

import psycopg
import pytest

from tests.services import Deployment
from tests.services.registry import SchemaRegistry
from tests.services.replicated_kafka import ReplicatedKafka
from tests.soak import broken
from tests.soak.faults import Fleet
from tests.soak.scenario import EVERY_FAULT, configure, endure
from tests.soak.traffic import Traffic

four_partitions = pytest.mark.parametrize("deployment", [4], indirect=True)

TEN_KILLS = ["kill"] * 3 + ["scale"] + ["kill"] * 4 + ["scale"] + ["kill"] * 3


@four_partitions
def test_ten_kills_and_joins_and_leaves_lose_and_double_nothing(deployment, s3):
    traffic = Traffic(200_000)
    configure(deployment, traffic, store=s3)
    assert endure(Fleet(deployment, traffic, random.Random(1), ("a", "b")), TEN_KILLS, seconds=18) == []


@four_partitions
def test_the_same_holds_for_postgresql_with_duplicates(deployment, postgres):
    url, traffic = postgres.new_database(), Traffic(200_000, duplicates=True)
    with psycopg.connect(url) as database:
        database.execute(
            "CREATE TABLE events (n bigint PRIMARY KEY, event bigint, size bigint, soft int, arrival serial)"
        )
    configure(deployment, traffic, {"output_topic": None, "postgres": {"url": url, "table": "events"}})
    fleet = Fleet(deployment, traffic, random.Random(2), ("a", "b"), database=postgres)
    assert endure(fleet, ["database_restart", *TEN_KILLS], seconds=22) == []


@four_partitions
def test_the_same_holds_under_the_consumer_protocol_of_kafka_4(deployment):
    traffic = Traffic(50_000, duplicates=True)
    configure(deployment, traffic, protocol="consumer")
    fleet = Fleet(deployment, traffic, random.Random(3), ("a", "b"))
    assert endure(fleet, ["scale", "kill", "scale", "kill"], seconds=12) == []


def test_a_short_soak_with_every_fault(s3, tmp_path):
    with ReplicatedKafka() as kafka, SchemaRegistry() as registry, Deployment(kafka, tmp_path, 4) as deployment:
        traffic = Traffic(150_000, registry=registry)
        configure(deployment, traffic, store=s3)
        fleet = Fleet(deployment, traffic, random.Random(4), ("steady", "other"), store=s3)
        assert endure(fleet, ["reload", *EVERY_FAULT[:-1]], seconds=35) == []


@four_partitions
def test_the_checker_fails_when_offsets_commit_before_rows(deployment):
    traffic = Traffic(10_000)
    configure(deployment, traffic)
    deployment.environment |= broken.ENVIRONMENT
    problems = endure(Fleet(deployment, traffic, random.Random(5), ("a",)), ["kill"] * 4, seconds=7)
    assert any(problem.startswith("output") and "lost" in problem for problem in problems), problems
