"""A column's `script`, run by QuickJS, which has no files, network or timers to offer.

Values cross as JSON text, because the binding's own conversions wrap large integers and cut strings at a NUL.
"""

import re
import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec

from stream_ingest import jsontext
from stream_ingest.errors import SetupError, import_extra
from stream_ingest.transform.document import INTEGER_RANGES, DataType, Document
from stream_ingest.transform.problems import BadValue

MAX_SECONDS = 0.25
MAX_BYTES = 64 * 2**20

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ROW_USE = re.compile(r"""\brow\b(?:\s*(?:\?\.)?\[\s*(['"])([^'"\\]*)\1\s*]|\s*\??\.\s*([\w$]+)(?![\w$]|\s*\())?""")
_HIDDEN_USE = re.compile(r"\b(?:eval|arguments)\b|\\u")

# QuickJS asks the C library for the local zone, so every local-time entry point is pointed at its UTC twin.
_UTC_DATES = r"""
const Native = Date, proto = Native.prototype;
const zoned = /\dZ|\b(Z|GMT|UTC?|[ECMP][SD]T|[CEW]ES?T)\b|\d:\d\d([.:,]\d+)*\s*([AP]M\s*)?[+-]\d|^\d{4}(-\d\d){0,2}$/i;
const parse = text => Native.parse(zoned.test(text) ? text : text + (/\dT\d/.test(text) ? "Z" : " Z"));
for (const name of Object.getOwnPropertyNames(proto))
    if (/^[gs]etUTC/.test(name)) proto[name.replace("UTC", "")] = proto[name];
const spelt = layout => function () {
    return this.toUTCString().replace(/(\w+), (\d+) (\w+) (\S+) (\S+) GMT/, layout);
};
proto.toString = proto.toLocaleString = spelt("$1 $3 $2 $4 $5 GMT+0000");
proto.toDateString = proto.toLocaleDateString = spelt("$1 $3 $2 $4");
proto.toTimeString = proto.toLocaleTimeString = spelt("$5 GMT+0000");
proto.getTimezoneOffset = () => 0;
proto.getYear = function () { return this.getUTCFullYear() - 1900; };
delete proto.setYear;
globalThis.Date = proto.constructor = function Date(...parts) {
    if (!new.target) return new Native().toString();
    if (parts.length > 1) return new Native(Native.UTC(...parts));
    return typeof parts[0] === "string" ? new Native(parse(parts[0])) : new Native(...parts);
};
Object.assign(Date, {prototype: proto, now: Native.now, UTC: Native.UTC, parse});
"""

# With everything a script can reach frozen, one row has nowhere to leave anything for the next.
_FREEZE = """
for (const name of ["Promise", "queueMicrotask", "FinalizationRegistry", "Atomics"]) delete globalThis[name];
for (const name of ["stackTraceLimit", "prepareStackTrace"]) delete Error[name];
const reached = new Set([
    globalThis, [].values(), ""[Symbol.iterator](), new Map().keys(), new Set().keys(), "".matchAll(/./g),
    [].values().drop(0), function* () {}, async function () {}, async function* () {},
]);
for (const object of reached) {
    if (Object(object) !== object) continue;
    reached.add(Object.getPrototypeOf(Object.freeze(object)));
    for (const key of Reflect.ownKeys(object)) {
        const {value, get, set} = Object.getOwnPropertyDescriptor(object, key);
        reached.add(value).add(get).add(set);
    }
}
"""

# Answers with JSON, or with "@" and milliseconds for a Date.
_RUNNER = r"""
(script, exact) => {
    const long = /\d{16}/, whole = /^-?\d+$/;
    const read = (key, value, {source}) =>
        typeof value === "number" && !Number.isSafeInteger(value) && whole.test(source) ? BigInt(source) : value;
    const finite = number => {
        if (!Number.isFinite(number)) throw new RangeError(`the result is ${number}`);
        if (exact && Math.abs(number) > Number.MAX_SAFE_INTEGER)
            throw new RangeError(`${number} is too large for a Number to hold exactly; calculate with BigInt`);
        return number;
    };
    const time = date => {
        if (Number.isNaN(date.getTime())) throw new RangeError("the result is an invalid Date");
        return date.getTime();
    };
    function write(key, value) {
        if (this[key] instanceof Date) time(this[key]);
        if (typeof value === "number") return finite(value);
        if (typeof value === "bigint") return JSON.rawJSON(String(value));
        if (typeof value === "function" || typeof value === "symbol" || value?.[Symbol.toStringTag])
            throw new TypeError(`a ${value[Symbol.toStringTag] ?? "function"} cannot be a column's value`);
        return value ?? null;
    }
    return text => {
        const value = script(long.test(text) ? JSON.parse(text, read) : JSON.parse(text));
        if (typeof value === "string") return JSON.stringify(value);
        return value instanceof Date ? "@" + time(value) : JSON.stringify(value, write);
    };
}
"""


class Script:
    """Called with the values of the columns at `reads`, it gives the column's source value."""

    def __init__(self, document: Document, position: int) -> None:
        column = document.columns[position]
        self._quickjs = import_extra("quickjs", "js")
        self._function = self._as_function(column.script)
        self._exact = _holds_exact_numbers(column.datatype)
        self.reads = _reads(document, position)
        read = [document.columns[index] for index in self.reads]
        self._names = [column.name for column in read]
        self._decimals = [index for index, column in enumerate(read) if column.datatype.type == "decimal"]
        self._thread = threading.local()  # A QuickJS context must stay on the thread that made it.

    def __call__(self, *values: Any) -> Any:
        for index in self._decimals:
            if values[index] is not None and Decimal(repr(float(values[index]))) != values[index]:
                raise _failure(f'"{self._names[index]}" has more digits than JavaScript holds', "use SQL for it")
        try:
            run = self._thread.run
        except AttributeError:
            run = self._thread.run = self._start()
        try:
            answer = run(jsontext.encode(dict(zip(self._names, values, strict=True))).decode())
            if answer[0] == "@":
                return _EPOCH + timedelta(milliseconds=int(answer[1:]))
            return msgspec.json.decode(answer)
        except self._quickjs.JSException as error:
            raise self._explain(_first_line(error)) from None
        except (ValueError, OverflowError, RecursionError, MemoryError) as error:
            raise _failure(f"the result cannot be stored: {error}") from None

    def _explain(self, thrown: str) -> BadValue:
        if thrown == "InternalError: interrupted":
            return _failure(f"ran longer than {MAX_SECONDS} s", "look for an endless loop or a slow regex")
        if thrown in ("InternalError: out of memory", "null"):  # Null where not even the error could be allocated.
            del self._thread.run
            return _failure(f"needed more than {MAX_BYTES >> 20} MiB of memory")
        return _failure(thrown, "integers beyond 2^53 arrive as BigInt" if "bigint" in thrown.lower() else "")

    def _start(self) -> Callable[[str], str]:
        context = self._quickjs.Context()
        context.eval(f"'use strict'; {{ {_UTC_DATES} {_FREEZE} }}")
        run: Callable[[str], str] = context.eval(f"'use strict'; {_RUNNER}")(
            context.eval(f"'use strict'; {self._function}"), self._exact
        )
        context.set_memory_limit(MAX_BYTES)
        context.set_time_limit(MAX_SECONDS)
        return run

    def _as_function(self, source: str) -> str:
        """An expression, or statements whose last value counts, or statements that `return`."""
        context = self._quickjs.Context()

        def fault(text: str) -> str:
            try:
                context.compile(f"'use strict'; {text}")
            except self._quickjs.JSException as error:
                return _first_line(error)
            return ""

        expression = source.rstrip("; \t\r\n")
        # Two kinds of bracket, so that a script with a stray one cannot pass by closing ours.
        if not fault(f"({expression}\n)") and not fault(f"[{expression}\n]"):
            return f"row => ({expression}\n)"
        if not (problem := fault(source)):
            return f"row => eval({jsontext.encode(source).decode()})"
        if "return" in problem and not (problem := fault(f"row => {{{source}\n}}")):
            return f"row => {{{source}\n}}"
        raise SetupError(f"script: {problem}")


def _reads(document: Document, position: int) -> tuple[int, ...]:
    visible = {c.name: index for index, c in enumerate(document.columns) if index < position or not c.calculated}
    source = document.columns[position].script
    names = {quoted or dotted for _, quoted, dotted in _ROW_USE.findall(source)}
    provable = "" not in names and not _HIDDEN_USE.search(source)
    return tuple(index for name, index in visible.items() if name in names or not provable)


def _holds_exact_numbers(datatype: DataType) -> bool:
    if datatype.elements:
        return _holds_exact_numbers(datatype.elements[-1])
    return datatype.type in (*INTEGER_RANGES, "epoch", "decimal")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]


def _failure(what: str, hint: str = "") -> BadValue:
    return BadValue(f"script: {what}", f"the script failed: {what}", hint)
