"""Holds a deployment's output, rejects, files and run history against the traffic it was fed."""

import json
from collections import Counter

import psycopg

from tests.soak.traffic import KEYS


def find_problems(deployment, traffic):
    fates = {n: fate for n in range(traffic.rows) if (fate := traffic.fate(n))}
    rejected = {n for n, (outcome, _) in fates.items() if outcome == "rejected"}
    records = [(json.loads(record["raw"])["n"], record["outcome"], record["code"]) for record in deployment.rejects()]
    filed = [row["n"] for file in deployment.files().values() for row in file["data"]]
    return [
        *_row_problems(_published(deployment), traffic.rows, rejected),
        *_differences("rejects topic", records, [(n, *fate) for n, fate in fates.items()]),
        *_differences("reject files", filed, rejected),
        *_count_problems(deployment, traffic.rows, len(rejected), len(fates) - len(rejected)),
    ]


def _published(deployment):
    """Row numbers, in the order they were written."""
    if target := deployment.settings["tables"][0].get("postgres"):
        with psycopg.connect(target["url"]) as database:
            yield from (n for (n,) in database.execute("SELECT n FROM events ORDER BY arrival"))
    else:
        yield from (json.loads(message.value())["n"] for message in deployment.kafka.stream(deployment.output_topic))


def _row_problems(numbers, rows, rejected):
    seen, latest, disordered = bytearray(rows), [-1] * KEYS, []
    for n in numbers:
        if not seen[n] and n < latest[n % KEYS]:
            disordered.append(n)
        seen[n], latest[n % KEYS] = min(seen[n] + 1, 2), n
    yield from _report("output", "out of order", disordered)
    yield from _report("output", "lost", [n for n, count in enumerate(seen) if not count and n not in rejected])
    yield from _report("output", "doubled", [n for n, count in enumerate(seen) if count > 1])
    yield from _report("output", "published though bad", [n for n in rejected if seen[n]])


def _differences(where, found, expected):
    found, expected = Counter(found), Counter(expected)
    yield from _report(where, "lost", list(expected - found))
    yield from _report(where, "doubled or unexpected", list(found - expected))


def _count_problems(deployment, rows, rejected, nulled):
    instances = [json.loads(line) for line in deployment.cli("runs", "--json").stdout.splitlines()]
    expected = {"processed": rows, "published": rows - rejected, "rejected": rejected, "nulled": nulled}
    for name, count in expected.items():
        if (total := sum(instance[name] for instance in instances)) != count:
            yield f"run history: {name} is {total}, not {count}"


def _report(where, what, examples):
    if examples:
        yield f"{where}: {len(examples)} {what}, such as {examples[:3]}"
