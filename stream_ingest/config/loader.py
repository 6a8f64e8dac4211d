"""Reads the config file, and refuses settings that would break the delivery promise.

No message here quotes a setting that may be a secret.
"""

import os
import re
import tomllib
import types
import typing
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from stream_ingest.config.schema import Config
from stream_ingest.errors import SetupError, suggest

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_FILE_PROPERTY = re.compile(r"(ssl|https)\.\w+\.location")
_SIDES = ("consumer", "producer")
# The worker reckons with these before the client has checked them.
_NUMBER_PROPERTIES = ("message.max.bytes", "batch.size", "transaction.timeout.ms")
# Client properties that the worker sets itself: the one value allowed, if any, and why.
_RESERVED_PROPERTIES = {
    "enable.auto.commit": ("false", "offsets are committed with their rows"),
    "enable.auto.offset.store": ("false", "offsets are committed with their rows"),
    "auto.commit.enable": ("false", "offsets are committed with their rows"),
    "isolation.level": ("read_committed", "aborted input would be published"),
    "enable.idempotence": ("true", "retries would repeat and reorder rows"),
    "acks": ("all", "a broker failure would lose rows"),
    "request.required.acks": ("all", "a broker failure would lose rows"),
    "group.id": (None, 'set "group" at the top of the file'),
    "auto.offset.reset": (None, 'set "start" at the top of the file'),
    "transactional.id": (None, 'each worker makes its own from "group", "host" and its slot'),
    "group.instance.id": (None, 'each worker makes its own from "group", "host" and its slot'),
}


def load_config(path: Path, group: str | None = None) -> Config:
    """`group` replaces the file's consumer group. The rejects topic stays that of the file's own."""
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}; name the config file with -c") from error
    except ValueError as error:
        raise SetupError(f"{path}: not valid TOML: {error}") from error
    problems: list[str] = []
    fields = _expand(fields, problems)
    problems += _structure_problems(fields | ({"group": group} if group else {}), Config, "")
    if not problems:
        loose = [side for side in _SIDES if not isinstance(fields["kafka"].get(side, {}), dict)]
        problems += [f"kafka.{side} must be a section: write [kafka.{side}], then its properties" for side in loose]
    if not problems:
        fields["tables"] = [fields.get("defaults", {}) | table for table in fields["tables"]]
        config = msgspec.convert(fields, Config, strict=False)
        _complete(config, path.parent)
        config.group = group or config.group
        problems += [*_kafka_problems(config), *_table_problems(config)]
    if problems:
        raise SetupError(*(f"{path}: {problem}" for problem in problems))
    return config


def _expand(value: Any, problems: list[str]) -> Any:
    def from_environment(match: re.Match[str]) -> str:
        name, default = match.groups()
        if default is None and name not in os.environ:
            problems.append(f"the environment variable {name} is not set; set it, or write ${{{name}:-default}}")
        return os.environ.get(name) or default or ""

    if isinstance(value, dict):
        return {key: _expand(item, problems) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, problems) for item in value]
    return _VARIABLE.sub(from_environment, value) if isinstance(value, str) else value


def _section_type(annotation: Any) -> type[msgspec.Struct] | None:
    """The struct inside an annotation such as `X | None` or `list[X]`."""
    if isinstance(annotation, type) and not isinstance(annotation, types.GenericAlias):
        return annotation if issubclass(annotation, msgspec.Struct) else None
    return next(filter(None, map(_section_type, typing.get_args(annotation))), None)


def _structure_problems(fields: dict[str, Any], schema: type[msgspec.Struct], prefix: str) -> Iterator[str]:
    """Check key by key, because msgspec stops at the first fault."""
    known = {field.name: field for field in msgspec.structs.fields(schema)}
    yield from (f"{prefix}{name} is missing" for name, field in known.items() if field.required and name not in fields)
    for key, value in fields.items():
        if key not in known:
            yield f'unknown key "{prefix}{key}"{suggest(key, known)}'
            continue
        section, nested = _section_type(known[key].type), []
        if section and isinstance(value, dict):
            nested = list(_structure_problems(value, section, f"{prefix}{key}."))
        elif section and isinstance(value, list):
            for index, item in enumerate(value):
                if isinstance(item, dict):
                    nested += _structure_problems(item, section, f"{prefix}{key}[{index}].")
        yield from nested
        if not nested:
            try:
                msgspec.convert(value, known[key].type, strict=False)
            except msgspec.ValidationError as error:
                yield f"{prefix}{key}: {error}"


def _complete(config: Config, folder: Path) -> None:
    """Fill the defaults that depend on other settings, and anchor paths at the config file."""

    def anchored(path: str | None) -> str | None:
        return path and str((folder / path).absolute())

    config.rejects.topic = config.rejects.topic or f"{config.group}.rejects"
    if "://" not in config.rejects.url:
        config.rejects.url = str((folder / config.rejects.url).absolute())
    for table in config.tables:
        table.transforms = [str(folder / transform) for transform in table.transforms]
        table.functions, table.dictionaries = anchored(table.functions), anchored(table.dictionaries)
    if registry := config.schema_registry:
        registry.ca_file, registry.cert_file = anchored(registry.ca_file), anchored(registry.cert_file)
        registry.key_file = anchored(registry.key_file)
    if config.oauth:
        config.oauth.token_file = anchored(config.oauth.token_file)
    sides = {side: _dotted(config.kafka.pop(side, {})) for side in _SIDES}
    config.kafka = _dotted(config.kafka)
    for properties in (config.kafka, *sides.values()):
        for name, value in properties.items():
            if _FILE_PROPERTY.fullmatch(name) and isinstance(value, str) and value != "probe":
                properties[name] = anchored(value)
    config.kafka |= sides


def _dotted(properties: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted `bootstrap.servers` as a nested table."""
    flat = {}
    for key, value in properties.items():
        flat.update(_dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def _kafka_problems(config: Config) -> Iterator[str]:
    if not config.kafka.get("bootstrap.servers"):
        yield '[kafka] needs "bootstrap.servers"'
    for properties in (config.kafka, config.kafka["consumer"], config.kafka["producer"]):
        for name, (allowed, reason) in _RESERVED_PROPERTIES.items():
            if name in properties and str(properties[name]).lower().replace("-1", "all") != allowed:
                yield f'remove the Kafka property "{name}": {reason}'
        for name in _NUMBER_PROPERTIES:
            if not str(properties.get(name, 0)).strip().isdecimal():
                yield f'the Kafka property "{name}" must be a whole number, with no unit'


def _table_problems(config: Config) -> Iterator[str]:
    for attribute, label in (("full_name", "name"), ("folder", "reject folder")):
        for value, count in Counter(getattr(table, attribute) for table in config.tables).items():
            if count > 1:
                yield f"{count} tables have the {label} {value}"
    written = {table.output_topic: "an output topic" for table in config.tables if table.output_topic}
    if config.rejects.topic in written:
        yield f"{config.rejects.topic} is both an output topic and the rejects topic"
    written[config.rejects.topic] = "the rejects topic"
    try:
        for table in config.tables:
            if (table.output_topic is None) == (table.postgres is None):
                yield f"table {table.full_name} needs either output_topic or postgres"
            if table.postgres and table.tombstones == "forward":
                yield f'table {table.full_name}: tombstones = "forward" needs an output_topic'
            for topic, role in written.items():
                if table.reads(topic):
                    yield f"table {table.full_name} would read {topic}, which is {role}, and so feed on itself"
        for topic in sorted({topic for table in config.tables for topic in table.topics}):
            readers = [table.full_name for table in config.tables if topic in table.topics or table.reads(topic)]
            if len(readers) > 1:
                yield f"{' and '.join(readers)} both read {topic}; give each its own config and group"
    except re.error as error:
        yield f"the topic pattern {error.pattern!r} is not a regular expression: {error}"
