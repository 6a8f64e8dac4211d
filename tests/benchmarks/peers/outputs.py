"""Proof that contenders publish the same rows, whatever their order and however they spell them."""

from collections import Counter
from datetime import datetime
from itertools import chain

import msgspec

from tests.benchmarks import topics
from tests.benchmarks.report import Wrong
from tests.benchmarks.workload import COLUMNS

_TYPES = {"datetime": datetime, "epoch": datetime, "string": str, "double": float, "boolean": bool}
_Row = msgspec.defstruct(
    "Row",
    [(each["name"], _TYPES.get(each["datatype"]["type"], int) | None) for each in COLUMNS],
    frozen=True,
    forbid_unknown_fields=True,
    gc=False,
)
_decode = msgspec.json.Decoder(_Row).decode


def expected(typed_rows, repeats):
    """How often each row must be published."""
    return Counter({msgspec.convert(row, _Row): repeats for row in typed_rows})


def check(kafka, topic, wanted, packed):
    """Equal texts are counted first, so that only the few distinct ones are parsed."""
    values = chain.from_iterable(topics.read(kafka, [topic]))
    texts = Counter(line for value in values for line in value.splitlines()) if packed else Counter(values)
    found = Counter()
    for text, count in texts.items():
        found[_decode(text)] += count
    missing, extra = wanted - found, found - wanted
    if missing or extra:
        examples = "".join(
            f"\n  {what}: {next(iter(rows))}" for what, rows in (("missing", missing), ("extra", extra)) if rows
        )
        raise Wrong(f"{missing.total():,} rows are missing and {extra.total():,} should not be there{examples}")
