"""`report` and `batch` against stock papermill and nbconvert, in one run: `python -m benchmarks.reports`."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from shutil import copytree

import psutil

from streamlens import shipped

from . import table
from .timing import RunFailed, once

REPORT_TARGET, BATCH_TARGET = 2, 10
STREAMLENS = [sys.executable, "-m", "streamlens"]
SAMPLES = sorted(path for path in shipped.sample_data().iterdir() if path.is_dir())


def stock(bundle: Path, output: Path) -> float:
    """Seconds for `papermill` and then `jupyter nbconvert`."""
    executed = str(output / "stock.ipynb")
    notebook = str(shipped.notebook("triage"))
    ran = once([sys.executable, "-m", "papermill", notebook, executed, "-p", "bundle", str(bundle)])
    exported = once([sys.executable, "-m", "jupyter", "nbconvert", "--to", "html", "--no-input", executed])
    return ran.seconds + exported.seconds


def report(bundle: Path, output: Path) -> float:
    return once([*STREAMLENS, "report", str(bundle), "-o", str(output / "report")]).seconds


def batch(bundles: list[Path], output: Path, jobs: int | None) -> tuple[float, list[tuple[float, int, float]]]:
    """Seconds for the batch, and samples of (seconds, reports written, megabytes of the process tree)."""
    command = [*STREAMLENS, "batch", *map(str, bundles), "-o", str(output), *(["--jobs", str(jobs)] if jobs else [])]
    output.mkdir()
    samples = []
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            written = sum(path.is_dir() for path in output.iterdir())
            samples.append((time.perf_counter() - began, written, _megabytes(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
    if process.returncode:
        raise RunFailed(f"batch exited {process.returncode}")
    return time.perf_counter() - began, samples


def _megabytes(pid: int) -> float:
    total = 0
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total / 1e6


def _compare(name: str, ours: float, theirs: float, target: int) -> None:
    ratio = theirs / ours
    table.row(name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{ratio:.1f}x", f"{target}x {table.verdict(ratio >= target)}")


def _show_memory(samples: list[tuple[float, int, float]]) -> None:
    table.heading("Time", "Reports written", "Peak resident memory of the process tree since the row above")
    step = -(-len(samples) // 10)
    for first in range(0, len(samples), step):
        part = samples[first : first + step]
        seconds, written, _ = part[-1]
        table.row(f"{seconds:.0f} s", written, f"{max(megabytes for *_, megabytes in part):,.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundles", type=int, default=32, help="size of the batch; 500 shows whether memory is flat")
    parser.add_argument("--jobs", type=int, help="as for `streamlens batch`")
    parser.add_argument("--repeats", type=int, default=2, help="runs of each single report; the best counts")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        table.heading("Run", "streamlens", "papermill + nbconvert", "Ratio", "Target")
        stock_s = {}
        for sample in SAMPLES:
            stock_s[sample] = min(stock(sample, home) for _ in range(given.repeats))
            ours = min(report(sample, home) for _ in range(given.repeats))
            _compare(f"report, {sample.name}", ours, stock_s[sample], REPORT_TARGET)
        originals = list(islice(cycle(SAMPLES), given.bundles))
        bundles = [copytree(sample, home / f"{sample.name}-{number}") for number, sample in enumerate(originals)]
        seconds, samples = batch(bundles, home / "batch", given.jobs)
        _compare(f"batch, {len(bundles)} bundles", seconds, sum(stock_s[one] for one in originals), BATCH_TARGET)
    print(f"\nThe batch is copies of the {len(SAMPLES)} samples. Stock was timed on each sample, not on each copy:")
    print("its figure for the batch is the sum of those times over the copies, as a loop would run them.")
    _show_memory(samples)


if __name__ == "__main__":
    main()
