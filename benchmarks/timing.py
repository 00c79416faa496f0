"""Wall time and peak memory of a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
SLOW = 10.0  # seconds; a run this long is not repeated


class RunFailed(Exception):
    """A command failed, or did not find what was planted."""


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def best_of(repeats: int, command: list[str]) -> Run:
    runs = [once(command)]
    while len(runs) < repeats and runs[0].seconds < SLOW:
        runs.append(once(command))
    return min(runs, key=lambda run: run.seconds)


def once(command: list[str]) -> Run:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, cwd=ROOT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise RunFailed(f"exit {process.returncode}: {last_line[:120]}")
        unit = 1 if sys.platform == "darwin" else 1024
        return Run(seconds, usage.ru_maxrss * unit / 1e6, output.read().decode(errors="replace"))
