"""Every metric. Labels come from the config or from closed sets, never from data.

Under `--workers`, prometheus-client keeps these in shared files, which is why gauges name a mode.
"""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

_TABLE = ("project", "table")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_AGES = (0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 21_600, 86_400, 604_800)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, namespace="stream_ingest")


def _gauge(name: str, meaning: str, *labels: str, summed: bool = False) -> Gauge:
    return Gauge(name, meaning, labels, namespace="stream_ingest", multiprocess_mode="livesum" if summed else "livemax")


def _histogram(name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
    return Histogram(name, meaning, labels, namespace="stream_ingest", buckets=buckets)


MESSAGES = _counter("messages_total", "Input messages committed.", *_TABLE)
BYTES = _counter("bytes_total", "Bytes of input messages committed, before decompression.", *_TABLE)
ROWS = _counter("rows_total", "Rows committed, by outcome: published, rejected or skipped.", *_TABLE, "outcome")
REJECTS = _counter("rejects_total", "Rejected rows committed.", *_TABLE, "stage", "code")
NULLED_COLUMNS = _counter("nulled_columns_total", "Values nulled in rows that were published.", *_TABLE, "column")
BATCH_SECONDS = _histogram("batch_seconds", "Time to transform and send one batch.", _SECONDS)
COMMIT_SECONDS = _histogram("commit_seconds", "Time to commit.", _SECONDS)
EVENT_AGE = _histogram("event_age_seconds", "Age of the last row of a commit, by its primary.", _AGES, *_TABLE)
CONSUMER_LAG = _gauge("consumer_lag", "Input offsets not yet committed.", "topic", "partition", summed=True)
ABORTS = _counter("aborted_transactions_total", "Transactions given up, whose input was read again.")
RETRIES = _counter("retries_total", "Attempts that a dependency failed.", "dependency")
PAUSED = _gauge("paused_partitions", "Partitions paused by a threshold.", *_TABLE, summed=True)
LOST_OFFSETS = _counter("lost_offsets_total", "Offsets that retention removed before they were read.", "topic")
REJECT_FILES = _counter("reject_files_total", "Reject files written.", *_TABLE)
ARCHIVER_LAG = _gauge("archiver_lag", "Offsets of the rejects topic not yet filed.", summed=True)
RELOADS = _counter("reloads_total", "Attempts to reload transforms, by result: applied or refused.", "result")
TRANSFORM_INFO = _gauge("transform_info", "1 for each transform in use.", *_TABLE, "transform", "hash")
WORKER_RESTARTS = _counter("worker_restarts_total", "Worker processes restarted by the supervisor.")
BUILD_INFO = _gauge("build_info", "1, labelled with the versions in use.", "version", "python", "librdkafka")

for _dependency in ("broker", "store", "registry", "database"):
    RETRIES.labels(_dependency)
