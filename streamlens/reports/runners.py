"""Warm processes that make reports. One that hangs or dies costs only the report that it was making."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from streamlens import words
from streamlens.reports.task import Rendered, Task
from streamlens.views.summary import Summary

_TASKS_EACH = 100  # then a runner is replaced, so that memory stays flat whatever a library leaks


class Runner:
    """One process, with a temporary folder that goes when it does."""

    def __init__(self) -> None:
        self._folder = tempfile.mkdtemp(prefix="streamlens-")
        settings = {
            "TMPDIR": self._folder,
            "IPYTHONDIR": self._folder,
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        }
        with open(Path(self._folder, "stderr"), "wb") as errors:
            self._process = subprocess.Popen(
                # -P: a file in the working folder, which may be a customer's bundle, is never imported.
                [sys.executable, "-P", "-m", "streamlens.reports.serving", self._folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=os.environ | settings,
                start_new_session=True,
            )
        self._tasks = 0

    @property
    def usable(self) -> bool:
        """Whether it can take another task."""
        return self._process.poll() is None and self._tasks < _TASKS_EACH

    def run(self, task: Task) -> Rendered:
        """The report, or why there is none. Start-up does not count against the timeout."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        late = threading.Event()

        def give_up() -> None:
            late.set()
            self._kill()

        timer = threading.Timer(task.timeout_s or threading.TIMEOUT_MAX, give_up)
        timer.daemon = True
        try:
            if not self._tasks:
                pickle.load(replies)
            self._tasks += 1
            timer.start()
            pickle.dump(task, requests)
            requests.flush()
            rendered: Rendered = pickle.load(replies)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            why = f"no result within {words.duration(task.timeout_s or 0)}" if late.is_set() else self._last_words()
            rendered = Rendered(Summary(task.name, error=why), status=2)
        finally:
            timer.cancel()
        if rendered.status and (late.is_set() or self._process.poll() is not None):
            self._tasks = _TASKS_EACH
        return rendered

    def close(self) -> None:
        """End the process and all that it started."""
        self._kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                pipe.close()  # type: ignore[union-attr]
        shutil.rmtree(self._folder, ignore_errors=True)

    def _kill(self) -> None:
        if self._process.returncode is None:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL) if os.name == "posix" else self._process.kill()

    def _last_words(self) -> str:
        status = self._process.wait()
        if status < 0:
            return f"its process was killed by signal {-status}" + (", as for lack of memory" if status == -9 else "")
        kinds = []
        with suppress(OSError):  # only the error's type is repeated, since its message may quote the bundle
            lines = Path(self._folder, "stderr").read_text(errors="replace").splitlines()
            kinds = [line.split(":")[0] for line in lines if line.split(":")[0].endswith(("Error", "Exception"))]
        return f"its process ended with status {status}" + (f" ({kinds[-1]})" if kinds else "")


_lock = threading.Lock()
_idle: dict[str, list[Runner]] = defaultdict(list)
_busy: dict[str, set[Runner]] = defaultdict(set)
_dismissed: set[str] = set()


def run(pool: str, task: Task) -> Rendered:
    """Make one report on a runner of this pool. This is the task that threads and Dask workers alike are given."""
    with _lock:
        if pool in _dismissed:
            return Rendered(Summary(task.name, error="the run was stopped"), status=2)
        runner = _idle[pool].pop() if _idle[pool] else Runner()
        if not runner.usable:
            runner.close()
            runner = Runner()
        _busy[pool].add(runner)
    rendered = runner.run(task)
    with _lock:
        if pool not in _dismissed:
            _busy[pool].discard(runner)
            _idle[pool].append(runner)
    return rendered


def dismiss(pool: str) -> None:
    """End every runner of this pool, busy or not."""
    with _lock:
        _dismissed.add(pool)
        runners = [*_idle.pop(pool, ()), *_busy.pop(pool, ())]
    for runner in runners:
        runner.close()
