"""What a replay is about: which rejects, through which transforms, to which output."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import msgspec

from stream_ingest.config import Config, Table
from stream_ingest.errors import SetupError
from stream_ingest.model import CODES, Reject
from stream_ingest.pipeline import Pipeline
from stream_ingest.registry import Registry
from stream_ingest.rejects.filter import Filter
from stream_ingest.rejects.search import Search
from stream_ingest.transform.loader import read_document

_UNASKED_CODES = tuple(code for code in CODES if code != "DUPLICATE_ROW")
_ENOUGH_REJECTS = 400  # So that they stay in the processor's cache through the many passes over them.
_MOST_REJECTS = 10_000
_CHUNK_BYTES = 8 * 2**20
# A whole message may hold many rows, and a compressed one far more. A chunk must commit before its transaction expires.
_MESSAGE_WEIGHTS = {"utf-8": 4, "base64": 32}


@dataclass(frozen=True)
class Changes:
    """How one replay departs from the config."""

    transform: Path | None = None
    max_age_days: float | None = None
    output_topic: str | None = None


def replay_name(config: Config, table: Table) -> str:
    """The transactional id, consumer group and run that all replays of a table share."""
    return f"{config.group}.replay.{table.full_name}"


class Plan:
    def __init__(self, config: Config, table: Table, wanted: Filter, changes: Changes) -> None:
        """Loads the transforms, and touches no network. Raises SetupError."""
        self.config, self.configured = config, table
        self.table = msgspec.structs.replace(table)
        self.wanted = replace(
            wanted, table=table.full_name, outcomes=("rejected",), codes=wanted.codes or _UNASKED_CODES
        )
        self.transform: str | None = None  # The one that every reject goes through, whichever refused it.
        if changes.transform:
            self._use_transform(changes.transform)
        if changes.max_age_days is not None:
            self.table.cold_data_max_age_days = changes.max_age_days
        if (topic := changes.output_topic) is not None:
            if topic == config.rejects.topic or any(each.reads(topic) for each in config.tables):
                raise SetupError(f'--output-topic: "{topic}" is an input or the rejects topic; name another')
            self.table.output_topic, self.table.postgres = topic, None
        self.pipeline = Pipeline(self.table, Registry(config.schema_registry) if config.schema_registry else None)

    def _use_transform(self, file: Path) -> None:
        """Among several transforms it stands in for its namesake alone, since the others read other formats."""
        name, files = read_document(file)[0].name, self.table.transforms
        others = [other for other in files if read_document(Path(other))[0].name != name] if len(files) > 1 else []
        if len(others) in (0, len(files)):
            others, self.transform = [], name
        self.table.transforms = [*others, str(file)]

    def rejects(self, search: Search, marked: Collection[str] = (), oldest_first: bool = True) -> Iterator[Reject]:
        """Those not yet replayed: our own, and those in files that Hydrolix wrote."""
        theirs = map(self._name_transform, search.hydrolix_records(self.wanted, marked))
        return chain(search.records(self.wanted, oldest_first, marked), theirs)

    def _name_transform(self, reject: Reject) -> Reject:
        """Hydrolix's files give only a transform's id."""
        if reject.transform_id and len(documents := self.pipeline.documents) > 1:
            reject.transform = next((d.name for d in documents if d.id == reject.transform_id), reject.transform_id)
        return reject


def in_chunks(rejects: Iterable[Reject], most: int = _MOST_REJECTS) -> Iterator[list[Reject]]:
    """The rejects of one batch of input share a time, and are kept together so that they can be put in order."""
    chunk: list[Reject] = []
    weight = 0
    for reject in rejects:
        if (
            weight >= _CHUNK_BYTES
            or (size := len(chunk)) >= most
            or (size >= _ENOUGH_REJECTS and reject.time != chunk[-1].time)
        ):
            yield chunk
            chunk, weight = [], 0
        chunk.append(reject)
        weight += len(reject.raw) * (1 if reject.origin.row is not None else _MESSAGE_WEIGHTS[reject.raw_encoding])
        if reject.origin.context:
            weight += sum(map(len, reject.origin.context.values()))
    if chunk:
        yield chunk
