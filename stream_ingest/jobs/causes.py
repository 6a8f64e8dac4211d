"""Rejects and warnings counted by cause, each cause with its first example, for a report in a terminal."""

from collections.abc import Iterator
from dataclasses import dataclass

from stream_ingest.model import Fault, FieldError, Origin
from stream_ingest.pipeline import Batch

_SHOWN_CAUSES = 20
_SHOWN_ERRORS = 5
_SHOWN_CHARACTERS = 80


@dataclass
class _Cause:
    outcome: str
    example: Fault
    place: str
    count: int = 0


class Causes:
    def __init__(self) -> None:
        self._causes: dict[tuple[str, str, str], _Cause] = {}

    def add(self, batch: Batch) -> None:
        for outcome, faults in (("rejected", batch.faults), ("nulled", batch.warnings)):
            for index in sorted(faults):
                if fault := faults[index]:
                    key = (outcome, fault.code, fault.errors[0].column if fault.errors else "")
                    if key not in self._causes:
                        self._causes[key] = _Cause(outcome, fault, describe_place(batch.origin(index)))
                    self._causes[key].count += 1

    def lines(self) -> Iterator[str]:
        causes = sorted(self._causes.values(), key=lambda cause: -cause.count)
        for cause in causes[:_SHOWN_CAUSES]:
            yield ""
            yield f"{cause.count:,} {cause.outcome}: {cause.example.code}, first at {cause.place}"
            yield from explain(cause.example.reason, cause.example.errors)
        if len(causes) > _SHOWN_CAUSES:
            yield f"and {len(causes) - _SHOWN_CAUSES} rarer causes"


def describe_place(origin: Origin) -> str:
    if origin.file is not None:
        return origin.file + (f" line {origin.line}" if origin.line else "")
    return f"{origin.topic}/{origin.partition} offset {origin.offset}"


def explain(reason: str, errors: list[FieldError]) -> Iterator[str]:
    yield f"  {reason}"
    for error in errors[:_SHOWN_ERRORS]:
        if error.column:
            value = "" if error.value is None else f" = {_shortened(error.value)}"
            yield f'  column "{error.column}"{value}: {error.message}'
        elif error.message != reason:
            yield f"  {error.message}"
        if error.hint:
            yield f"    hint: {error.hint}"
    if len(errors) > _SHOWN_ERRORS:
        yield f"  and {len(errors) - _SHOWN_ERRORS} more columns"


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"
