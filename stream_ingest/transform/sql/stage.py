"""The SQL step of a transform: checked whole at load, then run once per batch."""

from pathlib import Path

from stream_ingest.errors import SetupError
from stream_ingest.model import Fault, Row
from stream_ingest.transform.document import Document
from stream_ingest.transform.sql import lineage, syntax
from stream_ingest.transform.sql.engine import QueryError
from stream_ingest.transform.sql.folder import Folder
from stream_ingest.transform.sql.isolation import Isolator
from stream_ingest.transform.sql.linker import Linker
from stream_ingest.transform.sql.query import Input, Output, Query


class SqlStage:
    def __init__(self, document: Document, project: str, functions: Path | None, dictionaries: Path | None) -> None:
        """With an empty `project`, functions and dictionaries answer to any prefix."""
        self._linker = Linker(
            Folder(functions, "function", "functions", project),
            Folder(dictionaries, "dictionary", "dictionaries", project),
        )
        problems = self._linker.problems
        try:
            self._load(document)
        except (syntax.Refused, QueryError) as error:
            problems.append(self._linker.explain(error))
        if problems:
            raise SetupError(*(f"{document.file}: sql_transform: {problem}" for problem in problems))

    def _load(self, document: Document) -> None:
        linker, columns = self._linker, list(enumerate(document.columns))
        names = [column.name for column in document.columns]
        tree = syntax.parse(document.sql)
        if lineage.ROW in {*names, *syntax.aliases(tree), *syntax.mentions(tree)}:
            raise syntax.Refused(f'the name "{lineage.ROW}" is reserved; use another')
        lineage.inline_named_subqueries(tree)
        linker.link(tree, names)
        select = lineage.Select(tree, names)
        left_out = [(position, column) for position, column in columns if column.name not in select.outputs]
        for _, column in left_out:
            if column.required and column.datatype.default is None:
                linker.problems.append(f'column "{column.name}" is required but not selected; add it, or *')
        if linker.problems:
            return
        # A column with a default is never null, so it keeps its value.
        self._cleared = [f"c{position}" for position, column in left_out if column.datatype.default is None]
        changed = set(select.outputs) - select.untouched
        functions = list(linker.functions.values())
        read = select.keep(changed & set(names), set())
        if functions:
            select.node["with"] = syntax.listing([*functions, *syntax.children(select.node, "with")])
        tree["list_of_selects"] = syntax.listing([select.node])
        inputs = [Input(position, column) for position, column in columns if column.name in read]
        outputs = [Output(position, column) for position, column in columns if column.name in changed]
        try:
            self._query = _tried(Query(tree, inputs, outputs, nullable=True))
        except QueryError:
            # In Hydrolix the primary and columns with defaults are not Nullable, and some functions insist on that.
            self._query = _tried(Query(tree, inputs, outputs, nullable=False))
        self._isolator = Isolator(self._query, linker.explain)

    def run(self, rows: list[Row]) -> dict[int, Fault | None]:
        """Changes the rows in place. Returns, by index, None for each filtered row and a fault for each that failed."""
        if not rows:
            return {}
        for dictionary in self._linker.dictionaries.values():
            dictionary.refresh()
        try:
            outcomes = self._query.apply(rows, range(len(rows)))
        except QueryError:
            outcomes = self._isolator.run(rows)
        for attribute in self._cleared:
            for row in rows:
                setattr(row, attribute, None)
        return outcomes


def _tried(query: Query) -> Query:
    query.run([], [])
    return query
