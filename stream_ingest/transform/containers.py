"""Arrays and maps. One bad element fails the whole value, and the error says which."""

from collections.abc import Callable
from typing import Any

from stream_ingest.transform import scalars
from stream_ingest.transform.problems import BadValue
from stream_ingest.transform.quoting import null_hint, quote

Convert = Callable[[Any], Any]
# Where the elements are strings with no limits, the only texts that their reader would change. Otherwise None.
ChangedTexts = frozenset[str] | None


def _unwrap(value: Any, kind: type, name: str) -> Any:
    found = scalars.embedded_json(value) if isinstance(value, str) else value
    if isinstance(found, tuple):
        found = list(found)
    if isinstance(found, kind):
        return found
    hint = null_hint(value)
    if isinstance(value, str):
        example = '["a", "b"]' if kind is list else '{"a": 1}'
        hint = f"text must be JSON such as {example}; or {hint}"
    raise BadValue(f"cannot read {quote(value)} as {name}", f"not {name}", hint)


def _inside(error: BadValue, place: str) -> BadValue:
    return BadValue(error.reason, f"{place}: {error.message}", error.hint)


def array(read: Convert, changed: ChangedTexts = None) -> Convert:
    def convert(value: Any) -> list[Any]:
        if type(value) is not list:
            value = _unwrap(value, list, "an array")
        result: list[Any] = []
        try:
            for item in value:
                as_it_is = changed is not None and type(item) is str and item.isascii() and item not in changed
                result.append(item if as_it_is else read(item))
        except BadValue as error:
            raise _inside(error, f"element {len(result)}") from None
        return result

    return convert


def mapping(read_key: Convert, read: Convert, changed: ChangedTexts = None) -> Convert:
    """Keys come out as text, as JSON requires, in their type's own spelling."""
    plain_keys = read_key is scalars.string

    def convert(value: Any) -> dict[str, Any]:
        if type(value) is not dict:
            value = _unwrap(value, dict, "a map")
        result = {}
        try:
            for key, item in value.items():
                name = key if plain_keys and type(key) is str and key.isascii() else scalars.string(read_key(key))
                if name in result:
                    raise BadValue(f"duplicate map key {quote(name)}", "the same as an earlier key", "use string keys")
                as_it_is = changed is not None and type(item) is str and item.isascii() and item not in changed
                result[name] = item if as_it_is else read(item)
        except BadValue as error:
            raise _inside(error, f"key {quote(key)}") from None
        return result

    return convert
