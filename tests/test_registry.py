import base64
import json
import ssl
import subprocess
import time

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from stream_ingest import registry as client
from stream_ingest.config.schema import SchemaRegistry as Settings
from stream_ingest.errors import Outage, SetupError
from stream_ingest.registry import Registry
from tests.decode.harness import Ingest, column, record
from tests.services.process import program
from tests.services.registry import SchemaRegistry

ROW = record(id="long", s="string")


@pytest.fixture
def server():
    with SchemaRegistry() as server:
        yield server


@pytest.fixture
def table(server, tmp_path):
    def load(id_type="int64"):
        settings = {"output_columns": [column("id", id_type), column("s", "string")]}
        (path := tmp_path / "t.json").write_text(json.dumps({"type": "avro", "settings": settings}))
        return Ingest(path, Registry(Settings(server.url)))

    return load


def serializer(server, schema, references=(), **settings):
    """Confluent's own, as a function from a row and its headers to a message."""
    settings["subject.name.strategy.type"] = "TOPIC"
    written = Schema(json.dumps(schema), "AVRO", list(references))
    serialize = AvroSerializer(SchemaRegistryClient({"url": server.url}), written, conf=settings)
    return lambda row, headers=None: serialize(row, SerializationContext("in", MessageField.VALUE, headers))


def test_writers_schemas_may_evolve_and_each_is_fetched_once(server, table):
    old, new = serializer(server, record(id="int")), serializer(server, record(s="string", more="double", id="long"))
    payloads = [new({"id": n, "s": "x", "more": 0.5}) if n % 3 else old({"id": n}) for n in range(9)]
    server.requests.clear()
    ingest = table()
    for _ in range(2):
        assert ingest.messages(*payloads, None) == ([{"id": n, "s": "x" if n % 3 else None} for n in range(9)], [])
    assert ingest.messages(payloads[1], payloads[2]).ids == [1, 2]
    assert len(server.requests) == 2
    assert all(ingest.reader.decoder.singles(payloads, [None] * len(payloads)))


def test_references_are_followed_to_any_depth(server, table):
    server.register("unit", {"type": "enum", "name": "Unit", "namespace": "base", "symbols": ["KG"]})
    to_unit = {"name": "base.Unit", "subject": "unit", "version": 1}
    server.register("a/weight", record("shop.Weight", unit="base.Unit"), [to_unit])
    schema = record("shop.Row", id="long", s="Weight", again=["null", "shop.Weight"], unit="base.Unit")
    write = serializer(server, schema, [SchemaReference("shop.Weight", "a/weight", 1)])
    payload = write({"id": 1, "s": {"unit": "KG"}, "again": {"unit": "KG"}, "unit": "KG"})
    assert table().both(payload) == ([{"id": 1, "s": '{"unit":"KG"}'}], [])


def test_a_schemas_guid_may_come_in_a_header_and_rejects_replay(server, table):
    headers = []
    payload = serializer(server, ROW, **{"schema.id.serializer": header_schema_id_serializer})(
        {"id": 300, "s": ""}, headers
    )
    framed = serializer(server, ROW)({"id": 301, "s": ""})
    narrow = table("int8")
    rejects = narrow.messages(payload, headers=headers).rejects + narrow.messages(framed, framed).rejects
    assert table().replay(rejects).ids == [300, 301, 301]


@pytest.mark.parametrize("status", [503, 500, 429, 401, 302])
def test_an_outage_is_waited_out_and_rejects_nothing(server, table, status):
    payload, ingest = serializer(server, ROW)({"id": 1, "s": ""}), table()
    server.status = status
    with pytest.raises(Outage, match=f"registry unavailable: HTTP {status}"):
        ingest.messages(payload)
    server.status = None
    assert ingest.messages(payload) == ([{"id": 1, "s": ""}], [])


def test_an_unknown_id_is_asked_for_once_and_again_later(server, table, monkeypatch):
    ingest = table()
    outcome = ingest.messages(*[b"\0\0\0\0\1\2\0"] * 100)
    assert [reject.reason for reject in outcome.rejects] == ["the registry has no Avro schema 1"] * 100
    assert len(server.requests) == 1
    server.register("in-value", ROW)
    later = time.monotonic() + client.MISSING_SECONDS
    monkeypatch.setattr(client.time, "monotonic", lambda: later)
    assert ingest.replay(outcome.rejects).ids == [1] * 100


def test_a_schema_of_another_kind_is_a_reject(server, table):
    server.register("in-value", 'syntax = "proto3";', schema_type="PROTOBUF")
    assert "no Avro schema" in table().messages(b"\0\0\0\0\1\0").refusal.reason


def test_a_wrong_url_or_a_stopped_registry_is_an_outage_and_not_an_unknown_id():
    with SchemaRegistry() as server, pytest.raises(Outage, match="not a registry's answer"):
        Registry(Settings(server.url + "/wrong"))(1)
    with pytest.raises(Outage, match="refused"):
        Registry(Settings(server.url))(1)


def test_credentials_are_sent_and_never_shown(server):
    server.register("s", ROW)
    server.authorization = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert Registry(Settings(server.url, "me", "p@ss"))(1)
    assert Registry(Settings(server.url.replace("//", "//me:p%40ss@")))(1)
    server.authorization = "Bearer right"
    assert Registry(Settings(server.url, token="right"))(1)
    for token in ("hunter2", "hunter2\nx"):
        with pytest.raises(Outage) as caught:
            Registry(Settings(server.url, token=token))(1)
        assert "hunter2" not in str(caught.value)


def test_tls_checks_the_server_and_presents_a_certificate(tmp_path):
    certificate, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    command = "req -x509 -nodes -days 2 -subj /CN=registry -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    extra = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([program("openssl", "OpenSSL 3"), *command.split(), *extra], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    with SchemaRegistry(tls=context) as server:
        server.register("s", ROW)
        assert Registry(Settings(server.url, ca_file=certificate, cert_file=certificate, key_file=key))(1)
        with pytest.raises(Outage, match="certificate verify failed"):
            Registry(Settings(server.url, cert_file=certificate, key_file=key))(1)
        with pytest.raises(Outage):
            Registry(Settings(server.url, ca_file=certificate))(1)


@pytest.mark.parametrize(
    "settings",
    [Settings("registry:8081"), Settings("http://127.0.0.1:x"), Settings("https://127.0.0.1", ca_file="absent")],
)
def test_bad_settings_fail_at_load(settings):
    with pytest.raises(SetupError, match="schema_registry"):
        Registry(settings)
