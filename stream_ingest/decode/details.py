"""A transform's `format_details`, checked and with every spelling reduced to one."""

import codecs
from typing import Annotated, Any

import msgspec

from stream_ingest.errors import suggest
from stream_ingest.transform.document import Document

Count = Annotated[int, msgspec.Meta(ge=0)]

ENVELOPES = ("firehose", "firehose/gzip", "cloudwatch", "cloudtrail")


class Strategy(msgspec.Struct):
    left: str = ""
    right: str = ""


class Flattening(msgspec.Struct):
    active: bool = False
    depth: Count = 0
    map_flattening_strategy: Strategy | None = None
    slice_flattening_strategy: Strategy | None = None


class Details(msgspec.Struct):
    """Exports write the keys of every format, so all are known to each."""

    delimiter: str = ","
    quote: str = '"'
    escape: str = ""
    comment: str = "#"
    skip_comments: bool = False
    skip_head: Count = 0
    header: bool = False
    encoding: str = "utf-8"
    windows_ending: bool = False  # Unused: every line end is read.
    buffer_size: int = 0  # Unused.
    flattening: Flattening = msgspec.field(default_factory=Flattening)
    subtype: str = ""
    pretransforms: list[str] = []
    schema: Any = None


_SECTIONS: dict[str, Any] = {
    "flattening": Flattening,
    "map_flattening_strategy": Strategy,
    "slice_flattening_strategy": Strategy,
}
_CHARACTERS = ("delimiter", "quote", "escape", "comment")


def read_details(document: Document, problems: list[str]) -> Details:
    found: list[str] = []
    details = _options(Details, document.format_details, found)
    _check_csv(details, found)
    _check_envelopes(details, found)
    features = {
        "header": (details.header, "csv"),
        "skip_head": (details.skip_head, "csv"),
        "skip_comments": (details.skip_comments, "csv"),
        "encoding": (details.encoding != "utf-8", "csv"),
        "an envelope": (details.pretransforms, "json"),
        "flattening": (details.flattening.active, "json or avro"),
        "schema": (details.schema is not None, "avro"),
    }
    for feature, (used, types) in features.items():
        if used and document.type not in types:
            found.append(f"{feature} needs a transform of type {types}, not {document.type}")
    problems += (f"format_details: {problem}" for problem in found)
    return details


def _options[Options: msgspec.Struct](kind: type[Options], given: dict[str, Any], problems: list[str]) -> Options:
    types = {field.name: field.type for field in msgspec.structs.fields(kind)}
    options = kind()
    for key, value in given.items():
        if value is None:
            continue
        if key not in types:
            problems.append(f'unknown key "{key}"{suggest(key, types)}')
        elif key in _SECTIONS and isinstance(value, dict):
            setattr(options, key, _options(_SECTIONS[key], value, problems))
        elif key in _CHARACTERS and type(value) is int and 0 <= value < 128:
            setattr(options, key, chr(value) if value else getattr(options, key))
        else:
            try:
                setattr(options, key, msgspec.convert(value, types[key], strict=False))
            except msgspec.ValidationError as error:
                problems.append(f'"{key}": {error}')
    return options


def _check_csv(details: Details, problems: list[str]) -> None:
    defaults = Details(escape=details.quote[:1] or '"')
    for key in _CHARACTERS:
        character = getattr(details, key).replace("\\t", "\t") or getattr(defaults, key)
        if len(character) != 1 or not character.isascii() or character in "\r\n":
            problems.append(f'"{key}" must be one ASCII character or its number, such as "\\t" or 9')
        setattr(details, key, character)
    if details.delimiter in (details.quote, details.escape):
        problems.append('"delimiter" must differ from "quote" and "escape"')
    try:
        details.encoding = codecs.lookup(details.encoding).name.removesuffix("-sig")
        "".encode(details.encoding)  # Refuses codecs that are not for text, such as hex.
    except LookupError, ValueError:
        problems.append(f'unknown encoding "{details.encoding}"; try "utf-8", "windows-1252" or "utf-16"')


def _check_envelopes(details: Details, problems: list[str]) -> None:
    """Leaves all of them in `pretransforms`, outermost first."""
    names = [name.lower() for name in details.pretransforms]
    if details.subtype and details.subtype.lower() not in names:
        names.append(details.subtype.lower())
    for name in names:
        if name == "mpulse":
            problems.append('the "mPulse" envelope is not supported; send the beacons as JSON lines or CSV')
        elif name not in ENVELOPES:
            problems.append(f'unknown envelope "{name}"{suggest(name, ENVELOPES) or "; use " + ", ".join(ENVELOPES)}')
    if "cloudtrail" in names[:-1]:
        problems.append('"cloudtrail" must be the last of the pretransforms, which are listed outermost first')
    details.pretransforms = names
