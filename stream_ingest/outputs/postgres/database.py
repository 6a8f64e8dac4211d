"""The connection, its transaction, and the sorting of PostgreSQL's errors by who must act."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from stream_ingest.errors import Outage, SetupError

type Connection = psycopg.Connection[tuple[Any, ...]]

# Classes of SQLSTATE. Any other, a trigger's own among them, is the fault of the row being inserted.
_SETUP_CLASSES = ("0A", "28", "3D", "3F", "42")
NOT_THE_ROWS_FAULT = (*_SETUP_CLASSES, "08", "25", "40", "53", "55", "57", "58", "72", "F0", "XX")

STALL_SECONDS = 30

_DEFAULTS: dict[str, Any] = {
    "application_name": "stream-ingest",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 60_000,
}
_REFUSED = re.compile(r'authentication failed|no password supplied|pg_hba\.conf|(database|role) ".*" does not exist')

# Settings are local to the transaction, so that they hold behind a pooler.
_BEGIN = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SET CONSTRAINTS ALL IMMEDIATE;
SET LOCAL lock_timeout = '10s';
SET LOCAL idle_in_transaction_session_timeout = '{stall}s';
SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'
"""
# No timeout ends a COPY whose client froze halfway, and its rows would block their next loader for ever.
_END_STALLED_COPIES = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE application_name = 'stream-ingest' AND usename = current_user AND datname = current_database()
  AND state = 'active' AND wait_event = 'ClientRead' AND query_start < now() - make_interval(secs => %s)
"""


def is_rows_fault(error: psycopg.Error) -> bool:
    if error.sqlstate is None:
        return isinstance(error, psycopg.DataError)  # The client found a NUL.
    return not error.sqlstate.startswith(NOT_THE_ROWS_FAULT)


class Database:
    def __init__(self, url: str, subject: str) -> None:
        """`subject` leads each message."""
        self._subject = subject
        self._parameters: dict[str, Any] = _DEFAULTS | _parse_url(url, subject) | {"client_encoding": "UTF8"}
        self._connection: Connection | None = None

    @property
    def in_transaction(self) -> bool:
        return self._connection is not None and self._connection.info.transaction_status != TransactionStatus.IDLE

    def begin(self) -> Connection:
        """The connection, within a transaction."""
        if self._connection is None:
            self._connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._parameters)
            with contextlib.suppress(psycopg.errors.InsufficientPrivilege):
                self._connection.execute(_END_STALLED_COPIES, [STALL_SECONDS])
        if not self.in_transaction:
            self._connection.execute(_BEGIN.format(stall=STALL_SECONDS))
        return self._connection

    @contextlib.contextmanager
    def briefly(self) -> Iterator[Connection]:
        """Join the open transaction, or else use one that ends with the block."""
        joined = self.in_transaction
        yield self.begin()
        if not joined:
            self.commit()

    def commit(self) -> None:
        self.begin().execute("COMMIT")

    def close(self) -> None:
        """Also the way to roll back, since it neither waits nor fails."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def explain(self, error: psycopg.Error) -> Outage | SetupError:
        if error.sqlstate and is_rows_fault(error):  # Its message may quote a row.
            return Outage("database", f"{self._subject}: {type(error).__name__} (SQLSTATE {error.sqlstate})")
        text = " ".join((error.diag.message_primary or str(error)).split())
        if password := self._parameters.get("password"):
            text = text.replace(password, "***")
        if error.sqlstate.startswith(_SETUP_CLASSES) if error.sqlstate else _REFUSED.search(text):
            return SetupError(f"{self._subject}: PostgreSQL says: {text}")
        return Outage("database", f"{self._subject}: {text}")


def _parse_url(url: str, subject: str) -> dict[str, Any]:
    """Neither the URL nor the parser's complaint is repeated: a misread password could be in any part."""
    with contextlib.suppress(psycopg.Error, UnicodeError):
        parts: dict[str, Any] = conninfo_to_dict(url)
        if "@" not in parts.get("host", "") + parts.get("dbname", "") and re.fullmatch(
            r"[\d,]*", parts.get("port", "")
        ):
            return parts
    raise SetupError(
        f"{subject}: postgres.url cannot be read; write it like postgresql://user:password@host:5432/database, "
        "with any @ / : or % in the password percent-encoded"
    )
