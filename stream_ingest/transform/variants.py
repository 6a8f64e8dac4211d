"""Keeps a transform's compiled functions, and gives each record to the fastest one that can read it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from stream_ingest import jsontext
from stream_ingest.decode.records import Layout, as_dict
from stream_ingest.model import Fault, Row
from stream_ingest.transform.access import Access, CellAccess
from stream_ingest.transform.cell_shape import CellShape
from stream_ingest.transform.compiler import Compiled, Doubts, compile_plan
from stream_ingest.transform.plan import Plan
from stream_ingest.transform.shape import Shape
from stream_ingest.transform.shaped_access import LayoutAccess, ShapedAccess, ShapedCellAccess

CellParser: TypeAlias = Callable[[bytes, tuple[str, ...]], list[str] | Fault]  # From a CSV record and its header.

# Compiling costs about as much as reading this many rows the general way, whatever the number of columns.
WORTH_COMPILING = 500
_LESSONS_PER_BATCH = 16


class _JsonRows:
    def __init__(self, plan: Plan, max_depth: int) -> None:
        self._plan, self._max_depth = plan, max_depth
        self._wanted = plan.wanted()
        self._shape = Shape()
        self._misfits = 0
        self._shape_grew = False
        self.shaped: Compiled | None = None

    @functools.cached_property
    def general(self) -> Compiled:
        return compile_plan(self._plan, Access())

    def parse(self, record: bytes) -> Any:
        return jsontext.parse_object(record, self._max_depth)

    def learn(self, misfits: list[dict[str, Any]], among: int) -> None:
        if self._wanted is None:
            return
        for record in misfits[:: len(misfits) // _LESSONS_PER_BATCH + 1]:
            self._shape_grew |= self._shape.learn(record, self._wanted)
        self._misfits += len(misfits)
        if self._shape_grew and self._misfits >= WORTH_COMPILING:
            self.shaped = compile_plan(self._plan, ShapedAccess(self._shape, self._wanted, self._max_depth))
            self._misfits, self._shape_grew = 0, False
            self._shape.note_compiled()


class _CsvRows:
    """Those under one header."""

    def __init__(self, plan: Plan, parse: CellParser, names: tuple[str, ...]) -> None:
        self._plan, self._parse, self._names = plan, parse, names
        access = CellAccess(names)
        self._shape = CellShape(access.sole_readers(plan.columns, plan.expression_inputs()))
        self._misfits = 0
        self.general = compile_plan(plan, access)
        self.shaped: Compiled | None = None

    def parse(self, record: bytes) -> Any:
        return self._parse(record, self._names)

    def learn(self, misfits: list[list[str]], among: int) -> None:
        self._misfits += len(misfits)
        if self._misfits >= WORTH_COMPILING:
            self._misfits = 0
            if self._shape.learn(misfits, among):
                self.shaped = compile_plan(self._plan, ShapedCellAccess(self._names, self._shape))


class _AvroRows:
    """Those of one schema. Any others that come with them are read as dicts."""

    def __init__(self, plan: Plan, dicts: _JsonRows, layout: Layout | None) -> None:
        self._plan, self._layout = plan, layout
        self._misfits = 0
        self.general = dicts.general
        self.shaped: Compiled | None = None

    def parse(self, record: Any) -> Any:
        return as_dict(record) if type(record) is tuple else record

    def learn(self, misfits: list[dict[str, Any]], among: int) -> None:
        self._misfits += len(misfits)
        if self._layout and not self.shaped and self._misfits >= WORTH_COMPILING:
            self.shaped = compile_plan(self._plan, LayoutAccess(self._layout))


class Variants:
    def __init__(self, plan: Plan, max_depth: int, parse_cells: CellParser | None) -> None:
        self._json = _JsonRows(plan, max_depth)
        self._csv = parse_cells and functools.lru_cache(32)(functools.partial(_CsvRows, plan, parse_cells))
        self._is_avro = plan.document.type == "avro"
        self._avro = functools.lru_cache(32)(functools.partial(_AvroRows, plan, self._json))

    def run(
        self, records: Sequence[Any], names: tuple[str, ...], *context: Any
    ) -> tuple[list[Row], Doubts, dict[int, Fault | None]]:
        """Rows and doubts as the compiler describes them, and the faults of records that cannot be parsed."""
        form: _JsonRows | _CsvRows | _AvroRows
        if self._is_avro:
            typical = records[len(records) // 2]
            form = self._avro(typical[0] if type(typical) is tuple else None)
        elif type(records[0]) is dict:
            return *self._json.general(records, *context)[:2], {}
        else:
            form = self._csv(names) if self._csv else self._json
        if form.shaped:
            rows, doubts, declined = form.shaped(records, *context)
        else:
            rows, doubts, declined = [None] * len(records), {}, list(range(len(records)))
        if not declined:
            return rows, doubts, {}
        parsed = {index: form.parse(records[index]) for index in declined}
        faults: dict[int, Fault | None] = {index: value for index, value in parsed.items() if isinstance(value, Fault)}
        declined = [index for index in declined if index not in faults]
        misfits = [parsed[index] for index in declined]
        form.learn(misfits, len(records))
        more_rows, more_doubts, _ = form.general(misfits, *context)
        for index, row in zip(declined, more_rows, strict=True):
            rows[index] = row
        return rows, doubts | {declined[at]: doubt for at, doubt in more_doubts.items()}, faults
