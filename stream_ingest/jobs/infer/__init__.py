"""Proposes a transform for a file of JSON or CSV. Every row is read, so that the transform accepts every row."""

import codecs
import csv
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from stream_ingest.config.schema import TableSettings
from stream_ingest.decode import new_decoder
from stream_ingest.decode.avro_container import MAGIC as AVRO_MAGIC
from stream_ingest.decode.chunks import BATCH_BYTES, UTF16_BOMS, as_file, of_file, peek
from stream_ingest.decode.compression import Decompressor
from stream_ingest.decode.records import Decoder, Records, header_key
from stream_ingest.errors import RunError, SetupError
from stream_ingest.jobs.infer.fields import MAX_COLUMNS, Field
from stream_ingest.jobs.infer.layout import csv_details, is_json
from stream_ingest.model import BadMessage, Fault, Limits
from stream_ingest.transform import times
from stream_ingest.transform.document import Document
from stream_ingest.transform.loader import UNSAFE_NAME

_PRIMARY_NAMES = ("timestamp", "@timestamp", "time", "ts", "event_time", "datetime", "date")


class Proposal(NamedTuple):
    transform: dict[str, Any]
    rows: int
    notes: list[str]  # What a person should look at.


class _Survey:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self.root = Field("")
        self.sample: Any = None
        self.header: list[str] = []
        self.unreadable = 0
        self.first_fault = ""

    def add(self, records: Records, details: dict[str, Any]) -> None:
        if records.names and not self.header:
            self.header = _header_cells(records, details)
        for index, (raw, record) in enumerate(zip(records.raws, records.values, strict=True)):
            if isinstance(row := records.faults.get(index) or self._decoder.parse(record, records.names), Fault):
                self.unreadable += 1
                self.first_fault = self.first_fault or f"line {records.lines[index]}: {_explained(row)}"
                continue
            if isinstance(row, list):
                self._add_cells(row)
            else:
                self.root.add(row)
            if self.sample is None and isinstance(row, list):
                lines = [""] * details.get("skip_head", 0) + [records.context.get("header", "")] * details["header"]
                self.sample = "\n".join([*lines, raw.decode(records.context.get("encoding", details["encoding"]))])
            elif self.sample is None:
                self.sample = row

    def _add_cells(self, cells: list[str]) -> None:
        fields = self.root.children
        for index in range(len(fields), len(cells)):
            fields[str(index)] = Field(self.header[index].strip() if self.header else "time", 1)
        for field, cell in zip(fields.values(), cells, strict=False):
            field.add(cell)
        self.root.present += 1


def infer_transform(file: BinaryIO, source: str, name: str, encoding: str = "utf-8") -> Proposal:
    """`source` names the file in messages."""
    try:
        kind, details, survey = _survey(file, source, encoding)
    except BadMessage as error:
        raise RunError(f"{source}: {_explained(error.fault)}") from error
    if survey.unreadable > survey.root.present or not survey.root.children:
        raise RunError(f"{source}: {survey.first_fault or 'there are no rows with values to learn from'}")
    notes = []
    if survey.unreadable:
        notes.append(f"rows that no transform can read: {survey.unreadable}; the first is on {survey.first_fault}")
    if skipped := details.get("skip_head"):
        notes.append(
            f"the table starts on line {skipped + 1}, so skip_head drops the lines before it from each message"
        )
    found = list(_csv_columns(survey) if kind == "csv" else _json_columns(survey.root, ()))
    names = _Names()
    columns = [_column(names, *column) for column in found]
    fields = [field for _, field, _ in found]
    notes += (f'column "{c["name"]}": {f.doubt()}' for c, f in zip(columns, fields, strict=True) if f.doubt())
    notes += _choose_primary(columns, fields, survey.root.present)
    if survey.root.overflowed:
        rest = {"type": "map", "elements": [{"type": "string"}] * 2, "catch_all": True}
        columns.append({"name": names.free("other_fields"), "datatype": rest})
        notes.append(f'there are over {MAX_COLUMNS} fields; the rest go to "{columns[-1]["name"]}"')
    if details.get("encoding") == "utf-8":
        del details["encoding"]
    settings = {"format_details": details} if details else {}
    settings |= {"output_columns": columns, "sample_data": survey.sample}  # type: ignore[dict-item]
    return Proposal({"name": name, "type": kind, "settings": settings}, survey.root.present, notes)


def _survey(file: BinaryIO, source: str, encoding: str) -> tuple[str, dict[str, Any], _Survey]:
    limits = Limits()
    head, chunks = peek(Decompressor(["auto"], limits.max_bytes).stream(of_file(file)), BATCH_BYTES)
    if head.startswith(AVRO_MAGIC):
        raise RunError(f"{source}: this is Avro, and infer reads JSON and CSV")
    try:
        encoding = codecs.lookup(encoding).name
        text = head.decode(encoding, "replace").removeprefix("\ufeff")
    except LookupError as error:
        raise SetupError(f'--encoding: unknown encoding "{encoding}"') from error
    if encoding == "utf-8" and head.startswith(UTF16_BOMS):
        raise RunError(f"{source}: this is UTF-16; for CSV pass --encoding utf-16, and save JSON as UTF-8")
    if not text.strip():
        raise RunError(f"{source}: the file is empty")
    kind: Any = "json" if is_json(text) else "csv"
    details = csv_details(text) | {"encoding": encoding} if kind == "csv" else {}
    decoder = new_decoder(Document(source, "", "", "", kind, True, "", details, ()), limits)
    survey = _Survey(decoder)
    for records in decoder.stream(as_file(chunks)):
        survey.add(records, details)
    return kind, details, survey


def _explained(fault: Fault) -> str:
    error = fault.errors[0]
    hint = error.hint.replace("set format_details.encoding", "pass --encoding")
    return f"{error.message}; {hint}" if hint else error.message


def _header_cells(records: Records, details: dict[str, Any]) -> list[str]:
    """The header as it was written; `records.names` has lost its letter case."""
    delimiter = details.get("delimiter", ",")
    return next(csv.reader([records.context["header"]], delimiter=delimiter, skipinitialspace=delimiter != " "))


def _csv_columns(survey: _Survey) -> Iterator[tuple[str, Field, dict[str, Any]]]:
    keys = Counter(map(header_key, survey.header))
    for index, field in enumerate(survey.root.children.values()):
        name = survey.header[index].strip() if survey.header else ""
        if name and keys[header_key(name)] == 1:
            yield name, field, {"from_input_field": name}
        elif name or field.present or not survey.header:
            yield name or f"column_{index + 1}", field, {"from_input_index": index}


def _json_columns(group: Field, path: tuple[str, ...]) -> Iterator[tuple[str, Field, dict[str, Any]]]:
    for key, field in group.children.items():
        if field.is_group:
            yield from _json_columns(field, (*path, key))
        elif path or not key:
            pointer = "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in (*path, key))
            yield "_".join((*path, key)), field, {"from_json_pointers": [pointer]}
        else:
            yield key, field, {"from_input_field": key}


class _Names:
    def __init__(self) -> None:
        self._used: Counter[str] = Counter()

    def free(self, wanted: str) -> str:
        name = base = UNSAFE_NAME.sub("_", wanted) or "unnamed"
        while self._used[name]:
            self._used[base] += 1
            name = f"{base}_{self._used[base]}"
        self._used[name] = 1
        return name


def _column(names: _Names, wanted: str, field: Field, source: dict[str, Any]) -> dict[str, Any]:
    name, datatype = names.free(wanted), field.datatype()
    return {
        "name": name,
        "datatype": datatype if source == {"from_input_field": name} else datatype | {"source": source},
    }


def _choose_primary(columns: list[dict[str, Any]], fields: list[Field], rows: int) -> list[str]:
    """A primary must be in every row and young enough, or rows of this very file would be rejected."""
    days = TableSettings().cold_data_max_age_days
    oldest = times.render(int(time.time() - days * 86400) * 10**9, 9)
    timed = [(column, field) for column, field in zip(columns, fields, strict=True) if field.earliest_time]
    fit = [column for column, field in timed if field.present == rows and (field.earliest_time or "") > oldest]
    if fit:
        min(fit, key=lambda column: column["name"].lower() not in _PRIMARY_NAMES)["datatype"]["primary"] = True
        return []
    why = f"each time column has gaps, or values over {days:g} days old" if timed else "no column holds times"
    return [f"there is no primary, so rows are not checked for age: {why}"]
