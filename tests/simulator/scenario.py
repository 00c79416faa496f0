"""What a model knows to be true of the bundle that it wrote. Times are seconds since the epoch."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Expected:
    """One finding that ought to be reported."""

    diagnosis: str
    subject: str
    cause: str
    start: float
    end: float | None
    count: int = 1
    optional: bool = False  # borderline, or leaves no trace in the files: neither missed nor a false alarm
    also_fair: tuple[str, ...] = ()  # other true names of the same cause
    nameless: bool = False  # the files do not name the subject, so any subject will do


class Truth(NamedTuple):
    options: dict
    expected: list[Expected]
    job_days: float = 0.0


@dataclass(frozen=True)
class Scenario:
    kind: str
    options: dict
    expected: list[Expected]
    job_days: float
    seed: int = 0


def gap(job: str, cause: str, start: float, end: float | None, **details) -> Expected:
    return Expected("scheduler_gap", job, cause, start, end, **details)


def long_wait(job: str, cause: str, start: float, end: float | None, intervals: float, **details) -> list[Expected]:
    """The gap, if any, in a wait of so many intervals, for a scheduler that counts each interval from the last run.

    A whole slot is lost at two intervals. Such a scheduler has no fixed grid, so waits close to two are borderline.
    """
    if intervals < 1.9:
        return []
    optional = details.pop("optional", False) or intervals < 2.2
    return [gap(job, cause, start, end, optional=optional, **details)]


def quarantine(subject: str, cause: str, at: float, **details) -> Expected:
    return Expected("quarantine", subject, cause, at, at, **details)


def episode(subject: str, cause: str, commits: list[tuple[float, float | None]], **details) -> Expected:
    """One finding for the commits, each a (submitted, settled) pair, that one fault held up."""
    starts, ends = zip(*commits, strict=True)
    end = None if None in ends else max(ends)
    return Expected("commit_budget", subject, cause, min(starts), end, len(commits), **details)
