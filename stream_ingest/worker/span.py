"""Where a run begins and, when it drains or backfills, where it ends."""

from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, TopicPartition

from stream_ingest.config import Config

type Place = tuple[str, int]

QUERY_SECONDS = 5


class Span(NamedTuple):
    drain: bool = False
    from_ms: int | None = None
    until_ms: int | None = None
    max_rows_per_second: float | None = None

    def starts(self, config: Config, consumer: Consumer, places: list[Place]) -> dict[Place, int]:
        """For partitions on which the group has committed nothing."""
        if self.from_ms is not None:
            return offsets_at(consumer, places, self.from_ms)
        return offsets_at(consumer, places, OFFSET_BEGINNING if config.start == "earliest" else OFFSET_END)

    def ends(self, consumer: Consumer, places: list[Place]) -> dict[Place, int]:
        return offsets_at(consumer, places, OFFSET_END if self.until_ms is None else self.until_ms)


def offsets_at(consumer: Consumer, places: list[Place], when: int) -> dict[Place, int]:
    """The first offset at or after a time, or else the partition's end."""
    if not places:
        return {}
    found = consumer.offsets_for_times([TopicPartition(*place, when) for place in places], QUERY_SECONDS)
    if error := next((partition.error for partition in found if partition.error), None):
        raise KafkaException(error)
    offsets = {(partition.topic, partition.partition): partition.offset for partition in found}
    past_the_end = [place for place, offset in offsets.items() if offset < 0 <= when]
    return offsets | offsets_at(consumer, past_the_end, OFFSET_END)
