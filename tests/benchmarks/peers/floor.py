"""Bare loops that do less than the worker, with its client settings, to show how fast it could at best be.

Arguments: a config file, and the name of one of STEPS.
"""

import sys
import time
from collections import deque
from itertools import repeat, starmap
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
from confluent_kafka import Message

from stream_ingest import clients, jsontext, runtime
from stream_ingest.config import load_config
from stream_ingest.pipeline import Pipeline
from stream_ingest.transform.automatic import Scope
from tests.benchmarks import topics, workload


def copy(table):
    """Only copies messages: the Kafka client, and lz4."""
    return list


def recode(table):
    """Also decodes and encodes each with msgspec, applying no rule."""

    def struct(row):
        fields = [(name, struct(value) if isinstance(value, dict) else Any) for name, value in row.items()]
        return msgspec.defstruct("Fields", fields, gc=False)

    decode = msgspec.json.Decoder(struct(workload.clean_rows(1)[0])).decode
    return lambda values: map(jsontext.encode, map(decode, values))


def transform(table):
    """Runs the compiled transform, and drops bad rows."""
    apply = Pipeline(table).reader(None).transform.apply
    scope = Scope(now=time.time(), max_age_days=table.cold_data_max_age_days)
    return lambda values: jsontext.of_rows(apply(values, (), scope).rows)


STEPS = {step.__name__: step for step in (copy, recode, transform)}


def main(config, step):
    runtime.tune()
    [table] = config.tables
    work, turn, nothing = STEPS[step](table), 0, repeat(None)
    consumer, producer = clients.new_consumer(config, config.group), clients.new_producer(config, config.group)
    consumer.subscribe(list(table.topics))
    producer.init_transactions()
    while True:
        producer.begin_transaction()
        commit_at = time.monotonic() + config.commit_ms / 1000
        while (wait := commit_at - time.monotonic()) > 0:
            if messages := consumer.consume(2000, wait):
                values = list(map(Message.value, messages))
                timestamps = map(itemgetter(1), map(Message.timestamp, messages))
                partition = repeat((turn := turn + 1) % topics.PARTITIONS)
                arguments = repeat(table.output_topic), work(values), nothing, partition, nothing, nothing, timestamps
                deque(starmap(producer.produce, zip(*arguments, strict=False)), 0)
                producer.poll(0)
        if positions := [each for each in consumer.position(consumer.assignment()) if each.offset >= 0]:
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()


if __name__ == "__main__":
    main(load_config(Path(sys.argv[1])), sys.argv[2])
