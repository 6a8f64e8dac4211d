"""One job's input on a broker, and one contender's run through it."""

import signal
import sys
from dataclasses import replace

import zstandard

from tests.benchmarks import topics, workload
from tests.benchmarks.case import BASELINE, json_lines
from tests.benchmarks.peers import floor, outputs
from tests.benchmarks.report import expect
from tests.benchmarks.rig import scratch
from tests.benchmarks.routes import Result
from tests.benchmarks.stand import watch
from tests.benchmarks.usage import Tree
from tests.services import Deployment, Process
from tests.services.process import ROOT

_PACKED = 500
_POOL_ROWS = 100_000
# The stretch of a run that is measured. Before it compilers warm up, and after it the prefetched input runs out.
_STEADY = (0.4, 0.97)


class Race:
    def __init__(self, kafka, job, rows):
        self._kafka, self._job = kafka, job
        pool = min(_POOL_ROWS, max(1, rows // _PACKED) * _PACKED)
        repeats = max(1, round(rows / pool))
        case = BASELINE
        if job == "packed":
            case = replace(case, per_message=_PACKED, encode=lambda rows: zstandard.compress(json_lines(rows)))
        clean = workload.clean_rows(pool)
        messages = case.messages(workload.spoil(clean, case.bad))
        good = (row for number, row in enumerate(clean) if not workload.is_spoiled(number, case.bad))
        self._expected = outputs.expected(map(workload.typed, good), repeats)
        self.counts = case.counts(pool).times(repeats)
        self._messages = len(messages) * repeats
        self._input = kafka.topic("raw", topics.PARTITIONS)
        feeder = topics.Feeder(kafka)
        for _ in range(repeats):
            feeder.send(self._input, messages)
        feeder.flush()

    def run_product(self):
        with scratch() as folder, Deployment(self._kafka, folder, topics.PARTITIONS) as deployment:
            table = {"topics": [self._input], "rows_per_message": _PACKED if self._job == "packed" else None}
            worker = deployment.configure(workload.transform(), table).start()
            result = self._measure(worker, deployment)
            expect("its exit code", worker.stop(), 0)
            expect(
                "rejects in files", sum(len(file["data"]) for file in deployment.files().values()), self.counts.rejected
            )
            self._check(deployment)
        return result

    def run_peer(self, command, keeps_rejects):
        with scratch() as folder:
            names = Deployment(self._kafka, folder, topics.PARTITIONS)
            arguments = [self._job, self._kafka.brokers, names.group, self._input, names.output_topic]
            arguments += [names.rejects_topic, str(workload.MAX_AGE_DAYS)]
            process = Process([*command, *arguments], folder / "log", cwd=folder)
            try:
                result = self._measure(process, names)
            finally:
                process.stop(signal.SIGKILL)
            if keeps_rejects:
                expect("rejects", topics.count_messages(self._kafka, [names.rejects_topic]), self.counts.rejected)
            self._check(names)
        return result

    def run_floor(self, step):
        with scratch() as folder:
            names = Deployment(self._kafka, folder, topics.PARTITIONS)
            names.configure(workload.transform(), {"topics": [self._input]})
            command = [sys.executable, "-m", floor.__name__, names.config_file, step]
            process = Process(command, folder / "log", cwd=ROOT)
            try:
                result = self._measure(process, names)
            finally:
                process.stop(signal.SIGKILL)
            expected = self.counts.published if step == "transform" else self.counts.rows
            expect("messages", topics.count_messages(self._kafka, [names.output_topic]), expected)
            topics.delete(self._kafka, [names.input_topic, names.output_topic, names.rejects_topic])
        return result

    def _check(self, names):
        outputs.check(self._kafka, names.output_topic, self._expected, self._job == "packed")
        topics.delete(self._kafka, [names.input_topic, names.output_topic, names.rejects_topic])

    def _measure(self, process, names):
        """Returns the result, and whether the run was long enough to leave its warm-up out."""
        kafka, output, tree = self._kafka, [names.output_topic], Tree(process.pid)
        samples = [(0, tree.usage())]

        def has_finished():
            samples.append((written := topics.end_offsets(kafka, output), tree.usage()))
            return (
                0 < written == samples[-2][0]
                and topics.group_offsets(kafka, names.group, self._input) == self._messages
                and topics.end_offsets(kafka, output, committed=True) == topics.end_offsets(kafka, output)
            )

        watch(process, "all its input was committed", has_finished, interval=0.1, seconds=1200)
        # Progress is the share of the last offset, which spreads the transactions' markers evenly over the rows.
        end, whole = samples[-1]
        steady = [(offset, usage) for offset, usage in samples if _STEADY[0] <= offset / end <= _STEADY[1]]
        is_steady = bool(steady) and steady[-1][0] > steady[0][0]
        (first, start), *_, (last, stop) = steady if is_steady else samples
        return Result(self.counts.rows * (last - first) / end, stop.since(start)._replace(mib=whole.mib)), is_steady
