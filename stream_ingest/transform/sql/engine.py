"""The one embedded ClickHouse of this process. It keeps nothing on disk."""

import functools
import os
import re
import tempfile
import threading
from typing import Any

import msgspec

from stream_ingest.errors import import_extra

_SETTINGS = {
    # A worker is one core's work; more workers are the way to use more.
    "max_threads": 1,
    "input_format_parallel_parsing": 0,
    "output_format_parallel_formatting": 0,
    "compile_expressions": 0,
    # Every batch has the same file name, so nothing may be remembered about it.
    "storage_file_read_method": "pread",
    "use_cache_for_count_from_files": 0,
    "use_query_condition_cache": 0,
    # `a != 0 AND intDiv(b, a)` must guard in the order written.
    "short_circuit_function_evaluation_reorder_arguments": 0,
    "session_timezone": "UTC",
    "date_time_input_format": "best_effort",
    "date_time_output_format": "iso",
    "date_time_overflow_behavior": "throw",
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_quote_denormals": 1,
    "output_format_json_quote_decimals": 1,
    "output_format_json_escape_forward_slashes": 0,
    "output_format_decimal_trailing_zeros": 1,
    "max_query_size": 16 * 2**20,
}
_LIMIT_CODES = (159, 241)  # TIMEOUT_EXCEEDED, MEMORY_LIMIT_EXCEEDED
_PREAMBLE = re.compile(r"Code: \d+\. DB::\w+: ")
_QUERY_ECHO = re.compile(r"[.:]? *(?:[Ii]n scope |[Ww]hile executing |While processing |\(in file/uri).*", re.DOTALL)


class QueryError(Exception):
    """ClickHouse's complaint, without its echo of the rewritten query. It may quote a row's value."""

    def __init__(self, text: str, code: int | None) -> None:
        super().__init__(_QUERY_ECHO.sub("", _PREAMBLE.sub("", text))[:500])
        self.over_limit = code in _LIMIT_CODES


def quote(text: str, mark: str = "'") -> str:
    """A string literal, or with a backtick a name."""
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


class Engine:
    def __init__(self) -> None:
        chdb = import_extra("chdb", "sql")
        chdb._chdb.set_signal_handlers_enabled(False)  # Signals are the worker's.
        self._connection = chdb.connect(":memory:?" + "&".join(f"{key}={value}" for key, value in _SETTINGS.items()))
        self._lock = threading.Lock()
        # Rows reach a query through a file with no name, which not even a kill can leave behind.
        self._input = os.memfd_create("rows") if hasattr(os, "memfd_create") else _nameless_file()
        self.input_path = f"/dev/fd/{self._input}"

    def run(self, sql: str, output: str = "JSONCompactColumns", data: bytes = b"") -> bytes:
        """`data` is what the query finds at `input_path`."""
        with self._lock, open(self._input, "wb", closefd=False) as file:
            file.seek(0)
            file.write(data)
            file.truncate()
            file.seek(0)
            try:
                result: bytes = self._connection.query(sql, output).bytes()
            except UnicodeDecodeError as error:  # The complaint quotes bytes that are not text.
                raise QueryError(error.object.decode(errors="replace"), None) from None
            except RuntimeError as error:
                raise QueryError(str(error), getattr(error, "error_code", None)) from None
        return result

    def rows(self, sql: str) -> list[list[Any]]:
        return [msgspec.json.decode(line) for line in self.run(sql, "JSONCompactEachRow").splitlines()]


def _nameless_file() -> int:
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


@functools.cache
def engine() -> Engine:
    return Engine()
