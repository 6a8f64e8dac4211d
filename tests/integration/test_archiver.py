import logging
import random
import signal
import sys
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, Producer, TopicPartition
from prometheus_client import REGISTRY

from stream_ingest.moments import format_time
from stream_ingest.rejects.archiver import Archiver
from stream_ingest.rejects.filter import Filter
from stream_ingest.rejects.marks import mark_key
from stream_ingest.rejects.search import Search
from stream_ingest.rejects.store import Store
from stream_ingest.rejects.topic import encode, replay_mark
from stream_ingest.rejects.unfiled import read_unfiled
from tests.rejects.support import configure, file, filed_ids, ids, reject
from tests.services.process import Process, wait_until

ARCHIVE_UNTIL_KILLED = """
import pathlib, signal
from stream_ingest.config import load_config
from stream_ingest.rejects.archiver import Archiver
from stream_ingest.rejects.store import Store
config = load_config(pathlib.Path("stream-ingest.toml"))
Archiver(config, Store(config.rejects), "a").start()
signal.pause()
"""


class Rig(ExitStack):
    """A group with a rejects topic and a store."""

    def __init__(self, kafka, folder, partitions=1, **rejects):
        super().__init__()
        self.kafka, self.topic, self.group = kafka, kafka.topic("rejects", partitions), uuid.uuid4().hex
        properties = kafka.client_properties | {"consumer": {"heartbeat.interval.ms": 100}}
        self.config = configure(folder, self.group, properties, topic=self.topic, **rejects)
        self.store, self.partitions = Store(self.config.rejects), partitions

    def rejects(self, numbers):
        return [reject(number, group=self.group) for number in numbers]

    def send(self, rejects):
        self.kafka.produce(
            self.topic, [{"value": encode(r), "partition": n % self.partitions} for n, r in enumerate(rejects)]
        )
        return rejects

    def transaction(self, rejects):
        producer = Producer(self.kafka.client_properties | {"transactional.id": uuid.uuid4().hex})
        producer.init_transactions()
        producer.begin_transaction()
        for r in rejects:
            producer.produce(self.topic, encode(r))
        producer.flush()
        return producer

    def start(self, member="a"):
        archiver = Archiver(self.config, self.store, member)
        archiver.start()
        self.callback(archiver.stop)
        return archiver

    def drain(self, archiver):
        wait_until(lambda: archiver.failure or archiver.drain(), 30)
        assert archiver.failure is None

    def members(self):
        group = f"{self.group}.archiver"
        future = self.kafka.admin.describe_consumer_groups([group])[group]
        found = [] if future.exception() else future.result().members
        return {member.member_id: len(member.assignment.topic_partitions) for member in found}

    def committed(self):
        [future] = self.kafka.admin.list_consumer_group_offsets(
            [ConsumerGroupTopicPartitions(f"{self.group}.archiver")]
        ).values()
        return sum(at.offset for at in future.result().topic_partitions)


def metric(name, **labels):
    return REGISTRY.get_sample_value(f"stream_ingest_{name}", labels) or 0


def test_drain_waits_for_what_lies_behind_an_open_transaction(kafka, s3, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    files_before = metric("reject_files_total", project="web", table="requests")
    with Rig(kafka, tmp_path, url=s3.new_url(), options=s3.options) as rig:
        first, behind = rig.rejects(range(3)), rig.rejects(range(10, 13))
        rig.transaction(first).commit_transaction()
        kafka.produce(rig.topic, [None, b"junk", encode(reject(99, group="other"))])
        undecided = rig.transaction(rig.rejects([50]))
        rig.transaction(behind).commit_transaction()
        archiver = rig.start()
        wait_until(lambda: archiver.drain() or filed_ids(rig.store) == ids(first))
        assert not archiver.drain()
        undecided.abort_transaction()
        rig.drain(archiver)
        assert filed_ids(rig.store) == ids(first + behind)
        assert list(read_unfiled(rig.config)) == []
    keys = rig.store.list("web")
    assert all(rig.store.url(key) in caplog.text for key in keys)
    assert metric("reject_files_total", project="web", table="requests") - files_before == len(keys)


def test_stop_files_the_last_rejects_and_frees_the_partitions(kafka, tmp_path):
    with Rig(kafka, tmp_path, partitions=2) as rig:
        archiver = rig.start()
        wait_until(lambda: sum(rig.members().values()) == 2)
        sent = rig.send(rig.rejects(range(10)))
        archiver.stop()
        assert (filed_ids(rig.store), rig.committed(), rig.members()) == (ids(sent), 10, {})
        assert len(rig.store.list("web")) == 2


def test_drain_waits_for_another_workers_share(kafka, tmp_path):
    with Rig(kafka, tmp_path, partitions=2) as rig:
        first, second = rig.start("a"), rig.start("b")
        wait_until(lambda: list(rig.members().values()) == [1, 1])
        sent = rig.send(rig.rejects(range(10)))
        wait_until(lambda: first.drain() or rig.committed() == 5)
        assert not first.drain()
        rig.drain(second)
        rig.drain(first)
        assert filed_ids(rig.store) == ids(sent)


def test_a_store_outage_is_waited_out_in_the_group_and_losses_are_counted(kafka, tmp_path, caplog):
    (tmp_path / "store").touch()  # No folder can be made in its place.
    retries = metric("retries_total", dependency="store")
    with Rig(kafka, tmp_path, flush_bytes=2000) as rig:
        held = rig.send(rig.rejects(range(10)))
        archiver = rig.start()
        members = wait_until(lambda: sum(rig.members().values()) and rig.members())
        wait_until(lambda: metric("retries_total", dependency="store") >= retries + 2)
        later = rig.send(rig.rejects(range(10, 100)))
        for future in kafka.admin.delete_records([TopicPartition(rig.topic, 0, 40)]).values():
            future.result()
        wait_until(lambda: metric("archiver_lag") == 60)
        (tmp_path / "store").unlink()
        rig.drain(archiver)
        assert filed_ids(rig.store) == ids(held + later[30:])
        assert (metric("lost_offsets_total", topic=rig.topic), rig.members()) == (30, members)
        assert metric("archiver_lag") == 0
        assert "dropped 30 offsets" in caplog.text


def test_lost_group_offsets_repeat_nothing(kafka, tmp_path):
    with Rig(kafka, tmp_path) as rig:
        sent = rig.send(rig.rejects(range(10)))
        rig.drain(archiver := rig.start())
        archiver.stop()
        group = f"{rig.group}.archiver"
        kafka.admin.delete_consumer_groups([group])[group].result()
        for future in kafka.admin.delete_records([TopicPartition(rig.topic, 0, 4)]).values():
            future.result()
        sent += rig.send(rig.rejects(range(10, 15)))
        rig.drain(rig.start())
        assert filed_ids(rig.store) == ids(sent)


def test_a_recreated_topic_is_filed_from_its_start(kafka, tmp_path):
    with Rig(kafka, tmp_path, flush_seconds=0.1) as rig:
        sent = rig.send(rig.rejects(range(5)))
        archiver = rig.start()
        wait_until(lambda: filed_ids(rig.store) and rig.committed() == 5)
        kafka.admin.delete_topics([rig.topic])[rig.topic].result()
        wait_until(lambda: rig.topic not in kafka.admin.list_topics(timeout=5).topics)
        kafka.create([rig.topic])
        sent += rig.send(rig.rejects(range(5, 20)))
        rig.drain(archiver)
        assert filed_ids(rig.store) == ids(sent)


def test_each_reject_is_filed_once_through_kills(kafka, s3, tmp_path):
    dice = random.Random(1)
    with Rig(kafka, tmp_path, 2, url=s3.new_url(), options=s3.options, flush_bytes=30_000) as rig:
        sent = []
        for turn in range(4):
            numbers = range(turn * 3000, turn * 3000 + 3000)
            sent += rig.send([reject(n, column=dice.choice("abcd"), group=rig.group) for n in numbers])
            enough = len(rig.store.list("web")) + dice.randrange(1, 12)
            process = Process([sys.executable, "-c", ARCHIVE_UNTIL_KILLED], tmp_path / "log", cwd=tmp_path)
            try:
                wait_until(lambda enough=enough: len(rig.store.list("web")) >= enough, interval=0.002)
            finally:
                process.stop(signal.SIGKILL)
        rig.drain(rig.start())
        assert filed_ids(rig.store) == ids(sent)
        assert Search(rig.config).summary(Filter()).total == len(sent)


@pytest.mark.parametrize("retention_days", [None, 7])
def test_a_worker_prunes_only_where_retention_is_set(kafka, tmp_path, retention_days):
    with Rig(kafka, tmp_path, retention_days=retention_days) as rig:
        file(rig.config, old := rig.rejects([1]))
        young = rig.send([reject(2, group=rig.group, time=format_time(datetime.now(UTC)))])
        rig.drain(rig.start())
        expected = ids(young if retention_days else old + young)
        wait_until(lambda: ids(Search(rig.config).records(Filter())) == expected, 10)
    assert filed_ids(rig.store) == expected


def test_unfiled_marks_are_read_to_the_end_of_the_topic(kafka, tmp_path):
    with Rig(kafka, tmp_path, partitions=2) as rig:
        marks = [replay_mark(r) for r in rig.rejects(range(4))]
        rig.transaction([*marks[:3], *rig.rejects([9])]).commit_transaction()
        rig.transaction(marks[3:]).abort_transaction()
        found = filter(Filter(table="web.requests", outcomes=("replayed",)).matches, read_unfiled(rig.config))
        assert set(map(mark_key, found)) == set(map(mark_key, marks[:3]))


def test_it_files_from_the_built_in_cluster_that_the_demo_uses(tmp_path):
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = producer.list_topics(timeout=5).brokers.values()
    properties = {"bootstrap.servers": f"{broker.host}:{broker.port}", "consumer": {"group.protocol": "consumer"}}
    config, sent = configure(tmp_path, kafka=properties), [reject(n) for n in range(20)]
    for r in sent:
        producer.produce(config.rejects.topic, encode(r), r.id)
    producer.flush()
    archiver = Archiver(config, Store(config.rejects), "a")
    archiver.start()
    try:
        wait_until(lambda: archiver.failure or archiver.drain(), 20)
    finally:
        archiver.stop()
    assert (archiver.failure, filed_ids(Store(config.rejects))) == (None, ids(sent))
