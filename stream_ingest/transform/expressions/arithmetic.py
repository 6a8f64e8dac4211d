"""Arithmetic on numbers that are not null. Integers and decimals stay exact; a double makes the result a double."""

import decimal
import math
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from stream_ingest.transform.expressions.coercion import MAX_DIGITS, Numeric, failure

_EXACT = decimal.Context(
    MAX_DIGITS, Emin=-MAX_DIGITS, Emax=MAX_DIGITS, traps=[decimal.Inexact, decimal.InvalidOperation]
)
_QUOTIENT = decimal.Context(38, Emin=-MAX_DIGITS, Emax=MAX_DIGITS, traps=[decimal.Overflow, decimal.Underflow])
_ROUNDED = decimal.Context(3 * MAX_DIGITS, decimal.ROUND_HALF_UP)
# A double holds this many digits of a quotient; the division of larger integers is done in decimal.
_FITS_DOUBLE = 10**15
_MAX_PLACES = 38

_Operation = Callable[[Any, Any], Numeric]


def _operation(symbol: str, integers: _Operation, doubles: _Operation, decimals: _Operation) -> _Operation:
    divides = symbol in "/%"

    def apply(a: Numeric, b: Numeric) -> Numeric:
        if divides and not b:
            raise failure(symbol, "division by zero", "test the divisor with iif()")
        try:
            if a.__class__ is int and b.__class__ is int:
                return integers(a, b)
            if a.__class__ is float or b.__class__ is float:
                return doubles(float(a), float(b))
            return decimals(a, b)
        except ArithmeticError, ValueError:
            raise failure(symbol, "the result is out of range") from None

    return apply


def _divide_integers(a: int, b: int) -> Numeric:
    if not a % b:
        return a // b
    return a / b if -_FITS_DOUBLE < a < _FITS_DOUBLE else _QUOTIENT.divide(a, b)


def _divide_decimals(a: Decimal | int, b: Decimal | int) -> Numeric:
    quotient = _QUOTIENT.divide(a, b)
    return _EXACT.add(quotient, 0)  # Adding zero spells 1E+3 as 1000.


def _remainder(a: int, b: int) -> int:
    """With the sign of the dividend, as in Java and SQL."""
    return a % abs(b) if a >= 0 else -(-a % abs(b))


OPERATIONS = {
    "+": _operation("+", operator.add, operator.add, _EXACT.add),
    "-": _operation("-", operator.sub, operator.sub, _EXACT.subtract),
    "*": _operation("*", operator.mul, operator.mul, _EXACT.multiply),
    "/": _operation("/", _divide_integers, operator.truediv, _divide_decimals),
    "%": _operation("%", _remainder, math.fmod, _EXACT.remainder),
}
# The same, for two integers of which the second is known not to be zero.
INTEGER_DIVISIONS = {"/": _divide_integers, "%": _remainder}


def negate(number: Numeric) -> Numeric:
    return _ROUNDED.minus(number) if isinstance(number, Decimal) else -number


def absolute(number: Numeric) -> Numeric:
    return negate(number) if number < 0 else number


def round_half_up(number: Numeric, places: int = 0) -> Numeric:
    if abs(places) > _MAX_PLACES:
        raise failure("round", f"the number of places must be between -{_MAX_PLACES} and {_MAX_PLACES}")
    rounded = _ROUNDED.quantize(Decimal(str(number)), Decimal(1).scaleb(-places))
    return int(rounded) if places <= 0 else _ROUNDED.plus(rounded)  # The plus turns -0.00 into 0.00.
