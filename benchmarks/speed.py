"""Time streamlens beside other log tools on large seeded inputs: python -m benchmarks.speed"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from . import peers
from .inputs import FULL_SIZE, HEADLINE, INPUTS, WIDE, Input
from .table import heading, row, verdict
from .timing import ROOT, Run, RunFailed, best_of

STREAMLENS = str(Path(sys.executable).with_name("streamlens"))
NOTEBOOKS = {"scheduler_gap": "scheduler_gaps", "quarantine": "quarantines", "commit_budget": "commit_budgets"}
PEER_TITLES = {"pgbadger": "pgBadger -j2", "duckdb": "DuckDB", "polars": "bare polars literal scan"}
LIBRARY = """
import json, sys, streamlens
print(json.dumps(streamlens.diagnose(streamlens.load(sys.argv[1], **json.loads(sys.argv[2]))).to_dict()))
"""

Cell = Run | str  # a measurement, or why there is none


@dataclass
class Bench:
    cache: Path
    scratch: Path
    lines: int
    repeats: int
    failures: list[str] = field(default_factory=list)

    def diagnose(self, log: Input, lines: int | None = None) -> Cell:
        bundle = log.make(self.cache, lines or self.lines)
        return self._ours(log, [STREAMLENS, "diagnose", str(bundle), "--format", "json", *_flags(log, bundle)])

    def library(self, log: Input) -> Cell:
        bundle = log.make(self.cache, self.lines)
        return self._ours(log, [sys.executable, "-c", LIBRARY, str(bundle), json.dumps(log.options(bundle))])

    def report(self, log: Input, notebook: str) -> Cell:
        bundle, out = log.make(self.cache, self.lines), self.scratch / f"{log.name}-{notebook}"
        command = [STREAMLENS, "report", str(bundle), "-o", str(out), "--notebook", notebook, *_flags(log, bundle)]
        return self._ours(log, command, lambda _: (out / "findings.json").read_text(encoding="utf-8"), repeats=1)

    def peer(self, tool: str, log: Input) -> Cell:
        if not peers.applies(tool, log.name):
            return ""
        command = peers.command(tool, log.name, log.make(self.cache, self.lines) / log.file, self.scratch)
        if command is None:
            return "not installed"
        run = self.time(command)
        return run if isinstance(run, str) or run.output.strip() else self._fail(f"{tool} listed nothing")

    def time(self, command: list[str], repeats: int | None = None) -> Cell:
        try:
            return best_of(repeats or self.repeats, command)
        except (RunFailed, OSError) as error:
            return self._fail(str(error))

    def size(self, log: Input) -> str:
        files = (path for path in log.make(self.cache, self.lines).rglob("*") if path.is_file())
        return f"{sum(path.stat().st_size for path in files) / 1e6:,.0f} MB"

    def _ours(
        self, log: Input, command: list[str], result: Callable[[Run], str] = lambda run: run.output, repeats: int = 0
    ) -> Cell:
        run = self.time(command, repeats)
        if isinstance(run, Run) and not log.planted.among(json.loads(result(run))["findings"]):
            return self._fail(f"the planted incident was not found ({run})")
        return run

    def _fail(self, reason: str) -> str:
        self.failures.append(reason)
        return f"**failed**: {reason}"


def compare(bench: Bench, logs: list[Input], tools: list[str]) -> None:
    heading("Log", "Size", "streamlens", *(PEER_TITLES.get(tool, tool) for tool in tools))
    results = []
    for log in logs:
        ours, theirs = bench.diagnose(log), {tool: bench.peer(tool, log) for tool in tools}
        row(log.name, bench.size(log), ours, *theirs.values())
        results.append((log, ours, theirs))
    heading(
        "Log",
        "Speed over the faster of lnav and pandas (at least 2x)",
        "Time over DuckDB's (at most 3x)",
        "Peak memory (at most 600 MB)",
        "Time over that for a tenth of the lines (at most 12x)",
    )
    for log, ours, theirs in results:
        rivals = (theirs[tool] for tool in ("lnav", "pandas") if isinstance(theirs[tool], Run))
        fastest = min(rivals, key=lambda run: run.seconds, default="")
        tenth = bench.diagnose(log, bench.lines // 10)
        row(
            log.name,
            _ratio(fastest, ours, lambda ratio: ratio >= 2),
            _ratio(ours, theirs["duckdb"], lambda ratio: ratio <= 3),
            f"{ours.megabytes:,.0f} MB, {verdict(ours.megabytes <= 600)}" if isinstance(ours, Run) else "not measured",
            f"{_ratio(ours, tenth, lambda ratio: ratio <= 12)} (a tenth: {tenth})",
        )


def start_up(bench: Bench) -> None:
    repeats = 3 * bench.repeats
    ours = bench.time([STREAMLENS, "diagnose", str(ROOT / "sample_data/scheduler_gap"), "--format", "json"], repeats)
    floor = bench.time([sys.executable, "-c", "import polars"], repeats)
    heading("`diagnose` on a small bundle", '`python -c "import polars"`', "Ratio (at most 2x)")
    row(ours, floor, _ratio(ours, floor, lambda ratio: ratio <= 2))


def survey(bench: Bench, logs: list[Input]) -> None:
    heading("Input", "Size", "Command", "Library", "Report: triage", "Report: its diagnosis")
    for log in logs:
        ours = bench.diagnose(log), bench.library(log)
        reports = (bench.report(log, notebook) for notebook in ("triage", NOTEBOOKS[log.planted.diagnosis]))
        row(log.name, bench.size(log), *ours, *reports)


def _ratio(top: Cell, bottom: Cell, meets: Callable[[float], bool]) -> str:
    if isinstance(top, str) or isinstance(bottom, str):
        return "not measured"
    ratio = top.seconds / bottom.seconds
    return f"{ratio:.1f}x, {verdict(meets(ratio))}"


def _flags(log: Input, bundle: Path) -> list[str]:
    return [word for name, value in log.options(bundle).items() for word in (f"--{name}", value)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=FULL_SIZE)
    parser.add_argument("--only", action="append", choices=INPUTS, metavar="NAME", help=f"any of {', '.join(INPUTS)}")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep the inputs here for later runs")
    parser.add_argument("--wide", action="store_true", help="time the other inputs: command, library and notebooks")
    parser.add_argument("--pgbadger", action="store_true", help="time pgBadger too, which takes minutes")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the best of")
    options = parser.parse_args()
    if options.lines < 10_000:
        parser.error("--lines must be at least 10000")
    logs = [INPUTS[name] for name in options.only] if options.only else list(WIDE if options.wide else HEADLINE)
    compared = [] if options.wide else [log for log in logs if log in HEADLINE]
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((options.cache or Path(scratch)).resolve(), Path(scratch), options.lines, options.repeats)
        if compared:
            compare(bench, compared, [tool for tool in peers.TOOLS if tool != "pgbadger" or options.pgbadger])
        if others := [log for log in logs if log not in compared]:
            survey(bench, others)
        if not options.only and not options.wide:
            start_up(bench)
    return int(bool(bench.failures))


if __name__ == "__main__":
    sys.exit(main())
