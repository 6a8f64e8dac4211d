"""Equality and order between values of any two kinds. A CSV field and its JSON twin compare alike."""

from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Any

from stream_ingest.transform.expressions.coercion import failure, is_blank, read_number, read_truth, shown
from stream_ingest.transform.expressions.dates import to_date
from stream_ingest.transform.times import EPOCH


def _numbers(a: Any, b: Any) -> tuple[Any, Any] | None:
    if (x := read_number(a)) is None or (y := read_number(b)) is None:
        return None
    # The double nearest to 0.1 is not the decimal 0.1, yet it is what the author means.
    if x.__class__ is float and y.__class__ is Decimal:
        return x, float(y)
    if x.__class__ is Decimal and y.__class__ is float:
        return float(x), y
    return x, y


def equal(a: Any, b: Any) -> bool:
    if a is None or b is None:
        return a is b
    kinds = (a.__class__, b.__class__)
    if kinds == (str, str):
        return bool(a == b)
    if kinds == (list, list):
        return len(a) == len(b) and all(map(equal, a, b, strict=True))
    if kinds == (dict, dict):
        return a.keys() == b.keys() and all(equal(value, b[key]) for key, value in a.items())
    if bool in kinds:
        return read_truth(a) is read_truth(b)
    if isinstance(a, date) or isinstance(b, date):
        return _order(a, b, "==") == 0
    x, y = _numbers(a, b) or (a, b)
    return bool(x == y)


def _order(a: Any, b: Any, where: str) -> int | None:
    """-1, 0 or 1; None where a side has no value."""
    if a is None or b is None:
        return None
    if numbers := _numbers(a, b):
        a, b = numbers
    elif a.__class__ is not b.__class__ and (is_blank(a) or is_blank(b)):
        return None
    elif isinstance(a, date) or isinstance(b, date):
        # By difference, since Python compares two times of one zone by their wall clocks.
        a, b = to_date(a, where) - EPOCH, to_date(b, where) - EPOCH  # type: ignore[operator]
    elif a.__class__ is not b.__class__ or a.__class__ not in (str, bool):
        raise failure(where, f"cannot compare {shown(a)} with {shown(b)}")
    return -1 if a < b else 1 if a > b else 0


def _ordering(symbol: str, *accepted: int) -> Callable[[Any, Any], bool]:
    return lambda a, b: _order(a, b, symbol) in accepted


ORDERINGS = {"<": _ordering("<", -1), "<=": _ordering("<=", -1, 0), ">": _ordering(">", 1), ">=": _ordering(">=", 0, 1)}


def _extreme(name: str, better: int) -> Callable[..., Any]:
    def pick(*values: Any) -> Any:
        best = None
        for value in values[0] if len(values) == 1 and values[0].__class__ is list else values:
            if not is_blank(value) and (best is None or _order(value, best, name) == better):
                best = value
        return best

    return pick


smallest, largest = _extreme("min", -1), _extreme("max", 1)
