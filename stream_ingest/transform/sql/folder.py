"""A project's folder of function or dictionary documents."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from stream_ingest.errors import suggest
from stream_ingest.transform.sql.syntax import Refused

_SHARED_PREFIX = "__SHARED_PROJECT___"  # Published templates leave this for an installer to fill in.
_MAX_DOCUMENT_BYTES = 2**20  # Anything larger is a dictionary's data.


class Entry(NamedTuple):
    path: Path
    fields: dict[str, Any]


class Folder:
    """Only the documents that a query uses are held to account, since a folder serves many transforms."""

    def __init__(self, path: Path | None, kind: str, setting: str, project: str) -> None:
        self._path, self._kind, self._setting, self._project = path, kind, setting, project
        self._found: dict[str, list[Entry]] = {}
        self._broken: dict[str, str] = {}
        if path is not None:
            for file in sorted([*path.glob("*.json"), *path.glob("*/schema.json")]):
                self._read(file, file.stem if file.parent == path else file.parent.name)

    def _read(self, file: Path, name: str) -> None:
        try:
            if file.stat().st_size > _MAX_DOCUMENT_BYTES:
                return
            fields = msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=dict[str, Any])
        except (OSError, ValueError) as error:
            self._broken[name] = f"{file}: not a {self._kind} document: {error}"
            return
        if fields.keys() & {"sql", "settings"}:
            self._found.setdefault(str(fields.get("name") or name), []).append(Entry(file, fields))
        else:
            self._broken[name] = f'{file}: not a {self._kind} document: it has no "sql" or "settings"'

    def find(self, called: str) -> Entry:
        """The document that SQL means by `<project>_<name>`."""
        names = sorted({*self._found, *self._broken}, key=len, reverse=True)
        suffixes = [name for name in names if called.endswith(f"_{name}") or called == name]
        for name in suffixes:
            if self._project and called.removesuffix(name) not in (f"{self._project}_", _SHARED_PREFIX, ""):
                continue
            if name not in self._found:
                raise Refused(self._broken[name])
            first, *others = self._found[name]
            if others:
                raise Refused(f'{self._kind} "{name}" is defined by both {first.path} and {others[0].path}')
            return first
        raise Refused(f'unknown {self._kind} "{called}"{self._advice(called, suffixes)}')

    def _advice(self, called: str, suffixes: list[str]) -> str:
        if self._path is None:
            return f'; if it is the project\'s, give its folder as "{self._setting}" (--{self._setting} for try)'
        if not self._path.is_dir():
            return f"; {self._path} is not a folder"
        if suffixes:
            return f'; in project "{self._project}" it is called "{self._project}_{suffixes[0]}"'
        prefix = self._project or called.partition("_")[0]
        return suggest(called, [f"{prefix}_{name}" for name in self._found]) or f"; {self._path} does not define it"
