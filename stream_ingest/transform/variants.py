"""Keeps a transform's compiled functions, and gives each record to the fastest one that can read it."""

import functools
from collections.abc import Sequence
from typing import Any

from stream_ingest import jsontext
from stream_ingest.decode.records import Layout, Parser
from stream_ingest.model import Fault, Row
from stream_ingest.transform.access import Access, CellAccess
from stream_ingest.transform.cell_shape import CellShape
from stream_ingest.transform.compiler import Compiled, Doubts, compile_plan
from stream_ingest.transform.plan import Plan
from stream_ingest.transform.renaming import Ambiguous, Merged, NamedAccess
from stream_ingest.transform.shape import Shape
from stream_ingest.transform.shaped_access import LayoutAccess, ShapedCellAccess

# Compiling costs about as much as reading this many rows the general way, whatever the number of columns.
WORTH_COMPILING = 500
_LESSONS_PER_BATCH = 16
_FORMS_KEPT = 32
# Where this many rows miss a shape that cannot grow, trying it and learning from them costs more than it saves.
_HOPELESS_SHARE, _BATCHES_OF_REST = 0.75, 20


class _JsonRows:
    """Those whose envelopes have the same fields, or that have none."""

    def __init__(self, plan: Plan, parser: Parser, max_depth: int, envelope: tuple[str, ...]) -> None:
        self._plan, self._max_depth, self._envelope = plan, max_depth, envelope
        top = plan.wanted()
        self._wanted = Merged(top, parser.flatten, envelope) if top else None
        self._shape = Shape()
        self._misfits = 0
        self._shape_grew = False
        self._compiled: Compiled | None = None
        self._rest = 0  # Rows until the shape is tried again.

    @property
    def shaped(self) -> Compiled | None:
        return None if self._rest else self._compiled

    def learn(self, records: list[Any], misfits: list[Any], among: int) -> None:
        if self._wanted is None or self._rest:
            self._rest = max(0, self._rest - among)
            return
        for record in records[:: len(records) // _LESSONS_PER_BATCH + 1]:
            as_sent = jsontext.decode(record[0] if self._envelope else record)
            self._shape_grew |= self._shape.learn(as_sent, self._wanted)
        self._misfits += len(records)
        if self._shape_grew and self._misfits >= WORTH_COMPILING:
            try:
                self._compiled = compile_plan(self._plan, NamedAccess(self._shape, self._wanted, self._max_depth))
            except Ambiguous:
                self._wanted = None
            self._misfits, self._shape_grew = 0, False
            self._shape.note_compiled()
        elif not self._shape_grew and len(records) > among * _HOPELESS_SHARE:
            self._rest = among * _BATCHES_OF_REST


class _CsvRows:
    """Those under one header."""

    def __init__(self, plan: Plan, names: tuple[str, ...]) -> None:
        self._plan, self._names = plan, names
        access = CellAccess(names)
        self._shape = CellShape(access.sole_readers(plan.columns, plan.expression_inputs()))
        self._misfits = 0
        self.general = compile_plan(plan, access)
        self.shaped: Compiled | None = None

    def learn(self, records: list[Any], misfits: list[Any], among: int) -> None:
        self._misfits += len(misfits)
        if self._misfits >= WORTH_COMPILING:
            self._misfits = 0
            if self._shape.learn(misfits, among):
                self.shaped = compile_plan(self._plan, ShapedCellAccess(self._names, self._shape))


class _AvroRows:
    """Those of one schema. Any others that come with them are read as dicts."""

    def __init__(self, plan: Plan, layout: Layout | None) -> None:
        self._plan, self._layout = plan, layout
        self._misfits = 0
        self.shaped: Compiled | None = None

    def learn(self, records: list[Any], misfits: list[Any], among: int) -> None:
        self._misfits += len(misfits)
        if self._layout and not self.shaped and self._misfits >= WORTH_COMPILING:
            self.shaped = compile_plan(self._plan, LayoutAccess(self._layout))


class Variants:
    def __init__(self, plan: Plan, parser: Parser, max_depth: int) -> None:
        self._plan, self._parse = plan, parser.parse
        self._json = functools.lru_cache(_FORMS_KEPT)(functools.partial(_JsonRows, plan, parser, max_depth))
        self._csv = functools.lru_cache(_FORMS_KEPT)(functools.partial(_CsvRows, plan))
        self._avro = functools.lru_cache(_FORMS_KEPT)(functools.partial(_AvroRows, plan))

    @functools.cached_property
    def _for_dicts(self) -> Compiled:
        return compile_plan(self._plan, Access())

    def run(
        self, records: Sequence[Any], names: tuple[str, ...], *context: Any
    ) -> tuple[list[Row], Doubts, dict[int, Fault | None]]:
        """Rows and doubts as the compiler describes them, and the faults of records that cannot be parsed."""
        form: _JsonRows | _CsvRows | _AvroRows
        if self._plan.document.type == "avro":
            typical = records[len(records) // 2]
            form = self._avro(typical[0] if type(typical) is tuple else None)
        elif type(records[0]) is dict:
            return *self._for_dicts(records, *context)[:2], {}
        else:
            form = self._csv(names) if self._plan.document.type == "csv" else self._json(names)
        if form.shaped:
            rows, doubts, declined = form.shaped(records, *context)
        else:
            rows, doubts, declined = [None] * len(records), {}, list(range(len(records)))
        if not declined:
            return rows, doubts, {}
        parsed = {index: self._parse(records[index], names) for index in declined}
        faults: dict[int, Fault | None] = {index: value for index, value in parsed.items() if isinstance(value, Fault)}
        declined = [index for index in declined if index not in faults]
        misfits = [parsed[index] for index in declined]
        form.learn([records[index] for index in declined], misfits, len(records))
        general = form.general if isinstance(form, _CsvRows) else self._for_dicts
        more_rows, more_doubts, _ = general(misfits, *context)
        for index, row in zip(declined, more_rows, strict=True):
            rows[index] = row
        return rows, doubts | {declined[at]: doubt for at, doubt in more_doubts.items()}, faults
