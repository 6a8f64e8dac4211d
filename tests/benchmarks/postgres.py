"""Loading the standard rows into PostgreSQL through `run`."""

from dataclasses import replace

import psycopg

from tests.benchmarks.case import BASELINE
from tests.benchmarks.report import expect, figure
from tests.benchmarks.routes import PROMPT_FILING, run_backlog, run_inputs
from tests.benchmarks.stand import open_stand
from tests.benchmarks.workload import COLUMNS

_TYPES = {"datetime": "timestamptz", "epoch": "timestamptz", "string": "text", "boolean": "boolean"}
_TYPES |= {"uint16": "integer", "uint32": "bigint", "uint64": "bigint", "double": "double precision"}


def _show(rig, name, case, target):
    url = rig.postgres.new_database()
    columns = ", ".join(f'"{each["name"]}" {_TYPES[each["datatype"]["type"]]}' for each in COLUMNS)
    warm_up, backlog = run_inputs(case, rig.scale)
    wanted = warm_up[2].plus(backlog[2])
    with psycopg.connect(url, autocommit=True) as database, open_stand(rig, case) as stand:
        database.execute(f"CREATE TABLE requests ({columns}, CHECK (status < 600))")
        stand.set_up({"output_topic": None, "postgres": {"url": url, "table": "requests"}}, rejects=PROMPT_FILING)
        usage = run_backlog(stand, warm_up, backlog, in_kafka=False)
        expect("rows in the table", database.execute("SELECT count(*) FROM requests").fetchone()[0], wanted.published)
        expect("rows refused at load", stand.metrics().total("rejects_total", stage="load"), wanted.rejected)
    figure(f"postgres: {name}", backlog[2].rows / usage.seconds, "rows/s", at_least=target)


def clean(rig):
    """Rows that the database accepts, every one."""
    _show(rig, "clean", replace(BASELINE, bad=0, size=1.4), 60_000)


def refused(rig):
    """Rows of which 1% break a check constraint."""
    _show(rig, "1% refused", replace(BASELINE, faults=(("status", "999"),), size=0.4), 15_000)
