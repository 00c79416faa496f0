"""When the scheduler's process was up and when it was down, as far as the files show."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from streamlens import words
from streamlens.diagnoses.scheduler_gaps.gaps import RAN, TRIED, Detector, Gap
from streamlens.diagnoses.timeline import NEVER, Row, Timeline, rows
from streamlens.diagnoses.verdict import Cited
from streamlens.scope import Scope

_BOOT_S = 15  # from a start to the first overdue run
_event = pl.col("event")


@dataclass
class Stretch:
    """A span of time, and the lines that bound it."""

    start: float
    end: float
    because: str
    rows: list[Cited]
    shown: bool


@dataclass
class Life:
    """The scheduler during one gap."""

    down: list[Stretch] = field(default_factory=list)
    up: list[Stretch] = field(default_factory=list)
    restarts: list[Row] = field(default_factory=list)
    """Its starts, stops and deaths."""


@dataclass
class Listing:
    """One `ps`."""

    row: Row
    processes: list[Row]

    @cached_property
    def own(self) -> list[Row]:
        """The scheduler's processes."""
        return [process for process in self.processes if process.own]

    @cached_property
    def by_pid(self) -> dict[int, Row]:
        """Every process."""
        return {process.pid: process for process in self.processes}


def started(process: Row) -> float | None:
    """When a listed process began."""
    return process.t - process.age_s if process.t is not None and process.age_s is not None else None


class Lives:
    """One scope's record of its processes."""

    def __init__(self, scope: Scope, detector: Detector) -> None:
        self._scope, self._detector = scope, detector
        processes = scope["processes"]
        self.changes = Timeline(
            processes.filter(_event.is_in(["start", "stop", "exit"]) & pl.col("own") | (_event == "boot"))
        )
        self.silenced = Timeline(processes.filter(_event == "log_resumed"))
        seen: dict[tuple[str, float | None], list[Row]] = defaultdict(list)
        for process in rows(processes.filter(_event == "seen")):
            seen[process.file, process.t].append(process)
        self.listings = [Listing(row, seen[row.file, row.t]) for row in rows(processes.filter(_event == "listed"))]
        self.listings.sort(key=lambda listing: listing.row.t or NEVER)
        ticks = detector.runs.filter(pl.col("outcome").is_in([*RAN, *TRIED]))
        self.ticks = Timeline(ticks.with_columns(on=pl.when(pl.col("instance").is_not_null()).then("host")), "on")

    @cached_property
    def _writers(self) -> tuple[set[str], set[tuple[str, str]]]:
        """The logs of scheduler instances, and which jobs each ran."""
        ran = self._detector.runs.select("log", "job").unique()
        waited = self._scope["locks"].filter(pl.col("guards") == "scheduler", pl.col("state") == "waiting")["log"]
        return {*ran["log"], *waited}, set(ran.rows())

    def speaks_for(self, row: Row, gap: Gap) -> bool:
        """A start or a stop speaks only for its own host, and for the instance that runs this job."""
        logs, ran = self._writers
        other_instance = self._scope.system.logs_starts and row.log in logs and (row.log, gap.before.job) not in ran
        host = gap.before.host if self._scope.system.shares_log else None
        return not (host and row.host and row.host != host) and not (other_instance and ran and not host)

    def listings_for(self, gap: Gap) -> list[Listing]:
        """Listings from the gap's start on. One with no time is taken to be from collection."""
        return [
            listing
            for listing in self.listings
            if (listing.row.t >= gap.start if listing.row.t else gap.end is None) and self._of_host(listing, gap)
        ]

    def _of_host(self, listing: Listing, gap: Gap) -> bool:
        """`ps` names no host. Among several, it speaks for the one that its path names."""
        return not gap.host or len(self._hosts) == 1 or gap.host in listing.row.file

    @cached_property
    def _hosts(self) -> list[str]:
        return self._detector.runs["host"].drop_nulls().unique().to_list()

    def during(self, gap: Gap) -> Life:
        """Walk through the gap's starts and stops. The scheduler was up at its start, having just run the job."""
        life = Life(
            restarts=[row for row in self.changes.between(gap.start - 1, gap.until) if self.speaks_for(row, gap)]
        )
        listings = self.listings_for(gap)
        for process in (process for listing in listings for process in listing.own):
            if (
                (begun := started(process))
                and gap.start - 60 < begun <= gap.until
                and not any(abs(begun - r.t) < 65 for r in life.restarts)
            ):
                life.restarts.append(Row(**vars(process) | {"event": "start", "t": max(begun, gap.start)}))
        life.restarts.sort(key=lambda row: row.t)
        boot = _BOOT_S if self._scope.system.catches_up else 0
        stop: Row | None = None
        alive = gap.start
        for row in life.restarts:
            if row.event in ("stop", "exit"):
                if stop is None and row.event == "stop":
                    life.up.append(
                        Stretch(
                            alive,
                            row.t,
                            f"it was up until it was stopped at {words.clock(row.t)}",
                            [(row, "the scheduler stops")],
                            False,
                        )
                    )
                stop = stop or row
            elif stop and row.event == "start":
                told = f"the scheduler stopped at {words.clock(stop.t)} and was started again at {words.clock(row.t)}"
                life.down.append(
                    Stretch(stop.t, row.t + boot, told, [(stop, "the scheduler stops"), (row, "it starts again")], True)
                )
                stop, alive = None, row.t
            elif not stop:
                since = max(alive, self._last_sign(gap, row.t - 2))
                told = f"the scheduler fell silent and a new one started at {words.clock(row.t)}, with no stop logged, as after a kill or a crash"
                life.down.append(Stretch(since, row.t + boot, told, [(row, "a new scheduler starts")], False))
                alive = row.t
        if stop:
            told = f"the scheduler stopped at {words.clock(stop.t)} and no start followed"
            life.down.append(Stretch(stop.t, gap.until, told, [(stop, "the scheduler stops")], gap.end is None))
        self._add_listings(life, listings, gap)
        self._add_quiet_record(life, gap)
        return life

    def _last_sign(self, gap: Gap, before: float) -> float:
        tick = self.ticks.last(gap.start, before, gap.host)
        return float(tick.t if tick else gap.start)

    def _add_listings(self, life: Life, listings: list[Listing], gap: Gap) -> None:
        for listing in listings:
            at = listing.row.t or gap.until
            for process in listing.own:
                cpu = f", using {process.cpu:g}% CPU" if process.cpu is not None else ""
                # With no start time, a listing speaks only for its own moment: the present, if the gap is still open.
                begun = started(process) or (gap.start if gap.end is None else at)
                told = f"the scheduler was alive as pid {process.pid}{cpu}"
                life.up.append(
                    Stretch(begun, at, told, [(process, f"the scheduler is alive{cpu}")], process.state == "suspended")
                )
            if (
                not listing.own
                and at <= gap.until
                and self._scope.system.process
                and not self.ticks.count(at, gap.until - 1, gap.host)
            ):
                since = max(
                    [self._last_sign(gap, at), *(row.t for row in life.restarts if row.t < at and row.event == "start")]
                )
                until = min((row.t for row in life.restarts if row.t > at), default=gap.until)
                told = f"no scheduler was among the processes listed at {words.clock(at)}"
                shown = listing.row.state == "whole" and len(listing.processes) > 1
                life.down.append(
                    Stretch(since, until, told, [(listing.row, "a process listing with no scheduler in it")], shown)
                )

    def _add_quiet_record(self, life: Life, gap: Gap) -> None:
        """A file that recorded the latest start, and went on through the gap without recording another."""
        if self.silenced.count(gap.start, gap.until):
            return
        earlier = (
            row
            for row in self.changes.between(-NEVER, gap.slots.first + 60, backwards=True)
            if self.speaks_for(row, gap)
        )
        start = next(earlier, None)
        if start and start.event == "start":
            ends = [
                self._detector.horizon.end_of_log(start.file),
                *(row.t for row in life.restarts if row.t > start.t + 5),
            ]
            if min(ends) == ends[0]:
                told = "no stop or new start of the scheduler is logged"
                life.up.append(Stretch(start.t, ends[0], told, [(start, "the scheduler's latest start")], False))
