import threading

import pytest

from stream_ingest.config import load_config
from stream_ingest.errors import Outage
from stream_ingest.outputs import sender as sending
from tests.documents import document


def test_a_producer_whose_call_never_returns_is_replaced_and_its_rows_aborted(deployment, kafka, monkeypatch):
    class Hanging:
        def __init__(self, producer):
            self._producer = producer

        def __getattr__(self, name):
            return (lambda *_: released.wait()) if name == "commit_transaction" else getattr(self._producer, name)

    released = threading.Event()
    sender = sending.Sender(load_config(deployment.configure(document({"id": "int8"})).config_file), deployment.group)
    sender.connect()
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
