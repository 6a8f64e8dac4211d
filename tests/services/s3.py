"""An S3 server: MinIO, with made-up keys."""

import os
import urllib.request
import uuid

from tests.services.process import conda_program
from tests.services.server import Server

_BUCKET = "rejects"
_KEY, _SECRET = "dummy-key", "dummy-secret"
_ENVIRONMENT = {"MINIO_ROOT_USER": _KEY, "MINIO_ROOT_PASSWORD": _SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}


def forget_aws_environment():
    """Keep a developer's real account, region and endpoint out of tests."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]


class S3(Server):
    @property
    def options(self):
        """The `[rejects.options]` that reach this server."""
        return {
            "endpoint": f"http://127.0.0.1:{self.port}",
            "region": "us-east-1",
            "access_key_id": _KEY,
            "secret_access_key": _SECRET,
            "client_options": {"allow_http": True},
        }

    def new_url(self):
        return f"s3://{_BUCKET}/{uuid.uuid4().hex[:8]}"

    def prepare(self):
        forget_aws_environment()
        (self.folder / "data" / _BUCKET).mkdir(parents=True)
        command = [conda_program("minio"), "server", "--address", f"127.0.0.1:{self.port}", "--certs-dir", "certs"]
        return [*command, "data"], {"env": os.environ | _ENVIRONMENT}

    def container(self):
        script = f"mkdir -p /data/{_BUCKET} && exec minio server /data"
        return "quay.io/minio/minio:RELEASE.2025-04-22T22-12-26Z", 9000, _ENVIRONMENT, ["sh", "-c", script]

    def ready(self):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/minio/health/cluster", timeout=5):
                return True
        except OSError:
            return False
