"""Cases side by side with plain JSON through the same command."""

from tests.benchmarks.case import BASELINE
from tests.benchmarks.report import line, verdict
from tests.benchmarks.routes import ROUTES

_HEADING = "{:<22}{:>12}{:>12}{:>7}{:>9}{:>10}"


class Comparison:
    def __init__(self, rig, via):
        self._rig, self._via = rig, via
        self._baseline = None

    def heading(self):
        line(_HEADING.format(f"via {self._via}", "rows/CPU-s", "rows/s", "MiB", "to json", "target"))

    def show(self, case):
        if self._baseline is None:
            if self._via == "run":
                ROUTES[self._via](self._rig, BASELINE)  # For the broker's compiler.
            self._baseline = ROUTES[self._via](self._rig, BASELINE)
            self._print(BASELINE, self._baseline)
        if case is BASELINE:
            return
        if (case.needs_kafka and self._via in ("try", "ingest")) or (case.tables > 1 and self._via == "replay"):
            line(f"{case.name:<22}does not apply to {self._via}")
        else:
            self._print(case, ROUTES[self._via](self._rig, case))

    def _print(self, case, result):
        ratio = result.per_cpu_second * case.values / (self._baseline.per_cpu_second * BASELINE.values)
        if self._via == "replay":
            judged = verdict(result.per_second, at_least=30_000)
        else:
            judged = verdict(ratio, at_least=case.target)
        rates = f"{result.per_cpu_second:>12,.0f}{result.per_second:>12,.0f}"
        note = "  (per value)" if case.values != BASELINE.values else ""
        line(f"{case.name:<22}{rates}{result.usage.mib:>7,.0f}{ratio:>9.2f}{judged}{note}")
