"""Seeded models of schedulers, strike counters and commit loops that write their logs in the real formats.

Each model follows its system's documented behaviour and records what it really did, so the truth is known even where
the files cannot show it.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

from . import act, apscheduler, bullmq, celery, cezar, cron, harper, postgres
from .scenario import Expected, Scenario, Truth

__all__ = ["KINDS", "Expected", "Scenario", "kind_of", "simulate"]

KINDS: dict[str, Callable[[Random, Path], Truth]] = {
    f"{model.__name__.rpartition('.')[2]}-{story}": partial(model.simulate, story)
    for model in (cezar, cron, apscheduler, celery, act, bullmq, harper, postgres)
    for story in model.STORIES
}


def kind_of(seed: int) -> str:
    """Consecutive seeds go through every kind in turn."""
    return list(KINDS)[seed % len(KINDS)]


def simulate(seed: int, folder: Path) -> Scenario:
    """Write this seed's bundle into `folder`, and return what a perfect diagnosis would say of it."""
    kind = kind_of(seed)
    folder.mkdir(parents=True, exist_ok=True)
    truth = KINDS[kind](Random(seed), folder)
    return Scenario(kind, truth.options, truth.expected, truth.job_days, seed)
