"""The queries that the files in deploy/ put to Prometheus."""

import json

import yaml

from tests.services.process import ROOT

DEPLOY = ROOT / "deploy"
ALERTS_FILE = DEPLOY / "prometheus/alerts.yml"
RULE_TESTS_FILE = DEPLOY / "prometheus/alerts.test.yml"


def alerts():
    return [rule for group in yaml.safe_load(ALERTS_FILE.read_text())["groups"] for rule in group["rules"]]


def rule_test_queries():
    """Each query that a rule test puts, and whether it expects data."""
    tests = yaml.safe_load(RULE_TESTS_FILE.read_text())["tests"]
    return {(check["expr"], bool(check["exp_samples"])) for test in tests for check in test["promql_expr_test"]}


def dashboard_queries():
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    queries = (target["expr"] for panel in panels for target in panel["targets"])
    return [query.replace("$job", "stream-ingest").replace("$__rate_interval", "5m") for query in queries]


def autoscaler_query():
    return yaml.safe_load((DEPLOY / "kubernetes/autoscaler.yaml").read_text())["spec"]["triggers"][0]["metadata"][
        "query"
    ]
