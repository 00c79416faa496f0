"""`batch`: a report for each bundle, and a summary across them."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from streamlens.errors import StreamlensError
from streamlens.options import Options, seconds
from streamlens.paths import PathLike, Paths, as_paths, expand
from streamlens.reports import cluster, runners
from streamlens.reports.task import Rendered, Task, publish, read_notebook
from streamlens.views.fleet import to_index
from streamlens.views.junit import to_junit
from streamlens.views.summary import Summary

_PACKING = re.compile(r"(\.(zip|tar|tgz|gz|bz2|xz|zst))+$", re.IGNORECASE)


def batch(
    bundles: Paths,
    output: PathLike,
    notebook: PathLike = "triage",
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout: str | float | None = "10m",
    on_done: Callable[[Summary, int], object] | None = None,
    **options: Any,
) -> list[Summary]:
    """Write `output/<bundle name>/` for each bundle, with `index.html` and `junit.xml` beside them.

    A bundle that fails is returned with its `error`. `on_done` is told of each as it ends, and how many there are.
    """
    given = Options.of(**options).given()
    name, source = read_notebook(notebook)
    timeout_s = None if timeout is None else seconds("timeout", re.sub(r"^([\d.]+)$", r"\1s", str(timeout)))
    paths = _each(as_paths(bundles), Path(output))
    if scheduler and "formats" in given:
        given["formats"] = [os.path.abspath(path) for path in given["formats"]]
    tasks = [
        Task(
            label,
            (os.path.abspath(path) if scheduler else path,),
            given,
            name,
            source,
            None if scheduler else os.getcwd(),
            timeout_s,
        )
        for label, path in zip(_names(paths, options), paths, strict=True)
    ]
    publish(Path(output), {})
    pool, summaries = uuid4().hex, {}
    needed = [path for task in tasks for path in task.paths if os.path.exists(path)] + given.get("formats", [])
    with cluster.executor(scheduler, pool, needed) if scheduler else _threads(jobs, pool) as executor:
        futures = {executor.submit(runners.run, pool, task): task for task in tasks}
        for future in as_completed(futures):
            task = futures.pop(future)  # a finished future holds its report's bytes
            lost = future.exception()
            rendered = (
                Rendered(Summary(task.name, error=f"its worker was lost ({type(lost).__name__})"))
                if lost
                else future.result()
            )
            if rendered.files:
                publish(Path(output, task.name), rendered.files)
            summaries[task.name] = rendered.summary
            if on_done:
                on_done(rendered.summary, len(tasks))
    ordered = [summaries[task.name] for task in tasks]
    publish(Path(output), {"index.html": to_index(ordered).encode(), "junit.xml": to_junit(ordered).encode()})
    return ordered


@contextmanager
def _threads(jobs: int | None, pool: str) -> Iterator[Executor]:
    """Each thread only waits on a runner process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    executor = ThreadPoolExecutor(jobs or min(cores, 8))
    try:
        yield executor
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        runners.dismiss(pool)


def _each(texts: list[str], output: Path) -> list[str]:
    """One path for each bundle. One that is missing stays in, to fail by name."""
    paths: dict[Path, str] = {}
    for text in texts:
        if text == "-":
            raise StreamlensError("a batch cannot read standard input")
        try:
            found = sorted(expand(text))
        except StreamlensError:
            found = [Path(text)]
        paths |= {path.resolve(): str(path) for path in found if path.resolve() != output.resolve()}
    if not paths:
        raise StreamlensError("no bundle was given")
    return list(paths.values())


def _names(paths: Sequence[str], options: dict[str, Any]) -> list[str]:
    """A folder name for each bundle: distinct even where case is ignored, and with no secret in it."""
    from streamlens.redaction import Redactor

    names = [_PACKING.sub("", Path(path).resolve().name).encode(errors="replace").decode() for path in paths]
    key = repr([(os.path.abspath(path), os.stat(path).st_ino) for path in sorted(paths) if os.path.exists(path)])
    taken = {"index.html", "junit.xml"}
    distinct = []
    for name in Redactor(Options.of(**options), key.encode(errors="replace")).texts(names):
        name = re.sub(r'[\x00-\x1f<>:"\\|?*]', "_", name).strip(". ") or "bundle"
        candidate, number = name, 1
        while candidate.lower() in taken:
            number += 1
            candidate = f"{name}-{number}"
        taken.add(candidate.lower())
        distinct.append(candidate)
    return distinct
