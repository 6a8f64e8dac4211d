"""One Kafka with a listener for each way of signing in, and ACLs enforced."""

import base64
import json
import subprocess
import time

from tests.services.kafka import Kafka
from tests.services.process import free_port, program

PASSWORD = "dummy-password"
_MODULES = "org.apache.kafka.common.security"


def unsigned_token(subject, lifetime):
    """A JWT that Kafka's own validator for unsigned tokens accepts."""
    parts = [{"alg": "none"}, {"sub": subject, "iat": int(time.time()), "exp": int(time.time()) + lifetime}]
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


class SecuredKafka(Kafka):
    """The user `worker` may do anything, and `limited` only what ACLs allow. The helpers use the open listener."""

    format_options = ("--add-scram", f"SCRAM-SHA-512=[name=worker,password={PASSWORD}]")

    def __init__(self):
        super().__init__()
        protocols = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_SSL", "CLEARSASL": "SASL_PLAINTEXT"}
        self.listeners |= {name: (protocol, free_port()) for name, protocol in protocols.items()}

    def address(self, listener):
        return f"127.0.0.1:{self.listeners[listener][1]}"

    def certificate(self, name):
        return str(self.folder / f"{name}.crt")

    def key(self, name):
        return str(self.folder / f"{name}.key")

    def _issue(self, name, *options):
        request = [program("openssl", "OpenSSL 3"), "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
        request += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        request += ["-keyout", self.key(name), "-out", self.certificate(name)]
        subprocess.run([*request, *options], check=True, capture_output=True)

    def prepare(self):
        self._issue("authority")
        self._issue("stranger")
        signed = ["-CA", self.certificate("authority"), "-CAkey", self.key("authority")]
        signed += ["-addext", "basicConstraints=CA:FALSE"]
        self._issue("worker", *signed)
        self._issue("broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
        keystore = self.folder / "broker.pem"
        keystore.write_text("".join((self.folder / name).read_text() for name in ("broker.key", "broker.crt")))
        plain = f'{_MODULES}.plain.PlainLoginModule required user_worker="{PASSWORD}" user_limited="{PASSWORD}";'
        self.settings |= {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate("authority"),
            "listener.name.mtls.ssl.client.auth": "required",
            "listener.name.clearsasl.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.clearsasl.plain.sasl.jaas.config": plain,
            "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl.plain.sasl.jaas.config": plain,
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{_MODULES}.scram.ScramLoginModule required;",
            "listener.name.sasl.oauthbearer.sasl.jaas.config": (
                f'{_MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
            ),
            # With this set, a session ends when its token does.
            "listener.name.sasl.oauthbearer.connections.max.reauth.ms": 3_600_000,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:worker;User:CN=worker",
        }
        return super().prepare()

    def container(self):
        """None: its certificates and users are files of this machine."""
