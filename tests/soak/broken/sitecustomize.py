import sys
import time

if "run" in sys.orig_argv:
    from confluent_kafka import TopicPartition

    from stream_ingest.outputs.sender import Sender

    commit = Sender.commit

    def commit_offsets_first(self, positions=(), consumer=None, member=None):
        consumer.commit(offsets=[TopicPartition(*position) for position in positions], asynchronous=False)
        time.sleep(0.3)
        commit(self)

    Sender.commit = commit_offsets_first
