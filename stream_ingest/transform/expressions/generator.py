"""An expression's tree as Python source, checked on the way."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from stream_ingest.errors import suggest
from stream_ingest.transform.document import INTEGER_RANGES, TIME_TYPES, DataType, Path
from stream_ingest.transform.expressions import containers, operators, syntax
from stream_ingest.transform.expressions.catalog import FUNCTIONS, Function
from stream_ingest.transform.expressions.emitter import Code, Emitter
from stream_ingest.transform.expressions.syntax import Mistake, Node
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.times.instants import PreciseDate

type Reference = Callable[[Path], tuple[str, DataType | None]]

_KINDS: dict[str, type] = {
    **dict.fromkeys(INTEGER_RANGES, int),
    **dict.fromkeys(("string", "uuid", "ip", *TIME_TYPES), str),
    "double": float,
    "decimal": Decimal,
    "boolean": bool,
    "array": list,
    "map": dict,
}


class Generator:
    def __init__(self, reference: Reference, emit: Emitter) -> None:
        self._reference, self._emit = reference, emit

    def code(self, node: Node) -> Code:
        try:
            return self._code(node)
        except BadValue as error:  # A constant that can never work.
            raise Mistake(node.offset, error.message) from None

    def _code(self, node: Node) -> Code:
        emit = self._emit
        if node.form == "literal":
            return emit.constant(node.value)
        if node.form == "field":
            return self._field(node.value)
        if node.form == "call":
            return self._call(node)
        codes = [self.code(child) for child in node.children]
        match node.form:
            case "array":
                return Code(f"[{', '.join(code.source for code in codes)}]", list, False)
            case "index":
                return Code(emit.call(containers.element, codes[0].source, codes[1].source))
            case "choice":
                tests = [operators.truth(emit, test, "iif") for test in codes[:-1:2]]
                return operators.choose(tests, [*codes[1::2], codes[-1]])
            case "prefix" if node.value == "!":
                return Code(f"(not {operators.truth(emit, codes[0], 'not')})", bool, False)
            case "prefix":
                return operators.negate(emit, codes[0])
            case "chain" if node.value[0] in operators.COMPARISONS:
                return operators.compare(emit, node.value[0], *codes)
            case "chain":
                return operators.calculate_all(emit, node.value, codes)
        return operators.connect(emit, node.form, codes)

    def _field(self, path: Path) -> Code:
        source, datatype = self._reference(path)
        code = Code(source if source.isidentifier() else f"({source})")
        if datatype is None:
            return code
        code = replace(code, kind=_KINDS.get(datatype.type, object))
        if datatype.type not in TIME_TYPES:
            return code
        read = PreciseDate.from_row if datatype.digits == 9 else datetime.fromisoformat
        date = self._emit.unless_null([code], lambda text: self._emit.call(read, text), datetime)
        return replace(date, text=code)

    def _call(self, node: Node) -> Code:
        emit, function, codes = self._emit, _function(node), []
        for position, argument in enumerate(node.children):
            if node.value == "is_set" and argument.form == "literal":
                argument = _named_field(argument)
            try:
                codes.append(emit.convert(self.code(argument), function.parameter(position), node.value))
            except BadValue as error:
                raise Mistake(argument.offset, error.message) from None
        if function.write:
            return function.write(emit, codes)
        run = function.run
        build = run.format if isinstance(run, str) else lambda *sources: emit.call(run, *sources)
        guarded = [not function.parameter(position).takes_null for position in range(len(codes))]
        return emit.unless_null(codes, build, function.kind, function.nullable, guarded)


def _function(call: Node) -> Function:
    name, count = call.value, len(call.children)
    if (function := FUNCTIONS.get(name)) is None:
        tail = "; user-agent functions are not supported" if name.startswith("ua_") else suggest(name, FUNCTIONS)
        raise Mistake(call.offset, f'unknown function "{name}"{tail}')
    if not function.accepts(count) or (name == "to_object" and count % 2):
        given = "1 argument" if count == 1 else f"{count} arguments"
        raise Mistake(call.offset, f"{name} cannot take {given}; write {name}({function.usage})")
    return function


def _named_field(literal: Node) -> Node:
    """The field that text names: as an expression would, or else with no need of ${}."""
    if not isinstance(literal.value, str) or not (keys := syntax.steps(literal.value)):
        raise Mistake(literal.offset, 'is_set takes the path of a field, such as "address.city"')
    try:
        if (node := syntax.read(literal.value)).form == "field":
            return node
    except Mistake:
        pass
    return Node("field", literal.offset, keys)
