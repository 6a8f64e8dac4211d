"""Feeds a deployment while faults strike, drains it, and says what is wrong."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.documents import save
from tests.soak.checker import find_problems
from tests.soak.faults import TIMEOUTS

EVERY_FAULT = ("kill", "scale", "freeze", "broker_restart", "store_outage", "registry_outage", "reload")


def configure(deployment, traffic, table=None, store=None, protocol="classic"):
    table, settings = dict(table or {}), {}
    if traffic.registry:
        table["transforms"] = [deployment.transform_file.name, save(deployment.folder, traffic.avro_transform()).name]
        settings["schema_registry"] = {"url": traffic.registry.url}
    rejects = {"flush_seconds": 1} | ({"url": store.new_url(), "options": store.options} if store else {})
    # Under Kafka 4's protocol the broker sets the session's length.
    kafka = TIMEOUTS | ({"consumer": {"group.protocol": protocol}} if protocol == "consumer" else {})
    deployment.configure(traffic.transform(), table, rejects=rejects, kafka=kafka, **settings)


def endure(fleet, faults, seconds, pause=(0.1, 0.6), say=lambda _: None):
    """`faults` names methods of the Fleet, and the traffic takes `seconds`. Returns the problems found."""
    deployment, traffic = fleet.deployment, fleet.traffic
    fleet.wait_until_ready()
    with ThreadPoolExecutor(1) as background:
        feeding = background.submit(traffic.feed, deployment.kafka.brokers, deployment.input_topic, seconds)
        for fault in faults:
            time.sleep(fleet.chance.uniform(*pause))
            fleet.inspect()
            say(f"{traffic.sent:>10,} rows sent: {fault}")
            getattr(fleet, fault)()
        feeding.result()
    fleet.stop()
    deployment.drain(timeout=300)
    return fleet.surprises + find_problems(deployment, traffic)
