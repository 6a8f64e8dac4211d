"""Reads a Hydrolix transform document, reporting every fault in it at once."""

import hashlib
import pathlib
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

import msgspec

from stream_ingest import jsontext
from stream_ingest.errors import SetupError, suggest
from stream_ingest.transform.document import TIME_TYPES, TYPES, Bounds, Column, DataType, Document, OnError, Path

_EXPORT_KEYS = {"uuid", "created", "modified", "url", "table", "type", "publish_task_id", "description"}
_DOCUMENT_KEYS = {"name", "settings", *_EXPORT_KEYS}
_SETTINGS_KEYS = {
    *("is_default", "output_columns", "format_details", "compression", "null_values", "sql_transform"),
    *("sample_data", "on_error", "unique_key", "rate_limit", "shadow_table", "wurfl", *_EXPORT_KEYS),
}
_COLUMN_KEYS = {"name", "description", "datatype", "position", "source"}
_POLICY_KEYS = {"required", "on_error", "expression", "timezone"}  # Accepted beside `datatype` as well as in it.
_DATATYPE_KEYS = {
    *("type", "primary", "format", "resolution", "default", "null_values", "virtual", "suppress", "ignore"),
    *("catch_all", "catch_rejects", "denullify", "index", "index_options", "elements", "script", "limits"),
    *("source", "sql_expression", "precision", "scale", "description", *_POLICY_KEYS),
}
_SOURCE_KEYS = {
    *("from_input_field", "from_input_fields", "from_input_index", "from_json_pointers"),
    *("from_automatic_value", "from_variable"),
}
_TYPE_ALIASES = {"bool": "boolean", "datetime64": "datetime"}
_RESOLUTIONS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 0),
    **dict.fromkeys(("ms", "milli", "millis", "millisecond", "milliseconds"), 3),
    **dict.fromkeys(("us", "micro", "micros", "microsecond", "microseconds"), 6),
    **dict.fromkeys(("ns", "nano", "nanos", "nanosecond", "nanoseconds"), 9),
}
_KIND_NAMES = {str: "text", dict: "an object", list: "a list", int: "a whole number"}
_SQL_PLACEHOLDER = "sql_transform"  # Published transforms name this field where SQL supplies the value.
UNSAFE_NAME = re.compile(r'["\\\x00-\x1f]')  # Struct fields cannot be named with these.


class _Section:
    """One object of the document. A null counts as unset, as exports write every key."""

    def __init__(self, fields: Any, where: str, keys: Collection[str], problems: list[str]) -> None:
        self.where, self.problems = where, problems
        if not isinstance(fields, dict):
            self.complain("must be an object")
            fields = {}
        self.fields = {key: value for key, value in fields.items() if value is not None}
        for key in self.fields:
            if key not in keys:
                self.complain(f'unknown key "{key}"{suggest(key, keys)}')

    def complain(self, problem: str) -> None:
        self.problems.append(f"{self.where}: {problem}")

    def child(self, fields: Any, label: str, keys: Collection[str]) -> _Section:
        return _Section(fields, f"{self.where}: {label}" if label else self.where, keys, self.problems)

    def get(self, key: str, kind: type, default: Any = None) -> Any:
        value = self.fields.get(key, default)
        if value is default or type(value) is kind:
            return value
        self.complain(f'"{key}" must be {_KIND_NAMES[kind]}')
        return default

    def flag(self, key: str) -> bool:
        value = self.fields.get(key, False)
        if value not in (True, False):
            self.complain(f'"{key}" must be true or false')
        return bool(value)

    def texts(self, key: str) -> list[str]:
        return [jsontext.as_text(item) for item in self.get(key, list, [])]

    def choice(self, key: str, choices: Collection[str], default: str) -> Any:
        value = self.get(key, str, "").lower() or default
        if value in choices:
            return value
        advice = suggest(value, choices) or f"; use one of {', '.join(choices)}"
        self.complain(f'unknown {key} "{value}"{advice}' if value else f'"{key}" is missing{advice}')
        return default


def read_document(path: pathlib.Path) -> tuple[Document, list[str]]:
    """The document as far as it makes sense, and its problems, so that later checks can add theirs."""
    try:
        fields = jsontext.decode(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path}: not a UTF-8 JSON document: {error}") from error
    return parse_document(fields, str(path))


def parse_document(fields: Any, file: str) -> tuple[Document, list[str]]:
    top = _Section(fields, file, _DOCUMENT_KEYS, [])
    settings = top.child(top.get("settings", dict, {}), "settings", _SETTINGS_KEYS)
    name = top.get("name", str) or pathlib.Path(file).stem
    columns = _columns(top, settings)
    key = settings.fields.get("unique_key")
    document = Document(
        file=file,
        name=name,
        id=top.get("uuid", str) or name,
        hash=hashlib.sha256(msgspec.json.encode(fields, order="sorted")).hexdigest()[:16],
        type=top.choice("type", ("json", "csv", "avro"), settings.get("type", str) or "json"),
        is_default=settings.flag("is_default"),
        compression=settings.get("compression", str, ""),
        format_details=settings.get("format_details", dict, {}),
        columns=columns,
        sql=settings.get("sql_transform", str, "").strip(),
        unique_key=(key,) if isinstance(key, str) else tuple(settings.texts("unique_key")),
        sample_data=settings.fields.get("sample_data"),
    )
    _check_whole(document, top)
    return document, top.problems


def _check_whole(document: Document, top: _Section) -> None:
    if not document.columns:
        top.complain("settings.output_columns must list at least one column")
    for name, count in Counter(column.name for column in document.columns).items():
        if count > 1:
            top.complain(f'column "{name}" is declared {count} times')
    for role in ("primary", "catch_rejects"):
        if len(names := [column.name for column in document.columns if getattr(column, role)]) > 1:
            top.complain(f"only one column may be {role}, not {' and '.join(names)}")
    published = [column.name for column in document.output_columns]
    for name in document.unique_key:
        if name not in published:
            top.complain(f'unique_key: "{name}" is not an unsuppressed column{suggest(name, published)}')


def _columns(top: _Section, settings: _Section) -> tuple[Column, ...]:
    declared = []
    for number, fields in enumerate(settings.get("output_columns", list, []), 1):
        name = fields.get("name") if isinstance(fields, dict) else None
        outer = top.child(fields, f'column "{name}"' if name else f"column {number}", _COLUMN_KEYS | _POLICY_KEYS)
        beside = {key: value for key, value in outer.fields.items() if key in _POLICY_KEYS or key == "source"}
        inner = outer.child(outer.get("datatype", dict, {}), "", _DATATYPE_KEYS)
        inner.fields = beside | inner.fields
        declared.append((outer, inner))
    catches = any(inner.fields.get("catch_rejects") for _, inner in declared)
    on_error = settings.choice("on_error", ("reject", "null"), "null" if catches else "reject")
    null_values = frozenset(settings.texts("null_values"))
    return tuple(_column(outer, inner, null_values, on_error) for outer, inner in declared)


def _column(outer: _Section, inner: _Section, null_values: frozenset[str], on_error: OnError) -> Column:
    name = outer.get("name", str, "")
    if not name or UNSAFE_NAME.search(name):
        outer.complain('needs a "name", without quotes, backslashes or control characters')
    source = inner.child(inner.get("source", dict, {}), "source", _SOURCE_KEYS)
    index = source.get("from_input_index", int, outer.get("position", int))
    column = Column(
        name=name,
        datatype=_datatype(inner, null_values),
        paths=_paths(name, inner, source),
        index=index,
        automatic=source.get("from_automatic_value", str, ""),
        script=inner.get("script", str, "").strip(),
        expression=inner.get("expression", str, ""),
        primary=inner.flag("primary"),
        required=inner.flag("required") or inner.flag("primary"),
        suppress=inner.flag("suppress") or inner.flag("ignore"),
        catch_all=inner.flag("catch_all"),
        catch_rejects=inner.flag("catch_rejects"),
        on_error=inner.choice("on_error", ("reject", "null"), on_error),
    )
    kind = column.datatype.type
    text_map = kind == "map" and [element.type for element in column.datatype.elements] == ["string", "string"]
    mistakes = {
        "a primary must be a datetime or an epoch": column.primary and kind not in TIME_TYPES,
        "catch_rejects needs a map of string to string": column.catch_rejects and not text_map,
        "catch_all needs a map, a string or json": column.catch_all and kind not in ("map", "string", "json"),
        "give a script or an expression, not both": column.script and column.expression,
        "from_input_index counts from 0": index is not None and index < 0,
        "sql_expression is not supported; move it into settings.sql_transform": inner.fields.get("sql_expression"),
        "from_variable is not supported; use a default or an expression": source.fields.get("from_variable"),
    }
    for mistake, made in mistakes.items():
        if made:
            inner.complain(mistake)
    if column.calculated or column.automatic or column.catch_all or column.catch_rejects:
        return msgspec.structs.replace(column, paths=(), index=None)
    return column


def _paths(name: str, inner: _Section, source: _Section) -> tuple[Path, ...]:
    keys = [key for key in (source.get("from_input_field", str), *source.texts("from_input_fields")) if key]
    pointers = source.texts("from_json_pointers")
    if not keys and not pointers:
        return () if inner.flag("virtual") else ((name,),)
    paths: list[Path] = [(key,) for key in keys if key != _SQL_PLACEHOLDER]
    for pointer in pointers:
        if not pointer.startswith("/") and pointer:
            source.complain(f'a JSON pointer starts with a slash; try "/{pointer}"')
        paths.append(tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]))
    return tuple(paths)


def _datatype(section: _Section, null_values: frozenset[str]) -> DataType:
    written = section.choice("type", (*TYPES, *_TYPE_ALIASES), "") or "string"
    kind = _TYPE_ALIASES.get(written, written)
    is_time = kind in TIME_TYPES
    resolution = (
        section.choice("resolution", _RESOLUTIONS, "ms" if written == "datetime64" else "s") if is_time else "s"
    )
    wanted = {"array": 1, "map": 2}.get(kind, 0)
    elements = section.get("elements", list, []) if wanted else []
    if len(elements) != wanted:
        section.complain(f'"elements" must list {"one datatype" if wanted == 1 else "two datatypes: key and value"}')
        elements = [{"type": "string"}] * wanted
    return DataType(
        type=kind,
        format=section.get("format", str, "") if is_time else "",
        digits=_RESOLUTIONS[resolution],
        timezone=section.get("timezone", str, ""),
        precision=section.get("precision", int, 38),
        scale=section.get("scale", int, 0),
        elements=tuple(_datatype(section.child(e, "element", _DATATYPE_KEYS), frozenset()) for e in elements),
        null_values=null_values | frozenset(section.texts("null_values")),
        default=section.fields.get("default"),
        limits=_bounds(section),
        denullify=section.flag("denullify"),
    )


def _bounds(section: _Section) -> Bounds | None:
    limits = section.child(section.get("limits", dict, {}), "limits", Bounds.__struct_fields__)
    bounds = Bounds(
        min=limits.fields.get("min"),
        max=limits.fields.get("max"),
        past=limits.get("past", str),
        future=limits.get("future", str),
        action=limits.choice("action", ("reject", "clamp"), "reject"),
        pad=limits.fields.get("pad"),
    )
    return bounds if limits.fields.keys() - {"action", "pad"} else None
