"""The target table, as PostgreSQL's catalog describes it."""

from typing import Any, NamedTuple

from psycopg import sql

from stream_ingest.errors import SetupError
from stream_ingest.outputs.postgres.database import Connection


class SqlType(NamedTuple):
    name: str  # As pg_type has it, beneath any domains; or "enum", or "array".
    modifier: int = -1  # Its length, precision or scale, packed.
    element: SqlType | None = None


class TargetColumn(NamedTuple):
    type: SqlType
    declared: str  # The type as its owner would write it.
    needs_value: bool
    generated: bool


class Target(NamedTuple):
    schema: str
    name: str
    columns: dict[str, TargetColumn]
    constraints: dict[str, list[str]]  # The columns of each constraint and unique index.
    oid: int
    listed: list[tuple[Any, ...]]  # The catalog's own rows for the columns.

    def is_altered(self, connection: Connection) -> bool:
        return connection.execute(_COLUMNS, [self.oid]).fetchall() != self.listed

    @property
    def identifier(self) -> sql.Identifier:
        return sql.Identifier(self.schema, self.name)


_TABLE = """
SELECT c.oid, n.nspname, c.relname, c.relkind IN ('r', 'p'), has_any_column_privilege(c.oid, 'INSERT'),
       NOT row_security_active(c.oid), NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '3'),
       current_setting('server_encoding') = 'UTF8'
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass(%s)
"""
_UNLESS = (
    "is not a table; name the table beneath it",
    "may not be written by this user; grant INSERT on it",
    "has row-level security, which COPY does not support; load as its owner or a role with BYPASSRLS",
    "has a rule on INSERT, which COPY would ignore; use a trigger instead",
    "is in a database whose encoding is not UTF8, which cannot hold all text",
)
_COLUMNS = """
SELECT attname, atttypid, atttypmod, format_type(atttypid, atttypmod),
       (attnotnull OR typnotnull) AND NOT atthasdef AND typdefault IS NULL AND attidentity = '', attgenerated <> ''
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_CONSTRAINTS = """
WITH family AS (SELECT %(table)s::oid UNION SELECT relid FROM pg_partition_tree(%(table)s::oid))
SELECT name, array(SELECT attname::text FROM pg_attribute WHERE attrelid = owner AND attnum = ANY (keys) ORDER BY 1)
FROM (SELECT conname, conrelid, conkey FROM pg_constraint
      UNION SELECT relname, indrelid, indkey::int2[] FROM pg_index JOIN pg_class c ON c.oid = indexrelid
) AS known (name, owner, keys) WHERE owner IN (TABLE family)
"""
_TYPE = "SELECT typname, typtype, typbasetype, typtypmod, typcategory, typelem FROM pg_type WHERE oid = %s"


def read_target(connection: Connection, name: str, subject: str) -> Target:
    """`name` is `table` or `schema.table`, taken to the letter unless it has SQL's double quotes."""
    quoted = name if '"' in name else sql.Identifier(*name.split(".", 1)).as_string()
    if (found := connection.execute(_TABLE, [quoted]).fetchone()) is None:
        raise SetupError(
            f"{subject}: PostgreSQL has no table {quoted}; create it, or correct postgres.table (letter case counts)"
        )
    oid, schema, table, *conditions = found
    if problems := [problem for holds, problem in zip(conditions, _UNLESS, strict=True) if not holds]:
        raise SetupError(*(f"{subject}: {quoted} {problem}" for problem in problems))
    listed = connection.execute(_COLUMNS, [oid]).fetchall()
    types = {key: _read_type(connection, *key) for key in {row[1:3] for row in listed}}
    columns = {row[0]: TargetColumn(types[row[1:3]], *row[3:]) for row in listed}
    constraints: dict[str, list[str]] = dict(connection.execute(_CONSTRAINTS, {"table": oid}).fetchall())
    return Target(schema, table, columns, constraints, oid, listed)


def _read_type(connection: Connection, oid: int, modifier: int) -> SqlType:
    [(name, kind, base, base_modifier, category, element)] = connection.execute(_TYPE, [oid])
    if kind == "d":
        return _read_type(connection, base, base_modifier)
    if category == "A":
        return SqlType("array", element=_read_type(connection, element, modifier))
    return SqlType("enum" if kind == "e" else name, modifier)
