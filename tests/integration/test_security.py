"""Signing in to a real broker, each way there is, and being told plainly when it fails."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import AclBinding, AclOperation, AclPermissionType, ResourcePatternType, ResourceType

from stream_ingest.clients import connect, new_admin
from stream_ingest.config import load_config
from stream_ingest.errors import Outage, SetupError
from tests.services import free_port, wait_until
from tests.services.secured_kafka import PASSWORD, SecuredKafka, unsigned_token

COLUMNS = [
    {"name": "time", "datatype": {"type": "epoch", "format": "s", "primary": True}},
    {"name": "n", "datatype": {"type": "uint32"}},
]
TRANSFORM = {"name": "numbers", "type": "json", "settings": {"output_columns": COLUMNS}}


@pytest.fixture(scope="module")
def kafka():
    with SecuredKafka() as server:
        yield server


def messages(*numbers):
    return [json.dumps({"time": int(time.time()), "n": n}).encode() for n in numbers]


def through(kafka, listener, protocol=None):
    return {
        "bootstrap.servers": kafka.address(listener),
        "security.protocol": protocol or kafka.listeners[listener][0],
        "ssl.ca.location": kafka.certificate("authority"),
    }


def login(mechanism, user="worker", password=PASSWORD):
    return {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": password}


def identity(kafka, name):
    return {"ssl.certificate.location": kafka.certificate(name), "ssl.key.location": kafka.key(name)}


def use_token(deployment, token):
    (deployment.folder / "token.new").write_text(token)
    (deployment.folder / "token.new").replace(deployment.folder / "token")


def assert_delivers(deployment):
    deployment.produce(messages(1, "bad"))
    worker = deployment.drain()
    assert [row["n"] for row in deployment.rows()] == [1]
    assert len(deployment.files()) == 1
    assert PASSWORD not in worker.log()
    return worker


WAYS_IN = {
    "TLS": lambda kafka: through(kafka, "TLS"),
    "mutual TLS": lambda kafka: through(kafka, "MTLS") | identity(kafka, "worker"),
    "PLAIN": lambda kafka: through(kafka, "SASL") | login("PLAIN"),
    "SCRAM": lambda kafka: through(kafka, "SASL") | login("SCRAM-SHA-512"),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_rows_and_rejects_flow_through_a_secured_listener(deployment, kafka, way):
    assert_delivers(deployment.configure(TRANSFORM, kafka=WAYS_IN[way](kafka)))


@pytest.fixture
def renewed_token(deployment):
    """The seconds for which each token in the deployment's file is good."""
    # Much shorter, and a session can last under the second that Kafka demands between sign-ins.
    lifetime, done = 8, threading.Event()

    def renew():
        while not done.wait(0.25):
            use_token(deployment, unsigned_token("worker", lifetime))

    use_token(deployment, unsigned_token("worker", lifetime))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(renew)
        yield lifetime
        done.set()


def test_every_client_outlives_its_first_token(deployment, kafka, renewed_token):
    settings = {"kafka": through(kafka, "SASL"), "oauth": {"token_file": "token"}, "rejects": {"flush_seconds": 0.2}}
    deployment.configure(TRANSFORM, **settings).produce(messages(1, "bad"))
    admin = new_admin(load_config(deployment.config_file))
    worker = deployment.start()
    worker.wait_for(deployment.files)
    time.sleep(renewed_token)

    deployment.produce(messages(2, "bad"))
    worker.wait_for(lambda: len(deployment.files()) == 2)
    assert [row["n"] for row in deployment.rows()] == [1, 2]
    assert deployment.input_topic in admin.list_topics(timeout=30).topics
    assert (deployment.folder / "token").read_text().split(".")[0] not in worker.log()


def test_bad_credentials_give_one_line(deployment, kafka):
    deployment.configure(TRANSFORM, kafka=through(kafka, "SASL") | login("SCRAM-SHA-512", password="wrong-secret"))
    for command, routine in (("run", '"level":"info"'), ("check", "^(ok|warning): ")):
        result = deployment.cli(command, "-c", deployment.config_file)
        assert result.returncode == 2
        (line,) = [line for line in result.stderr.splitlines() if not re.search(routine, line)]
        assert "refused the credentials" in line
        assert "wrong-secret" not in result.stdout + result.stderr


def test_each_failure_to_connect_names_its_cause(deployment, kafka, capfd, caplog):
    use_token(deployment, "not-a-jwt")
    sasl, hangs_up = through(kafka, "SASL"), 'hangs up on every .* "security.protocol"'
    cases = [
        ({"kafka": sasl | login("PLAIN", password="wrong-secret")}, "refused the credentials"),
        ({"kafka": sasl | login("PLAIN") | {"producer": {"sasl.username": "x"}}}, r"kafka.producer\].* credentials"),
        ({"kafka": sasl | login("SCRAM-SHA-256")}, "it offers PLAIN,SCRAM-SHA-512,OAUTHBEARER$"),
        ({"kafka": sasl, "oauth": {"token_file": "token"}}, "refused the OAuth token"),
        ({"kafka": sasl | login("PLAIN"), "oauth": {"token_file": "token"}}, "signs in by SASL OAUTHBEARER"),
        ({"kafka": through(kafka, "TLS") | {"ssl.ca.location": kafka.certificate("stranger")}}, "not trusted"),
        ({"kafka": through(kafka, "TLS") | {"ssl.ca.location": "absent.crt"}}, "ssl.ca.location"),
        ({"kafka": through(kafka, "MTLS")}, "wants a client certificate"),
        ({"kafka": through(kafka, "MTLS") | identity(kafka, "stranger")}, "wants a client certificate"),
        ({"kafka": through(kafka, "TLS", "SASL_SSL") | login("PLAIN")}, "does not use SASL"),
        ({"kafka": through(kafka, "TLS", "PLAINTEXT")}, hangs_up),
        ({"kafka": through(kafka, "CLEARSASL", "PLAINTEXT")}, hangs_up),
        ({"kafka": through(kafka, "OPEN", "SSL")}, hangs_up),
    ]

    def attempt(settings):
        return pool.submit(connect, load_config(deployment.configure(TRANSFORM, **settings).config_file))

    # All at once, because some take seconds to be sure of.
    with ThreadPoolExecutor(len(cases) + 1) as pool:
        silence = attempt({"kafka": {"bootstrap.servers": f"127.0.0.1:{free_port()}"}})
        attempts = [(attempt(settings), cause) for settings, cause in cases]
    for outcome, cause in attempts:
        with pytest.raises(SetupError, match=cause) as refusal:
            outcome.result()
        assert not any(unwanted in str(refusal.value) for unwanted in ("\n", "wrong-secret", PASSWORD, "not-a-jwt"))
    with pytest.raises(Outage, match="Connection refused"):
        silence.result()
    assert capfd.readouterr().err + caplog.text == ""


def grant(deployment):
    """The table of docs/security.md."""
    literal, prefixed = ResourcePatternType.LITERAL, ResourcePatternType.PREFIXED
    rights = [
        (ResourceType.TOPIC, deployment.input_topic, literal, ["READ"]),
        (ResourceType.TOPIC, deployment.output_topic, literal, ["WRITE", "DESCRIBE_CONFIGS"]),
        (ResourceType.TOPIC, deployment.rejects_topic, literal, ["READ", "WRITE", "DESCRIBE_CONFIGS"]),
        (ResourceType.GROUP, deployment.group, literal, ["READ"]),
        (ResourceType.GROUP, f"{deployment.group}.", prefixed, ["READ"]),
        (ResourceType.TRANSACTIONAL_ID, f"{deployment.group}.", prefixed, ["WRITE"]),
    ]
    admin = deployment.kafka.admin
    bindings = [
        AclBinding(kind, name, pattern, "User:limited", "*", AclOperation[operation], AclPermissionType.ALLOW)
        for kind, name, pattern, operations in rights
        for operation in operations
    ]
    for created in admin.create_acls(bindings).values():
        created.result()


def test_the_documented_acls_are_needed_and_enough(deployment, kafka):
    deployment.configure(TRANSFORM, kafka=through(kafka, "SASL") | login("PLAIN", "limited"))
    refused = deployment.cli("run", "--drain")
    assert refused.returncode == 2
    assert deployment.input_topic in refused.stderr

    grant(deployment)
    wait_until(lambda: deployment.rejects_topic in connect(load_config(deployment.config_file)).topics)
    assert "authorization" not in assert_delivers(deployment).log().lower()
