"""The files in deploy/, checked by their own tools and against the product. No container is run."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.metrics import MetricWrapperBase

from stream_ingest import metrics
from stream_ingest.config import load_config
from tests.services import monitoring
from tests.services.deployment import COMMAND
from tests.services.monitoring import DEPLOY
from tests.services.process import ROOT, conda_program
from tests.services.prometheus import promtool

SHUTDOWN_SECONDS = 25
DECLARED = {
    metric._name + ("_total" if metric._type == "counter" else ""): metric
    for metric in vars(metrics).values()
    if isinstance(metric, MetricWrapperBase)
}


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def load_with_variables(file, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", file.read_text()):
        monkeypatch.setenv(name, "dummy")
    return load_config(file)


def test_promtool_accepts_the_config_and_passes_the_rule_tests():
    assert "SUCCESS" in output_of(promtool(), "check", "config", DEPLOY / "prometheus/prometheus.yml")
    assert "SUCCESS" in output_of(promtool(), "test", "rules", monitoring.RULE_TESTS_FILE)


@pytest.mark.parametrize("alert", monitoring.alerts(), ids=lambda alert: alert["alert"])
def test_each_alert_has_a_rule_test_and_a_runbook_entry(alert):
    name = alert["alert"]
    assert (f'ALERTS{{alertname="{name}", alertstate="firing"}}', True) in monitoring.rule_test_queries()
    assert alert["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
    assert f"\n## {name}\n" in (ROOT / "docs/runbook.md").read_text()


def test_queries_name_only_metrics_and_labels_that_exist():
    queries = [alert["expr"] for alert in monitoring.alerts()]
    for query in (*queries, *monitoring.dashboard_queries(), monitoring.autoscaler_query()):
        names = {name.removesuffix("_bucket") for name in re.findall(r"stream_ingest_\w+", query)}
        assert names <= DECLARED.keys(), query
        labels = {"job", "instance", "le"}.union(*(DECLARED[name]._labelnames for name in names))
        grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        assert {*grouped, *re.findall(r'(\w+)="', query)} <= labels, query


def test_the_metrics_page_lists_every_metric_with_its_type_and_labels():
    rows = re.findall(r"^\| `(\w+)` \| (\w+) \|(.*?)\|", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE)
    documented = {f"stream_ingest_{name}": (kind, tuple(re.findall(r"\w+", labels))) for name, kind, labels in rows}
    assert documented == {name: (metric._type, metric._labelnames) for name, metric in DECLARED.items()}


@pytest.mark.parametrize("file", sorted(DEPLOY.glob("*/*.toml")), ids=lambda file: str(file.relative_to(DEPLOY)))
def test_each_config_loads_with_a_working_transform(file, monkeypatch):
    (table,) = load_with_variables(file, monkeypatch).tables
    # In a pod, kustomize's transforms folder is mounted at the root.
    transform = re.sub("^/transforms/", f"{DEPLOY}/kubernetes/transforms/", table.transforms[0])
    assert output_of(*COMMAND, "try", transform).startswith("{")


def test_the_compose_stack_is_valid_and_fits_its_config(monkeypatch):
    command = [conda_program("docker-compose"), "-f", DEPLOY / "compose/compose.yaml", "config", "--format", "json"]
    services = json.loads(output_of(*command))["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    assert [mount for mount in mounts if mount["type"] == "bind" and not Path(mount["source"]).exists()] == []

    file, worker = DEPLOY / "compose/stream-ingest.toml", services["worker"]
    assert set(re.findall(r"\$\{(\w+)\}", file.read_text())) == worker["environment"].keys()
    assert int(worker["stop_grace_period"].removesuffix("s")) > SHUTDOWN_SECONDS
    config = load_with_variables(file, monkeypatch)
    (table,) = config.tables
    assert {*table.topics, table.output_topic, config.rejects.topic} <= set(
        re.split(r"[\s;]", services["topics"]["command"][0])
    )
    assert config.kafka["bootstrap.servers"] in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]


def test_the_kubernetes_objects_build_and_fit_their_config(monkeypatch):
    command = [conda_program("kubectl"), "kustomize", DEPLOY / "kubernetes"]
    objects = list(yaml.safe_load_all(output_of(*command, env=os.environ | {"KUBECONFIG": os.devnull})))
    named = {(item["kind"], item["metadata"]["name"]): item for item in objects}
    workers = named["StatefulSet", named["ScaledObject", "stream-ingest"]["spec"]["scaleTargetRef"]["name"]]["spec"]
    assert ("Service", workers["serviceName"]) in named
    pod = workers["template"]["spec"]
    (container,) = pod["containers"]
    assert pod["terminationGracePeriodSeconds"] > SHUTDOWN_SECONDS

    maps = {volume["name"]: volume["configMap"]["name"] for volume in pod["volumes"] if "configMap" in volume}
    mounted = {
        f"{mount['mountPath']}/{name}"
        for mount in container["volumeMounts"]
        if mount["name"] in maps
        for name in named["ConfigMap", maps[mount["name"]]]["data"]
    }
    config = load_with_variables(DEPLOY / "kubernetes/stream-ingest.toml", monkeypatch)
    folder = re.findall(r"^WORKDIR (.+)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)[-1]
    assert mounted == {f"{folder}/stream-ingest.toml", *config.tables[0].transforms}
    assert config.metrics.listen == f"0.0.0.0:{container['ports'][0]['containerPort']}"
