"""Rejects as a terminal shows them. Whatever came from a row is made printable and never read as markup."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stream_ingest import jsontext
from stream_ingest.logs import printable
from stream_ingest.model import Origin, Reject
from stream_ingest.rejects.summary import Cause, Summary

_OUTCOME_STYLES = {"rejected": "red", "nulled": "yellow", "replayed": "green"}
# JSON escapes the other control characters itself.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_RAW_SHOWN = 4000


def print_json(records: Iterable[Any], flush: bool = False) -> None:
    out, is_terminal = sys.stdout.buffer, sys.stdout.isatty()
    for line in map(jsontext.encode, records):
        if is_terminal:
            line = _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", line.decode()).encode()
        out.write(line + b"\n")
        if flush:
            out.flush()
    out.flush()


def _console() -> Console:
    # In a pipe nothing is wrapped, so that grep finds it.
    return Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 10_000)


def _text(value: object, style: str = "", limit: int = 1000) -> Text:
    text = str(value)
    return Text(printable(text[:limit]) + ("…" if len(text) > limit else ""), style)


def _when(time: str) -> str:
    return time[:19].replace("T", " ")


def _print_fields(console: Console, fields: Iterable[tuple[str, Text]]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", min_width=11, no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in fields:
        if value:
            grid.add_row(f"  {label}", value)
    with console.capture() as captured:
        console.print(grid)
    print(*map(str.rstrip, captured.get().splitlines()), sep="\n")


def print_lines(rejects: Iterable[Reject]) -> int:
    """Two lines for each, so that whole ids and reasons fit a narrow terminal. Returns how many there were."""
    console, count = _console(), 0
    for count, reject in enumerate(rejects, 1):  # noqa: B007
        columns = ", ".join(error.column for error in reject.errors if error.column)
        head = [
            _text(_when(reject.time), "dim"),
            _text(reject.id, "cyan"),
            _text(f"{reject.project}.{reject.table}"),
            _text(reject.outcome, _OUTCOME_STYLES[reject.outcome]),
        ]
        cause = [_text(reject.code, "dim"), _text(columns, "bold", 60), _text(reject.reason, limit=200)]
        console.print(Text("  ").join(head), soft_wrap=True)
        console.print(Text("  ").join([Text(), *filter(None, cause)]), no_wrap=True, overflow="ellipsis")
    return count


def print_summary(summary: Summary) -> None:
    console = _console()
    for cause in summary.causes:
        head = [
            _text(f"{cause.count:,} {cause.outcome}", f"bold {_OUTCOME_STYLES[cause.outcome]}"),
            _text(cause.table),
            _text(cause.code),
            _text(cause.column, "bold"),
            _text(f"({cause.stage})", "dim"),
        ]
        console.print(Text("  ").join(filter(None, head)))
        _print_fields(console, _cause_fields(cause))
        console.print()
    causes = len(summary.causes)
    console.print(f"{summary.total:,} in all, from {causes:,} {'cause' if causes == 1 else 'causes'}.")


def _cause_fields(cause: Cause) -> list[tuple[str, Text]]:
    values = [f'"{_text(sample.value, limit=60)}" ×{sample.count:,}' for sample in cause.values]
    others = [f"{column} ×{count:,}" for column, count in cause.other_columns.items()]
    return [
        ("reason", _text(cause.reason)),
        ("problem", _text(cause.message if cause.message != cause.reason else "")),
        ("values", _text(", ".join(values))),
        ("also bad", _text(", ".join(others))),
        ("seen", _text(f"{_when(cause.first_seen)} to {_when(cause.last_seen)} UTC")),
        ("hint", _text(cause.hint, "green")),
    ]


def print_reject(reject: Reject) -> None:
    console, origin = _console(), reject.origin
    outcome = _text(reject.outcome, f"bold {_OUTCOME_STYLES[reject.outcome]}")
    console.print(Text("  ").join([_text(reject.id, "cyan"), outcome, _text(reject.code)]))
    fields = [
        ("reason", _text(reject.reason, "bold")),
        ("time", _text(reject.time)),
        ("table", _text(f"{reject.project}.{reject.table}")),
        ("stage", _text(reject.stage)),
        ("transform", _text(f"{reject.transform} {reject.transform_hash}".strip())),
        ("run", _text(reject.run)),
        ("origin", _text(_place(origin))),
        ("key", _text(origin.key or "")),
        *(("header", _text(f"{header.name}: {header.value or ''}")) for header in origin.headers),
    ]
    _print_fields(console, fields)
    for error in reject.errors:
        console.print()
        value = "" if error.value is None else f'"{error.value}"'
        fields = [("column", _text(error.column, "bold")), ("value", _text(value, "red"))]
        _print_fields(console, [*fields, ("problem", _text(error.message)), ("hint", _text(error.hint, "green"))])
    console.print(f"\nRaw ({reject.raw_encoding}; --raw gives the exact bytes)", style="dim")
    console.print(_text(reject.raw, limit=_RAW_SHOWN), soft_wrap=True)


def _place(origin: Origin) -> str:
    names = ("topic", "partition", "offset", "file", "line", "row")
    return ", ".join(f"{name} {value}" for name in names if (value := getattr(origin, name)) is not None)


def print_table(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in names:
        table.add_column(_text(name), overflow="fold")
    for row in rows:
        table.add_row(*(_text(jsontext.as_text(value)) for value in row))
    _console().print(table)
