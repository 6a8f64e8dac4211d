"""Each row of the table in docs/error-policies.md that says how to behave like another product."""

import io
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from stream_ingest.config import load_config
from stream_ingest.jobs.ingest import Ingest
from stream_ingest.rejects.prune import plan_prune
from stream_ingest.rejects.store import Store
from tests.services.loading import Database, lines, transform

PAGE = Path(__file__).parents[2] / "docs" / "error-policies.md"

NULLED, MISSING = ("nulled", "TRANSFORM_EVALUATION_ERROR"), ("rejected", "NOT_NULL_CONSTRAINT_VIOLATION")
MISMATCH, MALFORMED = ("rejected", "TRANSFORM_EVALUATION_ERROR"), ("rejected", "MALFORMED_RECORD")


def good(*numbers):
    return [{"id": number} for number in numbers]


# By the table's first two cells: the input, the ids loaded, the records, and whether it stops.
CASES = {
    ("Adobe Data Prep", "A failed column is nulled and the row goes on"): (
        [{"id": 1, "size": "big"}],
        [1],
        [NULLED],
        False,
    ),
    ("Adobe Data Prep", "A required column that is missing or failed rejects the row"): (
        [{"id": "x"}, {"size": 1}, *good(1)],
        [1],
        [MISSING] * 2,
        False,
    ),
    ("Adobe Data Prep", "Partial ingestion fails above a share of rejected rows"): (
        [{"id": 0, "size": "big"}, *good(*range(1, 100)), *[{}] * 6, *good(100)],
        range(100),
        [NULLED, *[MISSING] * 6],
        True,
    ),
    ("Salesforce Data 360", "A failed field partly rejects its record; a null or repeated key drops it"): (
        [{"id": 1, "size": "big"}, {}, *good(1, 2)],
        [1, 2],
        [NULLED, MISSING, ("rejected", "DUPLICATE_ROW")],
        False,
    ),
    ("Salesforce Data 360", "Problem records are kept for 30 days"): ([{"id": "x"}], [], [MISMATCH], False),
    ("Oracle DFCS", "Type errors and database violations are kept apart"): (
        [*good(1, "x", 1, 2)],
        [1, 2],
        [MISMATCH, ("rejected", "CONSTRAINT_VIOLATION")],
        False,
    ),
    ("Oracle DFCS", "Threshold 0 stops at the first failure"): (good(1, "x", 2), [1], [MISMATCH], True),
    ("Oracle DFCS", "Threshold 5% allows some failures"): (
        good(*["x"] * 5, *range(100), "x", 100),
        range(100),
        [MISMATCH] * 6,
        True,
    ),
    ("Spectrum", "The job stops at a malformed record (its default)"): (
        [*good(1, "x", 2), b"oops", *good(3)],
        [1, 2],
        [MISMATCH, MALFORMED],
        True,
    ),
    ("Spectrum", "The job stops after so many malformed records"): (
        [b"oops", b"oops", *good(1), b"oops", *good(2)],
        [1],
        [MALFORMED] * 3,
        True,
    ),
    ("Spectrum", "The job goes on, and malformed records go to a sink"): (
        [b"oops", *good(1), b"oops", *good(2)],
        [1, 2],
        [MALFORMED] * 2,
        False,
    ),
}


def documented():
    """Each row's settings, as the page spells them: those of the transform, its column `id`, and the config."""
    table = PAGE.read_text(encoding="utf-8").partition("## Behaving like other products")[2]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines() if line.startswith("| ")]
    setting = re.compile(r'`"?(\w+)"?(?::| =) (.+?)`')
    return {
        (product, behaviour): [{name: json.loads(value) for name, value in setting.findall(cell)} for cell in cells]
        for product, behaviour, *cells in rows[1:]
    }


def test_every_documented_row_has_a_case():
    assert documented().keys() == CASES.keys()


@pytest.mark.parametrize("key", CASES, ids=": ".join)
def test_the_documented_settings_give_the_behaviour(deployment, postgres, key):
    settings, column, table = documented()[key]
    rows, loaded, records, stops = CASES[key]
    document, db = transform({"id": "int64", "size": "int64"}, **settings), Database(postgres, deployment)
    document["settings"]["output_columns"][0]["datatype"] |= column
    retention = table.pop("retention_days", None)
    db.set_up("CREATE TABLE t (id int PRIMARY KEY, size int)", document, **table)
    deployment.configure(document, deployment.settings["tables"][0], rejects={"retention_days": retention})
    config = load_config(deployment.config_file)
    job = Ingest(config, config.tables[0], None, 30)
    with job.running():
        job.load(io.BytesIO(b"\n".join(lines(rows))), "rows.json", 0, lambda: None)
    assert db.rows() == [(number, None) for number in loaded]
    assert [(record["outcome"], record["code"]) for record in deployment.rejects()] == records
    assert bool(job.reports[0].threshold) == stops
    if retention:
        now = datetime.now(UTC)
        plans = (plan_prune(Store(config.rejects), config, now + timedelta(days - retention)) for days in (29, 31))
        assert [bool(plan.files) for plan in plans] == [False, True]
