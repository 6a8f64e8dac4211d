"""Checks the cluster's topics against the config, before anything is consumed."""

from collections.abc import Collection, Iterator

from stream_ingest import clients
from stream_ingest.config import Config
from stream_ingest.errors import SetupError
from stream_ingest.outputs.topics import topic_rules
from stream_ingest.worker.span import Place

_SHORT_RETENTION_MS = 3 * 86_400_000


def input_partitions(config: Config) -> list[Place]:
    topics = clients.connect(config).topics
    read = [name for name in topics if not name.startswith("__") and any(table.reads(name) for table in config.tables)]
    return [(name, partition) for name in sorted(read) for partition in sorted(topics[name].partitions)]


def check_topics(config: Config, inputs: bool = True, cluster: clients.Cluster | None = None) -> list[str]:
    """Returns warnings. Raises SetupError with every fault, or Outage."""
    cluster = cluster or clients.connect(config)
    existing = cluster.topics
    roles = {config.rejects.topic: "the rejects topic"}
    for table in config.tables:
        roles |= {topic: f"an input of {table.full_name}" for topic in table.topics if inputs and topic[:1] != "^"}
        roles |= {table.output_topic: f"the output of {table.full_name}"} if table.output_topic else {}
    brokers = config.kafka["bootstrap.servers"]
    problems = [
        f'topic "{topic}", {role}, does not exist or may not be described; create it: '
        f"kafka-topics.sh --bootstrap-server {brokers} --create --topic {topic}"
        for topic, role in roles.items()
        if topic not in existing
    ]
    rejects = topic_rules(cluster, [config.rejects.topic])[config.rejects.topic]
    if rejects.compacted:
        problems.append(
            f'the rejects topic "{config.rejects.topic}" is compacted, which would drop rejects before they are filed; '
            "set its cleanup.policy to delete"
        )
    if problems:
        raise SetupError(*problems)
    return list(_warnings(config, rejects.retention_ms, existing if inputs else None))


def _warnings(config: Config, retention_ms: int, existing: Collection[str] | None) -> Iterator[str]:
    if 0 <= retention_ms < _SHORT_RETENTION_MS:
        yield (
            f'the rejects topic "{config.rejects.topic}" keeps messages for only {retention_ms / 3_600_000:.3g} hours; '
            "an outage of the store that lasts longer loses rejects, so raise its retention.ms to 3 days or more"
        )
    for table in config.tables:
        if existing is not None and not any(map(table.reads, existing)):
            yield f"no topic matches the inputs of {table.full_name} yet"
