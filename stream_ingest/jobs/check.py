"""Checks a deployment against the things it depends on, going on past each fault."""

import contextlib
from collections.abc import Iterator

from stream_ingest.config import Config, Table
from stream_ingest.errors import Outage, SetupError
from stream_ingest.pipeline import Pipeline


class Findings:
    def __init__(self) -> None:
        self.passed: list[str] = []
        self.warnings: list[str] = []
        self.problems: list[str] = []
        self.outages: list[str] = []

    @contextlib.contextmanager
    def checking(self, subject: str) -> Iterator[None]:
        try:
            yield
        except SetupError as error:
            self.problems += error.problems
        except Outage as outage:
            self.outages.append(str(outage))
        else:
            self.passed.append(subject)


def check_transform(table: Table, findings: Findings) -> None:
    with findings.checking(table.transforms[0]):
        Pipeline(table)


def check_deployment(config: Config, findings: Findings) -> None:
    from stream_ingest.outputs import Sender, postgres_output
    from stream_ingest.rejects.store import Store
    from stream_ingest.worker.preflight import check_topics

    for table in config.tables:
        with findings.checking(f"table {table.full_name}"):
            Pipeline(table)
            if table.postgres:
                postgres_output(config, table, Sender(config, None)).check()
    with findings.checking("broker and topics"):
        findings.warnings += check_topics(config)
        # Under an id of its own, so that no live worker is fenced.
        sender = Sender(config, f"{config.group}.check" if config.delivery == "exactly-once" else None)
        sender.connect()
        sender.close()
    with findings.checking("reject store"):
        Store(config.rejects).check()
    if config.rejects.retention_days is None:
        findings.warnings.append("rejects, which hold raw rows, are kept for ever; set retention_days in [rejects]")
