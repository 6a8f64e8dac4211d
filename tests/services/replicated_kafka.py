"""Two Kafka brokers with every partition on both, so that one can be restarted while transactions go on.

Restarting a lone broker would test Kafka and not us: 4.4 skips a transaction's markers on a partition that has no
leader at that moment, which leaves the transaction hanging, or half applied.
"""

from contextlib import suppress

from confluent_kafka import KafkaException

from tests.services.kafka import Kafka
from tests.services.process import wait_until

_REPLICATED = {
    "default.replication.factor": 2,
    "offsets.topic.replication.factor": 2,
    "transaction.state.log.replication.factor": 2,
    # Several, so that some coordinators are on the broker that restarts.
    "offsets.topic.num.partitions": 4,
    "transaction.state.log.num.partitions": 4,
    "leader.imbalance.check.interval.seconds": 1,
    "replica.fetch.backoff.ms": 100,
}


class _SecondBroker(Kafka):
    def __init__(self, first):
        super().__init__(settings=_REPLICATED | {"node.id": 2, "process.roles": "broker"})
        self._controller_port = first._controller_port

    def _properties(self, bind):
        listener = f"OPEN://127.0.0.1:{self.port}"
        return super()._properties(bind) | {"listeners": listener, "advertised.listeners": listener}

    def container(self):
        return None


class ReplicatedKafka(Kafka):
    def __init__(self):
        super().__init__(settings=_REPLICATED)

    def container(self):
        return None

    def __enter__(self):
        super().__enter__()
        self.second = _SecondBroker(self).__enter__()
        wait_until(lambda: len(self.admin.list_topics(timeout=5).brokers) == 2)
        return self

    def __exit__(self, *_):
        if hasattr(self, "second"):
            self.second.__exit__()
        super().__exit__()

    def restart_second(self, kill):
        """Returns once it has caught up and leads its partitions again."""
        self.second.stop(kill=kill)
        self.second.start()
        wait_until(self._is_balanced, interval=0.3)

    def _is_balanced(self):
        with suppress(KafkaException):
            topics = self.admin.list_topics(timeout=5).topics.values()
            partitions = [partition for topic in topics for partition in topic.partitions.values()]
            return all(len(p.isrs) == 2 and p.leader == p.replicas[0] for p in partitions)
        return False
