import threading

import pytest
from confluent_kafka.admin import NewPartitions

from stream_ingest import jsontext
from stream_ingest.config import load_config
from stream_ingest.errors import Outage
from stream_ingest.outputs import sender as sending
from stream_ingest.outputs import turns
from tests.documents import document
from tests.services import wait_until


def connected(deployment, **settings):
    config = load_config(deployment.configure(document({"id": "int8"}), **settings).config_file)
    (sender := sending.Sender(config, deployment.group)).connect()
    return sender


def test_unkeyed_batches_go_to_every_partition_and_to_those_added_later(deployment, kafka, monkeypatch):
    sender, topic = connected(deployment), deployment.output_topic
    monkeypatch.setattr(turns, "_REFRESH_SECONDS", 0)
    sender.send(topic, sending.Outgoing([b"before"], [0]))
    kafka.admin.create_partitions([NewPartitions(topic, 6)])[topic].result()
    wait_until(lambda: len(kafka.admin.list_topics(topic, 5).topics[topic].partitions) == 6)
    monkeypatch.setattr(turns, "_REFRESH_SECONDS", 30)
    for _ in range(6):
        sender.send(topic, sending.Outgoing([b"a", b"b"], [0, 0]))
    sender.commit()
    assert sorted(message.partition() for message in kafka.read(topic) if message.value() == b"b") == list(range(6))


def test_a_full_queue_holds_the_sender_back_and_no_message_is_lost_or_repeated(deployment, kafka):
    small_queue = kafka.client_properties | {"producer": {"queue.buffering.max.messages": 50}}
    sender, numbers = connected(deployment, kafka=small_queue), list(range(1, 1001))
    headers = [[("n", b"%d" % number)] for number in numbers]
    sender.send(deployment.output_topic, sending.Outgoing(list(map(jsontext.encode, numbers)), numbers, None, headers))
    sender.commit()
    found = [(int(each.value()), each.timestamp()[1], each.headers()) for each in kafka.read(deployment.output_topic)]
    assert found == list(zip(numbers, numbers, headers, strict=True))


def test_a_producer_whose_call_never_returns_is_replaced_and_its_rows_aborted(deployment, kafka, monkeypatch):
    class Hanging:
        def __init__(self, producer):
            self._producer = producer

        def __getattr__(self, name):
            return (lambda *_: released.wait()) if name == "commit_transaction" else getattr(self._producer, name)

    released = threading.Event()
    sender = connected(deployment)
    sender._producer = Hanging(sender._producer)
    sender.send(deployment.output_topic, sending.Outgoing([b"abandoned"], [0]))
    sender._producer.flush()
    with monkeypatch.context() as hurried, pytest.raises(Outage, match="no answer"):
        hurried.setattr(sending, "_CALL_SECONDS", 0)
        sender.commit()
    released.set()
    sender.connect()
    sender.send(deployment.output_topic, sending.Outgoing([b"kept"], [0]))
    sender.commit()
    assert [message.value() for message in kafka.read(deployment.output_topic)] == [b"kept"]
