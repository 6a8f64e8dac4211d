"""Source for operators and branches: Python's own operator where the kinds make it right, else a call.

However many operands a form has, it nests no deeper, since Python's compiler recurses.
"""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from stream_ingest.transform.expressions import arithmetic, comparison
from stream_ingest.transform.expressions.emitter import NULL, VARIES, Code, Emitter
from stream_ingest.transform.expressions.parameters import NUMBER, TEXT, TRUTH

COMPARISONS = ("==", "!=", *comparison.ORDERINGS)


def _as_doubles(emit: Emitter, a: Code, b: Code) -> tuple[Code, Code]:
    """Beside a double, a decimal literal counts as a double."""
    if a.kind is float and isinstance(b.value, Decimal):
        return a, emit.constant(float(b.value))
    if b.kind is float and isinstance(a.value, Decimal):
        return emit.constant(float(a.value)), b
    return a, b


def calculate(emit: Emitter, symbol: str, a: Code, b: Code) -> Code:
    # What is known to be text is joined. Raw input never is: two CSV fields "1" and "2" make 3.
    if symbol == "+" and str in (a.kind, b.kind):
        return emit.unless_null([emit.convert(side, TEXT, "+") for side in (a, b)], "{} + {}".format, str)
    a, b = _as_doubles(emit, emit.convert(a, NUMBER, symbol), emit.convert(b, NUMBER, symbol))
    kinds = {a.kind, b.kind}
    kind = float if float in kinds else int if kinds == {int} and symbol != "/" else object
    never_zero = b.value is not VARIES and b.value
    if kinds <= {int, float} and (symbol in "+-*" or (symbol == "/" and kind is float and never_zero)):
        return emit.unless_null([a, b], f"{{}} {symbol} {{}}".format, kind)
    operation = (arithmetic.INTEGER_DIVISIONS if kinds == {int} and never_zero else arithmetic.OPERATIONS)[symbol]
    return emit.unless_null([a, b], lambda x, y: emit.call(operation, x, y), kind)


def calculate_all(emit: Emitter, symbols: Sequence[str], operands: Sequence[Code]) -> Code:
    result, steps = calculate(emit, symbols[0], operands[0], operands[1]), []
    for symbol, operand in zip(symbols[1:], operands[2:], strict=True):
        name = emit.temporary()
        steps.append(f"{name} := {result.source}")
        result = calculate(emit, symbol, replace(result, source=name), operand)
    return replace(result, source=f"({', '.join(steps)}, {result.source})[-1]") if steps else result


def negate(emit: Emitter, code: Code) -> Code:
    code = emit.convert(code, NUMBER, "-")
    if code.value is not VARIES:
        return NULL if code.value is None else emit.constant(arithmetic.negate(code.value))
    return emit.unless_null([code], lambda number: emit.call(arithmetic.negate, number), code.kind)


def is_null(code: Code) -> str:
    # What cannot be null is still evaluated, since it may fail.
    return f"({code.source} is None)" if code.nullable else f"({code.source}, False)[1]"


def compare(emit: Emitter, symbol: str, a: Code, b: Code) -> Code:
    a, b = _as_doubles(emit, a, b)
    return Code(f"({_comparison(emit, symbol, a, b)})", bool, False)


def _comparison(emit: Emitter, symbol: str, a: Code, b: Code) -> str:
    kinds = {a.kind, b.kind}
    numbers = kinds <= {int, float} or kinds <= {int, Decimal}
    if symbol in comparison.ORDERINGS:
        if numbers:
            held = [emit.hold(side) if side.nullable else ("", side) for side in (a, b)]
            tests = [f"{first} is not None" for first, _ in held if first]
            return " and ".join([*tests, f"{held[0][1].source} {symbol} {held[1][1].source}"])
        function, negation = comparison.ORDERINGS[symbol], ""
    else:
        function, negation = comparison.equal, "not " if symbol == "!=" else ""
        if a.value is None or b.value is None:
            return negation + is_null(b if a.value is None else a)
        if numbers or (a.kind is b.kind and a.kind in (str, bool)):
            return f"{a.source} {symbol} {b.source}"
    if a.kind is object and (type(b.value) is int or (type(b.value) is str and function is comparison.equal)):
        # Raw input is usually of the kind of the literal that it is compared with.
        first, a = emit.hold(a)
        general = negation + emit.call(function, a.source, b.source)
        return f"{a.source} {symbol} {b.source} if {first}.__class__ is {emit.name(b.kind)} else {general}"
    return negation + emit.call(function, a.source, b.source)


def truth(emit: Emitter, code: Code, where: str) -> str:
    """Source for True, or else False or None."""
    return emit.convert(code, TRUTH, where).source


def connect(emit: Emitter, word: str, codes: Sequence[Code]) -> Code:
    source = f" {word} ".join(truth(emit, code, word) for code in codes)
    always_boolean = all(code.kind is bool and not code.nullable for code in codes)
    return Code(f"({source})" if always_boolean else f"({source} or False)", bool, False)


def _one_of(source: str, codes: Sequence[Code], nullable: bool) -> Code:
    kinds = {code.kind for code in codes if code.value is not None}
    return Code(source, kinds.pop() if len(kinds) == 1 else object, nullable)


def choose(tests: Sequence[str], results: Sequence[Code]) -> Code:
    """The result beside the first true test, or else the last result. No other is evaluated."""
    *chosen, otherwise = results
    if len(tests) <= 8:
        branches = "".join(f"{result.source} if {test} else " for test, result in zip(tests, chosen, strict=True))
        source = f"({branches}{otherwise.source})"
    else:
        branches = "".join(f"{test} and ({result.source},) or " for test, result in zip(tests, chosen, strict=True))
        source = f"({branches}({otherwise.source},))[0]"
    return _one_of(source, results, any(result.nullable for result in results))


def decode(emit: Emitter, codes: Sequence[Code]) -> Code:
    first, key = emit.hold(codes[0])
    cases = codes[1:] if len(codes) % 2 == 0 else [*codes[1:], NULL]
    tests = [compare(emit, "==", key, case).source for case in cases[:-1:2]]
    result = choose(tests, [*cases[1::2], cases[-1]])
    return result if first == key.source else replace(result, source=f"({first}, {result.source})[1]")


def coalesce(emit: Emitter, codes: Sequence[Code]) -> Code:
    last = next((position for position, code in enumerate(codes) if not code.nullable), len(codes) - 1)
    if last == 0:
        return codes[0]
    name = emit.temporary()
    found = " or ".join(f"({name} := {code.source}) is not None" for code in codes[:last])
    return _one_of(f"({name} if {found} else {codes[last].source})", codes[: last + 1], codes[last].nullable)


def concat(emit: Emitter, codes: Sequence[Code]) -> Code:
    parts = [f"({code.source} or '')" if code.nullable else code.source for code in codes]
    return Code(f"({' + '.join(parts)})" if len(parts) <= 3 else f"''.join(({', '.join(parts)}))", str, False)
