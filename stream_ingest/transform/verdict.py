"""Decides what becomes of a row that has a failed column, a missing one, or a primary out of its time."""

import logging
import reprlib
import traceback
from typing import Any

from stream_ingest import jsontext
from stream_ingest.model import Code, Fault, FieldError, Row, Stage, to_text, whole_fault
from stream_ingest.transform import times
from stream_ingest.transform.automatic import Scope
from stream_ingest.transform.compiler import Failures
from stream_ingest.transform.plan import Plan

_log = logging.getLogger(__name__)

_DAY = 86_400
_LAST_SECOND = 253_402_300_799


def unhandled(error: Exception, stage: Stage) -> Fault:
    """The fault for a bug of ours. The log gets the traceback without the message, which may quote the row."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    _log.error("unhandled %s; the input was rejected:\n%s", type(error).__name__, frames)
    reason = f"{type(error).__name__}: {error}"[:500].encode(errors="replace").decode()
    return whole_fault(stage, "UNHANDLED_ERROR", reason, "this is a bug in stream-ingest; replay the row once fixed")


def _shown(value: Any) -> str | None:
    if value is None or (type(value) is str and value.isascii()):
        return value
    if type(value) is bytes:
        return to_text(value)[0]
    try:
        return jsontext.as_text(value).encode(errors="replace").decode()
    except TypeError, ValueError, OverflowError, RecursionError:  # That it is not JSON may be what is wrong with it.
        return reprlib.repr(value)


class Judge:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._columns = plan.columns
        self._catcher = next((f"c{p}" for p, column in enumerate(plan.columns) if column.catch_rejects), None)
        self._required = [(f"c{position}", plan.columns[position]) for position in plan.required]

    def time_window(self, scope: Scope) -> tuple[str, str]:
        """The oldest and newest primary allowed. Times of one resolution sort as their text does."""
        if self._plan.primary is None:
            return "", "~"
        digits = self._columns[self._plan.primary].datatype.digits
        oldest, newest = scope.now - scope.max_age_days * _DAY, scope.now + scope.max_future_days * _DAY
        return (
            times.render(int(oldest * 1000) * 10**6, digits) if scope.max_age_days and oldest > -6e10 else "",
            times.render(int(newest * 1000) * 10**6, digits)
            if scope.max_future_days and newest < _LAST_SECOND
            else "~",
        )

    def failed_columns(self, row: Row, failures: Failures) -> tuple[Fault, bool]:
        """What went wrong, and whether the row goes on with those columns nulled."""
        columns = self._columns
        if len(failures) > 1:  # The column that decides the row's fate leads.
            failures = tuple(
                sorted(failures, key=lambda f: (columns[f[0]].on_error == "null", not columns[f[0]].required))
            )
        errors = [FieldError(columns[p].name, _shown(value), bad.message, bad.hint) for p, value, bad in failures]
        position, _, first = failures[0]
        fault = Fault("transform", "TRANSFORM_EVALUATION_ERROR", first.reason, errors)
        if columns[position].on_error == "reject":
            return fault, False
        if columns[position].required:
            fault.code = "NOT_NULL_CONSTRAINT_VIOLATION"
            return fault, False
        if self._catcher:
            setattr(row, self._catcher, {error.column: error.value or "" for error in errors})
        return fault, True

    def whole_row(self, row: Row, window: tuple[str, str], scope: Scope) -> Fault | None:
        if missing := [column.name for attribute, column in self._required if getattr(row, attribute) is None]:
            hint = "check the column's source and the field's spelling, or give the column a default"
            errors = [FieldError(name, None, "a required column has no value", hint) for name in missing]
            return Fault(
                "transform", "NOT_NULL_CONSTRAINT_VIOLATION", f'required column "{missing[0]}" is null', errors
            )
        if self._plan.primary is None or window[0] <= (moment := getattr(row, f"c{self._plan.primary}")) <= window[1]:
            return None
        column = self._columns[self._plan.primary]
        code: Code
        if moment < window[0]:
            code, reason = "EVENT_TOO_OLD", "event primary too old"
            message = f"more than {scope.max_age_days:g} days old"
            hint = "raise cold_data_max_age_days, or replay with --max-age-days"
        else:
            code, reason = "EVENT_TOO_NEW", "event primary too new"
            message = f"more than {scope.max_future_days:g} days ahead"
            hint = "check the sender's clock, or raise max_future_days"
        hint = times.unit_hint(column.datatype, moment, scope.now) or hint
        return Fault("transform", code, reason, [FieldError(column.name, moment, message, hint)])
