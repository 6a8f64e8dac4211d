"""Checks every name in a query, and ties the project's functions and dictionaries to it.

Functions become lambdas in the query's own WITH clause, so two projects, or two versions of one, never meet.
"""

from collections.abc import Collection

from stream_ingest.transform.sql import dictionaries, rules, syntax
from stream_ingest.transform.sql.engine import QueryError
from stream_ingest.transform.sql.folder import Folder
from stream_ingest.transform.sql.syntax import Node, Refused

_IN = ("in", "notIn", "globalIn", "globalNotIn", "nullIn", "notNullIn", "globalNullIn", "globalNotNullIn")


class Linker:
    def __init__(self, functions: Folder, dictionary_folder: Folder) -> None:
        self._function_folder, self._dictionary_folder = functions, dictionary_folder
        self.functions: dict[str, Node] = {}
        self.dictionaries: dict[str, dictionaries.Dictionary] = {}
        self.problems: list[str] = []
        self._calling: list[str] = []

    def link(self, tree: Node, columns: Collection[str], where: str = "") -> None:
        nodes = list(syntax.walk(tree))
        lambdas = [node for node in nodes if syntax.is_lambda(node)]
        parameters = syntax.mentions([syntax.children(node, "arguments")[:1] for node in lambdas])
        known = {*columns, *syntax.aliases(tree), *parameters}
        local_functions = {node["alias"] for node in lambdas if "alias" in node}
        tables: list[Node] = []
        for node in nodes:
            try:
                if node["type"] == "Function" and node not in tables:
                    self._call(node, known, local_functions)
                elif node["type"] == "SetQuery":
                    rules.check_settings(node)
                elif node["type"] == "TableIdentifier" and (node["name"] != syntax.STREAM or self._calling):
                    raise Refused(f'unknown table "{node["name"]}"; select FROM {{STREAM}}')
                elif "table_function" in node:
                    tables.append(node["table_function"])
                    raise Refused(f"the table function {tables[-1]['name']}() is refused; select FROM {{STREAM}}")
            except Refused as refusal:
                if (problem := f"{where}{refusal}") not in self.problems:
                    self.problems.append(problem)

    def _call(self, node: Node, known: set[str], local_functions: set[str]) -> None:
        if node.get("is_window_function"):
            raise Refused(f"the window function {node['name']}() is refused: {rules.ALONE}")
        function = self._function(node["name"], local_functions)
        arguments = syntax.children(node, "arguments")
        if function is None or not arguments:
            return
        first, last = arguments[0], arguments[-1]
        if function.name.startswith("dict"):
            self._dictionary(node["name"], first)
        elif function.higher_order and arguments[1:] and _is_unknown(first, known):
            self._function(first["name"], local_functions)  # As in arrayMap(lower, names).
        elif function.name.removesuffix("IgnoreSet") in _IN and _is_unknown(last, known):
            raise Refused(f'IN needs a list or an array, and "{last["name"]}" is not a column')

    def _function(self, name: str, local_functions: set[str]) -> rules.Builtin | None:
        if function := rules.builtin(name):
            rules.check_function(name, function)
        elif name in self._calling:
            raise Refused(f'function "{name}" calls itself')
        elif name not in local_functions and name not in self.functions:
            self._define(name)
        return function

    def _define(self, name: str) -> None:
        path, fields = self._function_folder.find(name)
        try:
            body = syntax.expression(str(fields.get("sql")))
        except (QueryError, Refused) as error:
            raise Refused(f"{path}: {error}") from None
        if not syntax.is_lambda(body):
            raise Refused(f'{path}: "sql" must be a lambda, such as (x) -> x * 2')
        self._calling.append(name)
        self.link(body, (), f"{path}: ")
        _own_parameters(body, name)
        self.functions[self._calling.pop()] = body | {"alias": name}

    def _dictionary(self, function: str, argument: Node) -> None:
        name = argument["name"] if argument["type"] == "Identifier" else syntax.text_of(argument)
        if name is None:
            raise Refused(f"{function}() needs the dictionary's name as plain text")
        if name not in self.dictionaries:
            self.dictionaries[name] = dictionaries.load(self._dictionary_folder.find(name))
        syntax.replace(argument, syntax.literal(self.dictionaries[name].name))

    def explain(self, error: Exception) -> str:
        """An error's text, with dictionaries under the names their author knows."""
        text = str(error)
        for name, dictionary in self.dictionaries.items():
            text = text.replace(dictionary.name, name)
        return text.replace(syntax.STREAM, "{STREAM}")


def _own_parameters(body: Node, function: str) -> None:
    """Renames them, as ClickHouse confuses a caller's `x` with the `x` of a lambda inside the function."""
    for node in reversed(list(filter(syntax.is_lambda, syntax.walk(body)))):
        parameters = syntax.mentions(syntax.children(node, "arguments")[:1])
        for use in syntax.walk(node):
            if use["type"] == "Identifier" and (parts := use.get("name_parts", [use["name"]]))[0] in parameters:
                parts[0] += f"@{function}"
                use["name"] = ".".join(parts)


def _is_unknown(node: Node, known: set[str]) -> bool:
    return node["type"] == "Identifier" and not syntax.mentions(node) & known
