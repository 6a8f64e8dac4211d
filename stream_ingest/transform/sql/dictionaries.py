"""Dictionaries: loaded once per process however many transforms use them, and dropped when none does."""

import glob
import hashlib
import logging
import re
import threading
import time
import weakref
from pathlib import Path
from typing import Any

import msgspec

from stream_ingest.errors import suggest
from stream_ingest.logs import printable
from stream_ingest.transform.document import Column
from stream_ingest.transform.loader import parse_document
from stream_ingest.transform.sql import regexp_tree
from stream_ingest.transform.sql.engine import QueryError, engine, quote
from stream_ingest.transform.sql.folder import Entry
from stream_ingest.transform.sql.syntax import Refused
from stream_ingest.transform.sql.types import clickhouse_type

log = logging.getLogger(__name__)

# Those that hold their data in memory. The others would go back to the source, or to disk, during a query.
_LAYOUTS = (
    *("flat", "hashed", "sparse_hashed", "hashed_array", "range_hashed", "ip_trie", "regexp_tree"),
    *(f"complex_key_{name}" for name in ("hashed", "sparse_hashed", "hashed_array", "range_hashed")),
)
_YAML_FORMATS = ("regexp", "yaml", "yamlregexptree")


class _Settings(msgspec.Struct):
    filename: str
    format: str
    layout: str
    primary_key: list[str]
    output_columns: list[dict[str, Any]]
    lifetime_seconds: int | None = None


class Dictionary:
    """The dictionary stays loaded while this object lives."""

    def __init__(self, name: str, settings: _Settings, data: Path) -> None:
        self.name, self._settings, self._data = name, settings, data
        self._columns = _columns(settings)
        self._lifetime = 5 if settings.lifetime_seconds is None else settings.lifetime_seconds
        self._loaded: tuple[int, int] | None = None
        self._checked = time.monotonic()
        self._yaml = settings.layout.lower() == "regexp_tree" and settings.format.lower() in _YAML_FORMATS
        file = f"FILE(PATH {quote(str(data))} FORMAT {quote(settings.format)})"
        source = f"CLICKHOUSE(TABLE '{name}_rules')" if self._yaml else file
        engine().run(f"CREATE DICTIONARY {name} {_definition(settings, self._columns, source)}")

    def read_if_changed(self) -> None:
        stat = self._data.stat()
        if self._loaded == (stat.st_mtime_ns, stat.st_size):
            return
        if self._yaml:
            regexp_tree.store(f"{self.name}_rules", self._data, self._settings.primary_key[0])
        else:
            _check_header(self._settings, self._data, [column.name for column in self._columns])
        engine().run(f"SYSTEM RELOAD DICTIONARY {self.name}")
        self._loaded = (stat.st_mtime_ns, stat.st_size)

    def refresh(self) -> None:
        """Called between batches, as embedded ClickHouse runs no timer for a dictionary's lifetime."""
        if not self._lifetime or time.monotonic() < self._checked + self._lifetime:
            return
        try:
            with _lock:
                self.read_if_changed()
        except (Refused, QueryError, OSError) as error:
            log.warning("%s cannot be read, so its earlier contents stay in use: %s", self._data, printable(str(error)))
        self._checked = time.monotonic()


_in_use: weakref.WeakValueDictionary[str, Dictionary] = weakref.WeakValueDictionary()
_created: set[str] = set()
_lock = threading.Lock()


def load(entry: Entry) -> Dictionary:
    try:
        settings = msgspec.convert(entry.fields.get("settings"), _Settings)
        data = _data_file(entry.path, settings.filename)
        name = "d" + hashlib.sha256(f"{settings} {data}".encode()).hexdigest()[:24]
        with _lock:
            if (dictionary := _in_use.get(name)) is None:
                _drop_unused()
                _created.add(name)
                dictionary = _in_use[name] = Dictionary(name, settings, data)
            dictionary.read_if_changed()
        return dictionary
    except (Refused, QueryError, msgspec.ValidationError, OSError) as error:
        raise Refused(f"{entry.path}: {error}") from None


def _drop_unused() -> None:
    # Not left to a finalizer, which the collector could start in the middle of a query.
    for name in _created - set(_in_use):
        engine().run(f"DROP DICTIONARY IF EXISTS {name}")
        engine().run(f"DROP TABLE IF EXISTS {name}_rules")
        _created.remove(name)


def _data_file(document: Path, filename: str) -> Path:
    if Path(filename).name != filename:
        raise Refused(f'"filename" must name a file beside the document, not "{filename}"')
    for pattern in (glob.escape(filename), glob.escape(filename) + ".*"):
        found = sorted(path for path in document.parent.glob(pattern) if path != document and path.is_file())
        if len(found) > 1:
            raise Refused(f'both {found[0].name} and {found[1].name} fit "filename"; give the whole name')
        if found:
            return found[0].absolute()
    raise Refused(f'its data file "{filename}" is missing; put it beside the document')


def _definition(settings: _Settings, columns: tuple[Column, ...], source: str) -> str:
    layout = settings.layout.lower()
    if layout not in _LAYOUTS:
        raise Refused(f'unknown layout "{settings.layout}"{suggest(layout, _LAYOUTS)}')
    if not settings.primary_key or set(settings.primary_key) - {column.name for column in columns}:
        raise Refused('"primary_key" must list some of its output_columns')
    keys = [quote(key, "`") for key in settings.primary_key]
    bounds = ""
    if layout.endswith("range_hashed"):
        if len(keys) < 3:
            raise Refused('"primary_key" must list the key, then the range\'s first and last column')
        *keys, first, last = keys
        bounds = f"RANGE(MIN {first} MAX {last})"
    structure = ", ".join(
        f"{quote(column.name, '`')} {clickhouse_type(column.datatype, nullable=not column.datatype.denullify)}"
        for column in columns
    )
    return (
        f"({structure}) PRIMARY KEY {', '.join(keys)} SOURCE({source}) LAYOUT({layout}()) LIFETIME(0) {bounds}"
        " SETTINGS(date_time_input_format = 'best_effort')"
    )


def _columns(settings: _Settings) -> tuple[Column, ...]:
    declared = [
        column | {"datatype": {"denullify": True} | column["datatype"]}
        if isinstance(column.get("datatype"), dict)
        else column
        for column in settings.output_columns
    ]
    document, problems = parse_document({"settings": {"output_columns": declared}}, "settings")
    if problems:
        raise Refused("; ".join(problems))
    return document.columns


def _check_header(settings: _Settings, data: Path, names: list[str]) -> None:
    """ClickHouse fills a column that the file lacks with zeros, so a wrong separator would load without a word."""
    if not re.search("WithNames|JSONEachRow", settings.format, re.IGNORECASE):
        return
    path = re.sub(r"[*?{}]", "?", str(data))
    found = [row[0] for row in engine().rows(f"DESCRIBE file({quote(path)}, {quote(settings.format)})")]
    present = {name.lower() for name in found}
    spare = present - {name.lower() for name in names}
    for name in names:
        if name.lower() not in present and (name in settings.primary_key or name.lower() in map(str.strip, spare)):
            raise Refused(f'{data.name} has no column "{name}"; read as {settings.format}, its columns are {found}')
