"""Keeps a transform's compiled functions, and gives each record to the fastest one that can read it."""

import functools
from collections.abc import Sequence
from typing import Any

from stream_ingest import jsontext
from stream_ingest.model import Fault, Row
from stream_ingest.transform.access import Access, CellAccess, ShapedAccess
from stream_ingest.transform.compiler import Compiled, Doubts, compile_plan
from stream_ingest.transform.plan import Plan
from stream_ingest.transform.shape import Shape

# Compiling costs about as much as reading this many rows the general way, whatever the number of columns.
WORTH_COMPILING = 500
_LESSONS_PER_BATCH = 16


class Variants:
    def __init__(self, plan: Plan, max_depth: int) -> None:
        self._plan, self._max_depth = plan, max_depth
        self._wanted = plan.wanted()
        self._shape = Shape()
        self._shaped: Compiled | None = None
        self._misfits = 0
        self._shape_grew = False
        self._for_cells = functools.lru_cache(32)(lambda names, width: compile_plan(plan, CellAccess(names, width)))

    @functools.cached_property
    def _for_dicts(self) -> Compiled:
        return compile_plan(self._plan, Access())

    def run(
        self, records: Sequence[Any], names: tuple[str, ...], *context: Any
    ) -> tuple[list[Row], Doubts, dict[int, Fault | None]]:
        """Rows and doubts as the compiler describes them, and the faults of records that are not JSON objects."""
        faults: dict[int, Fault | None] = {}
        form = records[0].__class__
        if form is dict:
            return *self._for_dicts(records, *context)[:2], faults
        if form is bytes:
            quick = self._shaped
        else:
            quick = self._for_cells(names, len(records[len(records) // 2])) if len(records) >= 16 else None
        rows, doubts, declined = quick(records, *context) if quick else ([None] * len(records), {}, range(len(records)))
        if not declined:
            return rows, doubts, faults
        rest = [records[index] for index in declined]
        if form is bytes:
            parsed = dict(zip(declined, [jsontext.parse_object(raw, self._max_depth) for raw in rest], strict=True))
            faults = {index: value for index, value in parsed.items() if isinstance(value, Fault)}
            declined = [index for index in declined if index not in faults]
            rest = [parsed[index] for index in declined]
            self._learn(rest)
        more_rows, more_doubts, _ = (self._for_dicts if form is bytes else self._for_cells(names, None))(rest, *context)
        for index, row in zip(declined, more_rows, strict=True):
            rows[index] = row
        return rows, doubts | {declined[at]: doubt for at, doubt in more_doubts.items()}, faults

    def _learn(self, misfits: list[dict[str, Any]]) -> None:
        if self._wanted is None:
            return
        for record in misfits[:: len(misfits) // _LESSONS_PER_BATCH + 1]:
            self._shape_grew |= self._shape.learn(record, self._wanted)
        self._misfits += len(misfits)
        if self._shape_grew and self._misfits >= WORTH_COMPILING:
            self._shaped = compile_plan(self._plan, ShapedAccess(self._shape, self._wanted, self._max_depth))
            self._misfits, self._shape_grew = 0, False
            self._shape.note_compiled()
