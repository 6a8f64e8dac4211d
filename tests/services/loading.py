"""A deployment whose output is a PostgreSQL table, and short ways to write its transform and input."""

import json

import psycopg

from tests.documents import document


def transform(columns, kind="json", **settings):
    return document(columns, "test", kind, **settings)


def lines(rows):
    return [row if isinstance(row, bytes) else json.dumps(row).encode() for row in rows]


class Database:
    def __init__(self, postgres, deployment):
        self.url = self._own_url = postgres.new_database()
        self._deployment = deployment

    def set_up(self, schema, document, table="t", **settings):
        self.query(schema)
        self._table = table
        output = {"output_topic": None, "postgres": {"url": self.url, "table": table}}
        self._deployment.configure(document, output | settings)

    def query(self, text):
        with psycopg.connect(self._own_url, autocommit=True) as connection:
            cursor = connection.execute(text)
            return cursor.fetchall() if cursor.description is not None else None

    def rows(self, columns="*"):
        return self.query(f"SELECT {columns} FROM {self._table} ORDER BY 1")
