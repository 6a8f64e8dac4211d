"""Flattening: nested values become top-level fields, named `parent + left + key + right`."""

from collections.abc import Collection
from itertools import accumulate
from typing import Any

from stream_ingest.decode.details import Flattening, Strategy
from stream_ingest.decode.envelopes import moved_aside
from stream_ingest.model import Fault, whole_fault
from stream_ingest.transform.document import Path

# Each child repeats its parent's name, so a long name over many children would need memory without end.
_MAX_GROWTH = 128
_FREE_BYTES = 16 * 1024


class TooLarge(Exception):
    pass


class Flattener:
    def __init__(self, settings: Flattening, paths: Collection[Path], catches_rest: bool, max_bytes: int) -> None:
        """`paths` are what the transform reads. Unless it catches the rest, only what leads to those is flattened."""
        maps, slices = settings.map_flattening_strategy, settings.slice_flattening_strategy
        strategies = {dict: maps if maps or slices else Strategy("."), list: slices}
        self._strategies: dict[type, Strategy] = {kind: by for kind, by in strategies.items() if by}
        self._depth = settings.depth
        self._read = {str(path[0]) for path in paths if path}
        self._prefixes = {prefix for name in self._read for prefix in accumulate(name, initial="")}
        self._keeps_all = catches_rest or () in paths
        self._max_bytes = max_bytes

    def name(self, parent: str, key: Any, kind: type = dict) -> str:
        by = self._strategies[kind]
        return f"{parent}{by.left}{key}{by.right}"

    def start(self, parent: str, kind: type) -> str:
        """How the names of a value's children start."""
        return parent + self._strategies[kind].left

    def opens(self, name: str, kind: type, depth: int) -> bool:
        """Whether a value of this kind gives way to its children, if it has any. The row's own fields have depth 1."""
        may_open = kind in self._strategies and not 0 < self._depth < depth
        return may_open and (self._keeps_all or self.leads_to_column(name, kind))

    def leads_to_column(self, name: str, kind: type) -> bool:
        return self.start(name, kind) in self._prefixes

    def possible_keys(self, parent: str | None) -> set[str]:
        """Among them is every key of an object, or with None of the row, that is a column's or leads to one."""
        start = "" if parent is None else self.start(parent, dict)
        return {prefix[len(start) :] for prefix in self._prefixes if prefix.startswith(start)}

    def budget(self, size: int) -> int:
        """The bytes of names that a row of this size may grow by, beside a few that are free."""
        return min(self._max_bytes, size * _MAX_GROWTH)

    def __call__(self, row: dict[str, Any], size: int, envelope: Collection[str] = ()) -> dict[str, Any] | Fault:
        """Changes the row in place. `size` is its length in bytes as it was sent, and `envelope` may rename a field."""
        kinds = self._strategies
        nested = [item for item in row.items() if type(item[1]) in kinds]
        for name, _ in nested:
            if name not in envelope or moved_aside(name) not in self._read:
                del row[name]
        budget = _FREE_BYTES + self.budget(size)
        try:
            for name, value in nested:
                budget = self._add(row, name, value, 1, budget)
        except TooLarge:
            reason = "the flattened names are too large for the row"
            return whole_fault("parse", "LIMIT_EXCEEDED", reason, "set a flattening depth")
        return row

    def _add(self, row: dict[str, Any], name: str, value: Any, depth: int, budget: int) -> int:
        is_opened = value and self.opens(name, type(value), depth)
        if not is_opened or name in self._read:  # A column may still read it whole, or through a pointer.
            row[name] = value
        return self.add_children(row, name, value, depth, budget) if is_opened else budget

    def add_children(self, row: dict[str, Any], name: str, value: Any, depth: int, budget: int) -> int:
        """Of a value that opens. Returns what is left of the budget, or raises TooLarge."""
        if self._keeps_all and (budget := budget - len(name) * len(value)) < 0:
            raise TooLarge
        kind = type(value)
        for key, child in value.items() if kind is dict else enumerate(value):
            inner = self.name(name, key, kind)
            if type(child) in self._strategies:
                budget = self._add(row, inner, child, depth + 1, budget)
            elif self._keeps_all or inner in self._read:
                row[inner] = child
        return budget
