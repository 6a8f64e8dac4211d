"""Real servers on loopback, for tests, benchmarks and the soak. Each is a context manager and needs no pytest."""

from tests.services.deployment import Deployment
from tests.services.kafka import Kafka
from tests.services.postgres import Postgres
from tests.services.process import MissingService, Process, free_port, wait_until
from tests.services.prometheus import Prometheus
from tests.services.s3 import S3

__all__ = [
    "S3",
    "Deployment",
    "Kafka",
    "MissingService",
    "Postgres",
    "Process",
    "Prometheus",
    "free_port",
    "wait_until",
]
