"""A client for Confluent-style schema registries."""

import base64
import http.client
import ssl
import time
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import msgspec

from stream_ingest.config.schema import SchemaRegistry
from stream_ingest.errors import Outage, SetupError

TIMEOUT_SECONDS = 3
MISSING_SECONDS = 30  # How long an id stays unknown before the registry is asked again.

_MAX_CACHED = 10_000
_MAX_REPLY_BYTES = 8 * 2**20
_MAX_REFERENCES = 1000
_NAMED_TYPES = ("record", "error", "enum", "fixed")
_ADVICE = {
    401: "; check the credentials in [schema_registry]",
    403: "; check that these credentials may read schemas",
    404: "; check [schema_registry] url, as this is not a registry's answer",
}


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _Reply(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would pass the credentials on to wherever it is sent."""

    def redirect_request(self, *args: Any) -> None:
        return None


class Registry:
    """A SchemaLookup. A schema never changes under its id, so each is fetched once."""

    def __init__(self, config: SchemaRegistry) -> None:
        try:
            url = urlsplit(config.url)
            usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise SetupError("schema_registry.url must be an address such as https://registry.example.com:8081")
        self._url = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
        self._headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        if config.token:
            self._headers["Authorization"] = f"Bearer {config.token.strip()}"
        elif username := config.username or unquote(url.username or ""):
            pair = f"{username}:{config.password or unquote(url.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        self._opener = urllib.request.build_opener(_NoRedirects, urllib.request.HTTPSHandler(context=_tls(config)))
        self._schemas: dict[int | str, str] = {}
        self._missing_until: dict[int | str, float] = {}

    def __call__(self, schema_id: int | str) -> str | None:
        if schema_id in self._schemas:
            return self._schemas[schema_id]
        if time.monotonic() < self._missing_until.get(schema_id, 0):
            return None
        schema = self._fetch(schema_id)
        for cache in (self._schemas, self._missing_until):
            if len(cache) >= _MAX_CACHED:
                cache.clear()
        if schema is None:
            self._missing_until[schema_id] = time.monotonic() + MISSING_SECONDS
        else:
            self._schemas[schema_id] = schema
        return schema

    def _fetch(self, schema_id: int | str) -> str | None:
        reply = self._get(f"/schemas/{'ids' if isinstance(schema_id, int) else 'guids'}/{quote(str(schema_id), '')}")
        if reply is None or reply.schema_type not in (None, "AVRO"):
            return None
        if not reply.references:
            return reply.schema
        pending, texts = list(reply.references), dict[str, str]()
        while pending and len(texts) < _MAX_REFERENCES:
            reference = pending.pop()
            path = f"/subjects/{quote(reference.subject, '')}/versions/{reference.version}?deleted=true"
            if path not in texts:
                if (referred := self._get(path)) is None:
                    return None
                texts[path] = referred.schema
                pending += referred.references or ()
        try:
            definitions: dict[str, Any] = {}
            for text in texts.values():
                _collect(msgspec.json.decode(text), "", definitions)
            return msgspec.json.encode(_inlined(msgspec.json.decode(reply.schema), "", definitions, set())).decode()
        except ValueError, LookupError, TypeError, RecursionError:
            return reply.schema  # The decoder says what is wrong with it.

    def _get(self, path: str) -> _Reply | None:
        request = urllib.request.Request(self._url + path, headers=self._headers)
        try:
            try:
                with self._opener.open(request, timeout=TIMEOUT_SECONDS) as response:
                    return msgspec.json.decode(response.read(_MAX_REPLY_BYTES), type=_Reply)
            except urllib.error.HTTPError as error:
                with error:
                    if _means_unknown(error):
                        return None
                raise Outage("registry", f"HTTP {error.code}{_ADVICE.get(error.code, '')}") from None
        except OSError as error:
            raise Outage("registry", str(getattr(error, "reason", error))) from None
        except ValueError, http.client.HTTPException:  # Their texts may quote a header.
            raise Outage("registry", "no usable answer; check the url and token in [schema_registry]") from None


def _means_unknown(error: urllib.error.HTTPError) -> bool:
    """A wrong URL gives 404 too, and must not turn every message into a reject. A registry adds a code like 40403."""
    try:
        code = msgspec.json.decode(error.read(_MAX_REPLY_BYTES))["error_code"]
        return error.code == 404 and int(code) // 100 == 404
    except ValueError, LookupError, TypeError:
        return False


def _tls(config: SchemaRegistry) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
        if config.cert_file:
            context.load_cert_chain(config.cert_file, config.key_file, password="")
    except OSError as error:
        files = ", ".join(filter(None, (config.ca_file, config.cert_file, config.key_file)))
        raise SetupError(f"schema_registry: cannot load {files}: {error}") from error
    return context


def _full_name(name: str, namespace: str) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"


def _parts(schema: dict[str, Any]) -> list[str]:
    return [key for key in ("type", "fields", "items", "values") if key in schema]


def _name_of(schema: dict[str, Any], namespace: str) -> str | None:
    if schema.get("type") not in _NAMED_TYPES:
        return None
    return _full_name(schema["name"], schema.get("namespace", namespace))


def _collect(schema: Any, namespace: str, definitions: dict[str, Any]) -> None:
    """Every named type in a schema, under its full name."""
    if isinstance(schema, list):
        for item in schema:
            _collect(item, namespace, definitions)
    elif isinstance(schema, dict):
        if name := _name_of(schema, namespace):
            namespace = name.rpartition(".")[0]
            definitions.setdefault(name, schema | {"namespace": namespace})
        for key in _parts(schema):
            _collect(schema[key], namespace, definitions)


def _inlined(schema: Any, namespace: str, definitions: dict[str, Any], defined: set[str]) -> Any:
    """The schema with each named type defined where it is first used, and only there."""
    if isinstance(schema, list):
        return [_inlined(item, namespace, definitions, defined) for item in schema]
    if isinstance(schema, str):
        name = _full_name(schema, namespace)
        known = definitions.get(name) if name not in defined else None
        return _inlined(known, namespace, definitions, defined) if known else schema
    if full_name := _name_of(schema, namespace):
        if full_name in defined:
            return full_name
        defined.add(full_name)
        namespace = full_name.rpartition(".")[0]
    return schema | {key: _inlined(schema[key], namespace, definitions, defined) for key in _parts(schema)}
