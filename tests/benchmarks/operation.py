"""What an operator feels: latency, the cost of waiting, starting, scaling and restarting."""

import signal
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle, islice

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.benchmarks import topics
from tests.benchmarks.case import BASELINE, Counts
from tests.benchmarks.report import Wrong, expect, figure
from tests.benchmarks.rig import scratch
from tests.benchmarks.routes import try_files, via_run, write_files
from tests.benchmarks.stand import open_stand, watch
from tests.benchmarks.usage import Tree, run_command
from tests.benchmarks.workload import POOL_ROWS

_RATE = 20_000


def _pool(count=POOL_ROWS):
    return BASELINE.messages(BASELINE.rows(count))


def _started(stand):
    """A worker with the default settings, which has committed its first 200 rows."""
    stand.set_up()
    worker = stand.start()
    stand.feed(topics.Feeder(stand.kafka), _pool(200))
    stand.await_rows(worker, BASELINE.counts(200))
    return worker


def latency(rig):
    """At 20,000 rows/s, from the broker's append of a row to its arrival at a read_committed reader."""
    warm_up, total = rig.scaled(6) * _RATE, (rig.scaled(6) + rig.scaled(12)) * _RATE
    wanted = BASELINE.counts(200 + total)
    with open_stand(rig, BASELINE, {"message.timestamp.type": "LogAppendTime"}) as stand:
        worker, rows = _started(stand), cycle(_pool())
        feeder = topics.Feeder(stand.kafka, **{"linger.ms": 5})
        reading = {"group.id": "latency", "enable.auto.commit": False, "isolation.level": "read_committed"}
        reader = Consumer(stand.kafka.client_properties | reading | {"fetch.wait.max.ms": 10})
        reader.assign([TopicPartition(stand.output_topic, n, OFFSET_BEGINNING) for n in range(stand.partitions)])
        delays, sent, start, sending_seconds = [], 0, time.monotonic(), 0

        def step():
            nonlocal sent, sending_seconds
            if due := min(total, int((time.monotonic() - start) * _RATE)) - sent:
                feeder.send(stand.inputs[0], list(islice(rows, due)))
                sent, sending_seconds = sent + due, time.monotonic() - start
            arrived = reader.consume(5000, 0.005)
            now = time.time() * 1000
            delays.extend([now - message.timestamp()[1] for message in arrived])  # Rows keep their input's timestamp.
            return len(delays) >= wanted.published

        try:
            watch(worker, "every row had arrived", step, interval=0)
        finally:
            reader.close()
        feeder.flush()
        stand.check_output(wanted)
    percentiles = statistics.quantiles(delays[warm_up:], n=100)
    figure("latency: rate offered", total / sending_seconds, "rows/s")
    figure("latency: median", percentiles[49], "ms")
    figure("latency: p99", percentiles[98], "ms", at_most=300)


def idle(rig):
    """The CPU that a worker uses while no input comes."""
    with open_stand(rig, BASELINE) as stand:
        worker = _started(stand)
        tree = Tree(worker.pid)
        time.sleep(rig.scaled(2))
        start = tree.usage()
        time.sleep(rig.scaled(10))
        used = tree.usage().since(start)
        stand.feed(topics.Feeder(stand.kafka), _pool(200))  # A worker that had stopped listening would be cheap too.
        stand.await_rows(worker, BASELINE.counts(400))
        stand.check_output(BASELINE.counts(400))
    figure("idle: CPU", 100 * used.cpu / used.seconds, "% of a core", at_most=2)
    figure("idle: memory", used.mib, "MiB")


def startup(rig):
    """The median time of --help, and of try on one row."""
    with scratch() as folder:
        [transform] = BASELINE.write_transforms(folder)
        (folder / "row").write_bytes(BASELINE.file(BASELINE.rows(1)))
        helps = [run_command(folder, "--help") for _ in range(rig.scaled(7))]
        tries = [try_files(folder, transform, ["row"], Counts(1), subprocess.PIPE) for _ in helps]
    expect("--help lists the commands", b"Commands" in helps[0].stdout, True)
    expect("rows printed", tries[0].stdout.count(b"\n"), 1)
    for name, runs in (("--help", helps), ("try on one row", tries)):
        figure(f"startup: {name}", statistics.median(run.usage.seconds for run in runs), "s", at_most=0.3)


def scaling_run(rig):
    """Two workers against one. The broker needs a core too, so the target holds only with three or more."""
    longer = replace(BASELINE, size=3)
    one, two = (via_run(rig, longer, workers) for workers in (1, 2))
    figure("scaling: run", one.per_second, "rows/s")
    figure("scaling: run --workers 2", two.per_second, "rows/s")
    figure("scaling: two workers to one, beside the broker", two.per_second / one.per_second, "times", at_least=1.7)


def scaling_try(rig):
    """Two try processes at once against one, with no broker to crowd them."""
    with scratch() as folder, ThreadPoolExecutor(2) as threads:
        [transform] = BASELINE.write_transforms(folder)
        _, large = write_files(BASELINE, folder, 3 * rig.scale)

        def seconds(number):
            return try_files(folder, transform, *large, rejects=f"rejects-{number}").usage.seconds

        alone, together = seconds(0), max(threads.map(seconds, (1, 2)))
    figure("scaling: two try processes to one", 2 * alone / together, "times", at_least=1.7)


def restart(rig):
    """From a restart after kill -9, under steady input, until rows are committed again."""
    with open_stand(rig, BASELINE) as stand:
        worker, feeder, rows = _started(stand), topics.Feeder(stand.kafka, **{"linger.ms": 5}), _pool(200)
        sent, waits = 200, []

        def position():
            return topics.group_offsets(stand.kafka, stand.group, stand.inputs[0])

        def feed_until_past(mark):
            def step():
                nonlocal sent
                stand.feed(feeder, rows)
                sent += len(rows)
                return position() > mark

            watch(worker, "rows flowed", step)

        for _ in range(rig.scaled(3)):
            feed_until_past(position() + 2000)
            if worker.stop(signal.SIGKILL) != -signal.SIGKILL:
                raise Wrong(f"the worker had already ended:\n{worker.log()[-3000:]}")
            # Only the new worker can commit past what was sent to the old one.
            start, worker = time.monotonic(), stand.start()
            feed_until_past(sent)
            waits.append(time.monotonic() - start)
        watch(worker, "every row was committed", lambda: position() == sent)
        worker.stop()
        stand.check_output(BASELINE.counts(sent))
    figure(f"restart: until caught up, worst of {len(waits)}", max(waits), "s", at_most=10)
