import re
from types import SimpleNamespace
from uuid import uuid4

from stream_ingest.worker.identity import Identity


def test_live_workers_never_share_a_name_and_a_restarted_one_gets_its_own_back():
    config = SimpleNamespace(group=uuid4().hex, host="box")
    first, second = Identity(config), Identity(config)
    assert (first.name, second.name) == (f"{config.group}.box.0", f"{config.group}.box.1")
    first.release()
    assert Identity(config).name == first.name


def test_names_that_kafka_would_refuse_become_legal_and_stay_distinct():
    one, other = (Identity(SimpleNamespace(group=group, host="h" * 200)).name for group in ("größe", "grüße"))
    assert one != other
    assert re.fullmatch(r"[A-Za-z0-9._-]{1,249}", one)
