"""A stand-in for a Confluent schema registry, on loopback. Confluent's own client can register with it and read it."""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class SchemaRegistry:
    """`with SchemaRegistry() as registry:` serves at `registry.url`.

    Set `status` to 503 for an outage, and back to None to end it. `requests` lists each method and path.
    """

    def __init__(self, authorization=None, tls=None):
        """`authorization` is the header to demand, and `tls` a server's SSLContext."""
        self.authorization = authorization
        self.status = None
        self.requests = []
        self._schemas = []
        self._subjects = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def register(self, subject, schema, references=(), schema_type="AVRO"):
        """Returns the schema's id. Each reference is a dict of name, subject and version."""
        text = schema if isinstance(schema, str) else json.dumps(schema)
        entry = {"schema": text, "schemaType": schema_type, "references": list(references)}
        if entry not in self._schemas:
            self._schemas.append(entry)
        schema_id = self._schemas.index(entry) + 1
        if schema_id not in self._subjects.setdefault(subject, []):
            self._subjects[subject].append(schema_id)
        return schema_id

    def _described(self, schema_id, subject=None):
        found = self._schemas[schema_id - 1] | {"id": schema_id, "guid": str(uuid.UUID(int=schema_id))}
        return found | (
            {"subject": subject, "version": self._subjects[subject].index(schema_id) + 1} if subject else {}
        )

    def _answer(self, method, path, body):
        if match := re.fullmatch(r"/schemas/(ids|guids)/([\w-]+)", path):
            schema_id = int(match[2]) if match[1] == "ids" else uuid.UUID(match[2]).int
            if 1 <= schema_id <= len(self._schemas):
                return 200, self._described(schema_id)
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if match := re.fullmatch(r"/subjects/([^/]+)(?:/versions(?:/(\w+))?)?", path):
            subject = unquote(match[1])
            if method == "POST":
                details = body["schema"], body.get("references") or (), body.get("schemaType", "AVRO")
                return 200, self._described(self.register(subject, *details), subject)
            ids = self._subjects.get(subject, [])
            version = len(ids) if match[2] in (None, "latest") else int(match[2])
            if 1 <= version <= len(ids):
                return 200, self._described(ids[version - 1], subject)
            return 404, {"error_code": 40401, "message": "Subject not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, path = self.server.registry, urlsplit(self.path).path
        registry.requests.append((self.command, path))
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if registry.status:
            status, reply = registry.status, {"error_code": registry.status, "message": "Unavailable"}
        elif registry.authorization not in (None, self.headers.get("Authorization")):
            status, reply = 401, {"error_code": 401, "message": "Unauthorized"}
        else:
            status, reply = registry._answer(self.command, path, body)
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass
