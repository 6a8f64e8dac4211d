"""Fixtures for the real servers in tests/services."""

import os
from contextlib import ExitStack

import pytest

from tests.services import S3, Deployment, Kafka, MissingService, Postgres, Prometheus, process
from tests.services.s3 import forget_aws_environment


def pytest_configure():
    forget_aws_environment()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Skip a test whose service is missing, and show the workers' logs beside a failure."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(MissingService):
        if os.environ.get("STREAM_INGEST_REQUIRE_SERVICES") != "1":
            report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1], str(call.excinfo.value))
    elif report.failed:
        for deployment in getattr(item, "funcargs", {}).values():
            if isinstance(deployment, Deployment):
                report.sections += [(worker.log_file.name, worker.log()[-6000:]) for worker in deployment.workers]
    return report


@pytest.fixture(scope="session")
def kafka():
    with Kafka() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with S3() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def prometheus():
    """`prometheus(targets, rule_files)` starts one for this test."""
    with ExitStack() as servers:
        yield lambda targets, rule_files=(): servers.enter_context(Prometheus(targets, rule_files))


@pytest.fixture(scope="session")
def chromium():
    """The browser's path, for Playwright's `executable_path`."""
    return process.chromium()


@pytest.fixture
def deployment(request, kafka, tmp_path):
    """Its topics have one partition, or as many as an indirect parameter says."""
    with Deployment(kafka, tmp_path, getattr(request, "param", 1)) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def wait_until():
    return process.wait_until
