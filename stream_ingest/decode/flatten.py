"""Flattening: nested values become top-level fields, named `parent + left + key + right`."""

from typing import Any

from stream_ingest.decode.details import Flattening, Strategy
from stream_ingest.model import Fault, whole_fault
from stream_ingest.transform.document import Column

# Each child repeats its parent's name, so a long name over many children would need memory without end.
_MAX_GROWTH = 128
_FREE_BYTES = 16 * 1024


class _TooLarge(Exception):
    pass


class Flattener:
    def __init__(self, settings: Flattening, columns: tuple[Column, ...], max_bytes: int) -> None:
        self._maps = settings.map_flattening_strategy
        self._slices = settings.slice_flattening_strategy
        if self._maps is None and self._slices is None:
            self._maps = Strategy(".")
        self._kinds = {kind for kind, strategy in ((dict, self._maps), (list, self._slices)) if strategy}
        self._depth = settings.depth or -1
        # A column may still read an object or array whole, or through a pointer.
        self._read_whole = {path[0] for column in columns for path in column.paths if path}
        self._max_bytes = max_bytes

    def __call__(self, row: dict[str, Any], size: int) -> dict[str, Any] | Fault:
        """`size` is the row's length in bytes as it was sent."""
        kinds = self._kinds
        nested = {key: value for key, value in row.items() if type(value) in kinds}
        if not nested:
            return row
        flat = row.copy()
        for key in nested:
            del flat[key]
        budget = min(self._max_bytes, _FREE_BYTES + size * _MAX_GROWTH)
        try:
            self._merge(flat, "", nested, "", self._depth, budget)
        except _TooLarge:
            reason = "the flattened names are too large for the row"
            return whole_fault("parse", "LIMIT_EXCEEDED", reason, "set a flattening depth")
        return flat

    def _merge(self, flat: dict[str, Any], prefix: str, fields: Any, suffix: str, depth: int, budget: int) -> int:
        budget -= len(prefix) * len(fields)
        if budget < 0:
            raise _TooLarge
        kinds = self._kinds if depth else ()
        for key, value in fields.items() if type(fields) is dict else enumerate(fields):
            name = f"{prefix}{key}{suffix}"
            if type(value) in kinds and value and (by := self._maps if type(value) is dict else self._slices):
                if name in self._read_whole:
                    flat[name] = value
                budget = self._merge(flat, name + by.left, value, by.right, depth - 1, budget)
            else:
                flat[name] = value
        return budget
