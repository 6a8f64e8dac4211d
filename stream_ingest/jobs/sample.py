"""The latest messages of a topic, read without joining a group or committing anything."""

import time
from collections.abc import Iterator

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException, Message

from stream_ingest import clients
from stream_ingest.config import Config
from stream_ingest.errors import Outage, SetupError, suggest
from stream_ingest.model import Messages
from stream_ingest.worker.intake import sort_out
from stream_ingest.worker.span import offsets_at

_PATIENCE_SECONDS = 30


def last_messages(config: Config, topic: str, count: int) -> Iterator[Messages]:
    topics = clients.connect(config).topics
    if topic not in topics:
        raise SetupError(f'topic "{topic}" does not exist{suggest(topic, topics)}')
    places = [(topic, partition) for partition in topics[topic].partitions]
    consumer = clients.new_consumer(config, f"{config.group}.try", enable_partition_eof=True)
    kept: list[Message] = []
    try:
        lows, ends = offsets_at(consumer, places, OFFSET_BEGINNING), offsets_at(consumer, places, OFFSET_END)
        # Twice as far back, because transaction markers take offsets too.
        clients.assign(consumer, topic, {place[1]: max(lows[place], ends[place] - 2 * count) for place in places})
        unfinished, deadline = {partition for _, partition in places}, time.monotonic() + _PATIENCE_SECONDS
        while unfinished:
            if time.monotonic() > deadline:
                raise Outage("broker", f"{topic} could not be read to its end")
            for message in consumer.consume(500, 0.1):
                error, partition = message.error(), message.partition() or 0
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if error or (message.offset() or 0) >= ends[topic, partition]:
                    unfinished.discard(partition)
                else:
                    kept.append(message)
                    deadline = time.monotonic() + _PATIENCE_SECONDS
    except KafkaException as error:
        raise Outage("broker", error.args[0].str()) from error
    finally:
        consumer.close()
    latest = sorted(kept, key=lambda message: message.timestamp()[1])[-count:]
    latest.sort(key=lambda message: (message.partition(), message.offset()))
    return (run for run in sort_out(latest) if isinstance(run, Messages))
