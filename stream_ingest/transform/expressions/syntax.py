"""An expression's text as a tree, shallow enough to walk recursively and to compile as Python."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from stream_ingest.transform.document import Path

# Python refuses 200 open brackets, and one level here can open five.
MAX_DEPTH = 32

_GRAMMAR = r"""
?start: either | either "?" start ":" start -> ternary
?either: both ((OR | OR_WORD) both)*
?both: negation ((AND | AND_WORD) negation)*
?negation: comparison | NOT negation -> prefix
?comparison: sum | sum (COMPARE | EQ | NE | LT | LE | GT | GE) sum -> chain
?sum: product | product ((PLUS | MINUS) product)+ -> chain
?product: unary | unary ((TIMES | DIV | MOD) unary)+ -> chain
?unary: postfix | (MINUS | BANG) unary -> prefix
?postfix: atom
    | postfix "." (NAME | BRACED) -> member
    | postfix "." NAME "(" items ")" -> method
    | postfix OPEN start "]" -> index
?atom: NUMBER -> number
    | STRING -> string
    | (TRUE | FALSE | NULL) -> word
    | (NAME | BRACED) -> field
    | NAME "(" items ")" -> call
    | OPEN items "]" -> array
    | "(" start ")"
items: (start ("," start)*)?

NAME: /(?!\d|\$\{)(?:[\w$]|\\\.)+/
BRACED: /\$\{(?:[^\\}]|\\.)+\}/
NUMBER: /[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?/
STRING: /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/s
COMPARE: /[=!]=|[<>]=?/
TIMES: /[*\/%]/
PLUS: "+"
MINUS: "-"
BANG: "!"
OPEN: "["
OR: "||"
AND: "&&"
OR_WORD: "or"
AND_WORD: "and"
NOT: "not"
EQ: "eq"
NE: "ne"
LT: "lt"
LE: "le"
GT: "gt"
GE: "ge"
DIV: "div"
MOD: "mod"
TRUE: "true"
FALSE: "false"
NULL: "null"
%ignore /\s+/
"""
_SYMBOLS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "div": "/", "mod": "%", "not": "!"}
_WORDS = {"true": True, "false": False, "null": None}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"', "'": "'"}
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))", re.DOTALL)
_STEP = re.compile(r"(?:[^\\.]|\\.)+")
_STRAY = {
    '"': "this text has no closing quote",
    "'": "this text has no closing quote",
    "$": "this ${name} is empty or has no closing }",
    "=": 'unexpected "="; compare with ==',
    "&": 'unexpected "&"; write && or and',
    "|": 'unexpected "|"; write || or or',
}


class Mistake(Exception):
    """A fault in an expression, at an offset counted from 0."""

    def __init__(self, offset: int, problem: str) -> None:
        super().__init__(problem)
        self.offset = offset


@dataclass
class Node:
    """`value` is a literal's value, a field's path, a call's name, a prefix's symbol or a chain's symbols."""

    form: str  # literal, field, call, choice, prefix, chain, and, or, array or index.
    offset: int
    value: Any = None
    children: tuple[Node, ...] = ()

    def __post_init__(self) -> None:
        self.depth: int = max((child.depth + 1 for child in self.children), default=0)
        if self.depth > MAX_DEPTH:
            raise Mistake(self.offset, f"nested deeper than {MAX_DEPTH} levels; move a part into a column of its own")


def _offset(token: Token) -> int:
    return token.start_pos or 0


def steps(dotted: str) -> Path:
    """The keys in `a.b\\.c`: a dot steps into an object unless a backslash precedes it."""
    return tuple(re.sub(r"\\(.)", r"\1", step) for step in _STEP.findall(dotted))


def _keys(name: Token) -> Path:
    if keys := steps(name[2:-1] if name.type == "BRACED" else name):
        return keys
    raise Mistake(_offset(name), "this ${name} holds no name")


def _unescape(match: re.Match[str]) -> str:
    # An unknown escape keeps its backslash, so that a regex can be written "\d+".
    return chr(int(match[1], 16)) if match[1] else _ESCAPES.get(match[2], match[0])


@v_args(inline=True)
class _Builder(Transformer[Token, Node]):
    """Called by the parser as it reduces, so nothing recurses however deep the text is."""

    def number(self, token: Token) -> Node:
        return Node("literal", _offset(token), int(token) if token.isdigit() else Decimal(token))

    def string(self, token: Token) -> Node:
        try:
            text = _ESCAPE.sub(_unescape, token[1:-1]).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise Mistake(_offset(token), "this text holds half of a surrogate pair") from None
        return Node("literal", _offset(token), text)

    def word(self, token: Token) -> Node:
        return Node("literal", _offset(token), _WORDS[token])

    def field(self, name: Token) -> Node:
        return Node("field", _offset(name), _keys(name))

    def member(self, parent: Node, name: Token) -> Node:
        for key in _keys(name):
            parent = self.index(parent, name, Node("literal", _offset(name), key))
        return parent

    def index(self, parent: Node, _bracket: Token, key: Node) -> Node:
        is_step = key.form == "literal" and (type(key.value) is str or (type(key.value) is int and key.value >= 0))
        if parent.form == "field" and is_step:
            return Node("field", parent.offset, (*parent.value, key.value))
        return Node("index", parent.offset, None, (parent, key))

    def items(self, *nodes: Node) -> tuple[Node, ...]:
        return nodes

    def array(self, bracket: Token, items: tuple[Node, ...]) -> Node:
        return Node("array", _offset(bracket), None, items)

    def call(self, name: Token, items: tuple[Node, ...]) -> Node:
        if name == "iif" and len(items) == 3:
            return self.ternary(*items)
        return Node("call", _offset(name), str(name), items)

    def method(self, subject: Node, name: Token, items: tuple[Node, ...]) -> Node:
        return self.call(name, (subject, *items))

    def ternary(self, test: Node, yes: Node, no: Node) -> Node:
        # A run of else-ifs is one level, whatever its length.
        return Node("choice", test.offset, None, (test, yes, *(no.children if no.form == "choice" else [no])))

    def prefix(self, symbol: Token, operand: Node) -> Node:
        if symbol == "-" and operand.form == "literal" and type(operand.value) is int:
            return Node("literal", _offset(symbol), -operand.value)
        return Node("prefix", _offset(symbol), _SYMBOLS.get(symbol, str(symbol)), (operand,))

    def chain(self, *parts: Any) -> Node:
        return Node("chain", parts[0].offset, [_SYMBOLS.get(symbol, str(symbol)) for symbol in parts[1::2]], parts[::2])

    def either(self, *parts: Any) -> Node:
        return Node("or", parts[0].offset, None, parts[::2])

    def both(self, *parts: Any) -> Node:
        return Node("and", parts[0].offset, None, parts[::2])


# The basic lexer reads whole words; the contextual one would take `a order` for `a or der`.
_PARSER = Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Builder())


def read(text: str) -> Node:
    try:
        tree: Any = _PARSER.parse(text)
    except UnexpectedCharacters as error:
        raise Mistake(error.pos_in_stream or 0, _STRAY.get(error.char, f'unexpected "{error.char}"')) from None
    except UnexpectedToken as error:
        token, accepted = error.token, error.accepts or error.expected
        if token.type == "$END":
            missing = '")"' if "RPAR" in accepted else '"]"' if "RSQB" in accepted else '":"'
            missing = "a value" if "NAME" in accepted else missing
            raise Mistake(len(text.rstrip()), f"the expression ends where {missing} should follow") from None
        hint = f"; write a field of that name as ${{{token}}}" if token.isalpha() and "NAME" in accepted else ""
        raise Mistake(_offset(token), f'unexpected "{token[:40]}"{hint}') from None
    assert isinstance(tree, Node)
    return tree
