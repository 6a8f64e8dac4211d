"""What each run has done, from run history and from the counts committed with the group's offsets."""

import time
from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from confluent_kafka import KafkaException

from stream_ingest import clients
from stream_ingest.config import Config, Table
from stream_ingest.errors import Outage, RunError
from stream_ingest.moments import format_time
from stream_ingest.outputs import Position
from stream_ingest.pipeline import Tally
from stream_ingest.rejects.store import Store, concurrently
from stream_ingest.worker.assignment import committed_positions
from stream_ingest.worker.checkpoint import Checkpoint, Stint, read_checkpoint
from stream_ingest.worker.history import HEARTBEAT_SECONDS, RunFile, StintKey, history_folder, merge_stint
from stream_ingest.worker.pauses import marker_key
from stream_ingest.worker.preflight import input_partitions

Checkpoints = list[tuple[Position, Checkpoint]]


class Instance(NamedTuple):
    """One start of a run, on one table."""

    table: str
    run: str
    instance: str
    status: str  # As a RunFile has it, or "paused", or "lost" where it ended without a word.
    started: str
    updated: str
    tally: Tally


def read_checkpoints(config: Config) -> Checkpoints:
    """Raises Outage."""
    places = input_partitions(config)
    consumer = clients.new_consumer(config, config.group)  # It never subscribes, so it does not join the group.
    try:
        return [(found, read_checkpoint(found.metadata)) for found in committed_positions(consumer, places)]
    except KafkaException as error:
        raise Outage("broker", f"the group's offsets could not be read: {error.args[0].str()}") from error
    finally:
        consumer.close()


def list_instances(config: Config, table: Table, store: Store, checkpoints: Checkpoints) -> list[Instance]:
    """The latest run first, and within a run its latest instance. Read `checkpoints` before calling this."""
    files = _read_files(store, store.list(history_folder(table, config.group)))
    stints: dict[StintKey, Stint] = {}
    for file in files.values():
        for source, stint in file.stints:
            merge_stint(stints, source, stint)
    paused = set()
    for position, checkpoint in checkpoints:
        if table.reads(position.topic):
            for stint in checkpoint.stints:
                merge_stint(stints, f"{position.topic}/{position.partition}", stint)
            paused |= {stint.instance for stint in checkpoint.stints[-1:] if checkpoint.pause}
    runs = {instance: file.run for instance, file in files.items()} | {s.instance: s.run for s in stints.values()}
    latest = {run: instance for instance, run in sorted(runs.items())}
    tallies: dict[str, Tally] = defaultdict(Tally)
    updates = defaultdict(str, {instance: file.updated for instance, file in files.items()})
    for stint in stints.values():
        tallies[stint.instance] += stint.tally
        updates[stint.instance] = max(updates[stint.instance], format_time(stint.updated))
    silent_since = format_time(time.time() - 3 * HEARTBEAT_SECONDS)
    instances = []
    for instance, run in sorted(runs.items(), key=lambda pair: (latest[pair[1]], pair[0]), reverse=True):
        status: str = files[instance].status if instance in files else "running"
        if status == "running" and (instance != latest[run] or updates[instance] < silent_since):
            status = "lost"
        elif status == "running" and instance in paused:
            status = "paused"
        started = format_time(datetime.strptime(instance[:17], "%Y%m%d%H%M%S%f").replace(tzinfo=UTC))
        updated = max(started, updates[instance])
        instances.append(Instance(table.full_name, run, instance, status, started, updated, tallies[instance]))
    return instances


def _read_files(store: Store, keys: list[str]) -> dict[str, RunFile]:
    files = {}
    for key, data in zip(keys, concurrently(store.get, keys), strict=True):
        try:
            if data is not None:
                file = msgspec.json.decode(data, type=RunFile)
                files[file.instance] = file
        except msgspec.DecodeError as error:
            raise RunError(f"{store.url(key)} is not run history ({error}); restore or delete it") from error
    return files


def resume(config: Config, table: Table) -> Checkpoints:
    """End the table's pauses, and return them."""
    store = Store(config.rejects)
    paused = [(at, saved) for at, saved in read_checkpoints(config) if saved.pause and table.reads(at.topic)]
    for _, saved in paused:
        assert saved.pause
        store.put(marker_key(table, config.group, saved.pause), b"")
    return paused
