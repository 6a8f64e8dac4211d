"""Cases side by side with plain JSON through the same command."""

from statistics import median

from tests.benchmarks.case import BASELINE
from tests.benchmarks.report import line, verdict
from tests.benchmarks.routes import ROUTES

_HEADING = "{:<22}{:>12}{:>12}{:>7}{:>9}{:>10}"


class Comparison:
    def __init__(self, rig, via, runs):
        """With several `runs`, each is set against a run of plain JSON just before it, since machines drift."""
        self._rig, self._via, self._runs = rig, via, runs
        self._baseline = None

    def heading(self):
        line(_HEADING.format(f"via {self._via}", "rows/CPU-s", "rows/s", "MiB", "to json", "target"))

    def show(self, case):
        if self._baseline is None:
            if self._via == "run":
                self._run(BASELINE)  # For the broker's compiler.
            self._baseline = self._run(BASELINE)
            self._print(BASELINE, [(self._baseline, self._baseline)])
        if case is BASELINE:
            return
        if (case.needs_kafka and self._via in ("try", "ingest")) or (case.tables > 1 and self._via == "replay"):
            line(f"{case.name:<22}does not apply to {self._via}")
        elif self._runs == 1:
            self._print(case, [(self._baseline, self._run(case))])
        else:
            self._print(case, [(self._run(BASELINE), self._run(case)) for _ in range(self._runs)])

    def _run(self, case):
        return ROUTES[self._via](self._rig, case)

    def _print(self, case, pairs):
        results = [result for _, result in pairs]
        ratios = [own.per_cpu_second * case.values / (base.per_cpu_second * BASELINE.values) for base, own in pairs]
        ratio, per_second = median(ratios), median(result.per_second for result in results)
        measure, target = (per_second, 30_000) if self._via == "replay" else (ratio, case.target)
        judged = verdict(measure, at_least=target)
        rates = f"{median(result.per_cpu_second for result in results):>12,.0f}{per_second:>12,.0f}"
        note = "  (per value)" if case.values != BASELINE.values else ""
        note += f"  {min(ratios):.2f} to {max(ratios):.2f}" if len(pairs) > 1 else ""
        line(f"{case.name:<22}{rates}{max(result.usage.mib for result in results):>7,.0f}{ratio:>9.2f}{judged}{note}")
