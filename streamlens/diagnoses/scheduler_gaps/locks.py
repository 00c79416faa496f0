"""Which lock, if any, stood in a gap's way, and whether its holder was alive."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from streamlens import words
from streamlens.diagnoses.scheduler_gaps.gaps import RAN, Detector, Gap
from streamlens.diagnoses.scheduler_gaps.launches import squash
from streamlens.diagnoses.scheduler_gaps.life import Life, Lives, started
from streamlens.diagnoses.timeline import NEVER, Row, Timeline, rows
from streamlens.diagnoses.verdict import Cited
from streamlens.scope import Scope

MOST = 0.5
"""A cause must account for at least this much of a gap."""
_TAKEOVER_S = 20  # how long after a lock's expiry work may resume and still be put down to it

DEAD, ALIVE, ITSELF = "dead", "alive", "itself"


@dataclass
class Lock:
    """A lock that was held through most of a gap."""

    name: str
    since: float
    until: float
    because: str
    rows: list[Cited]
    seen: bool
    """A line shows the lock. Otherwise only the timing of the resumption suggests it."""
    needed: bool = True
    """The job needs it. Otherwise the job only waits behind one that does."""
    pid: int | None = None
    path: str | None = None
    of_job: bool = False
    """It guards one job, not the scheduler."""
    holder: str | None = None
    holder_shown: bool = False
    holder_because: str = ""
    restart: float | None = None
    expiry_s: float | None = None

    def settle(self, holder: str, because: str, *cited: Cited, shown: bool) -> "Lock":
        """Record what became of the holder."""
        self.holder, self.holder_because, self.holder_shown = holder, because, shown and self.seen
        self.rows += cited
        return self


class Locks:
    """One scope's record of its locks."""

    def __init__(self, scope: Scope, detector: Detector, lives: Lives, guards: pl.DataFrame) -> None:
        self._scope, self._detector, self._lives = scope, detector, lives
        locks = scope["locks"]
        self._files = rows(locks.filter(pl.col("state") == "held"))
        self._guards = Timeline(guards, "job", "state")
        self._shared = Timeline(locks.filter(pl.col("guards") == "scheduler"), "state")
        self._undated = rows(
            locks.filter(pl.col("guards") == "scheduler", pl.col("state") == "blocked", pl.col("ts").is_null()).head(1)
        )
        self._expiry = scope.setting("lock_expiry_s")
        self._poll = scope.setting("lock_poll_s")
        self._all_beats = Timeline(detector.runs.filter(pl.col("outcome").is_in(RAN)))
        self._skips = Timeline(detector.runs.filter(pl.col("outcome") == "blocked"))

    def in_the_way(self, gap: Gap, life: Life, others_ran: bool, down: bool) -> Lock | None:
        """The first that applies: lines of refusal, a wait, a lock file, or a resumption just at a lock's expiry."""
        lock = self._refused_runs(gap)
        if not others_ran:
            lock = lock or self._refused_starts(gap)
            lock = lock or (None if down else self._waited_for(gap))
            lock = lock or (None if down else self._lock_file(gap) or self._taken_over(gap, life))
        if lock is None:
            return None
        lock.restart = next((row.t for row in life.restarts if row.event == "start" and row.t >= lock.since - 60), None)
        return lock if lock.holder else self._with_holder(lock, gap, life)

    def _refused_runs(self, gap: Gap) -> Lock | None:
        refusals = gap.tries.get("blocked")
        if not refusals or gap.share((refusals[0].t - gap.step, refusals[-1].t + gap.step)) < MOST:
            return None
        first, name = refusals[0], gap.before.lock or gap.before.job
        guard = self._guards.first(first.t - 1, gap.until, first.job, "blocked")
        file = next(
            (
                f
                for f in self._files
                if squash(f.lock) in (squash(name), guard and squash(guard.path)) and (f.t or 0) <= first.t
            ),
            None,
        )
        if file and file.t and file.t < gap.start - gap.step:
            file = None
        cited: list[Cited] = [(guard or first, "a run is refused"), (file, "the lock")]
        cited.append((self._guards.last(first.t, gap.until, first.job, "blocked") or refusals[-1], "the last refusal"))
        told = f"{words.count(len(refusals), 'run')} found the lock of {name} taken"
        pid = (guard and guard.pid) or (file.pid if file and (file.t or gap.end is None) else None)
        since = file.t if file and file.t else gap.start if guard else first.t
        path = (guard and guard.path) or (file and file.path)
        return Lock(name, since, gap.until, told, cited, True, pid=pid, path=path or None, of_job=bool(guard))

    def _refused_starts(self, gap: Gap) -> Lock | None:
        first = self._shared.first(gap.start, gap.until + 1, "blocked") or next(iter(self._undated), None)
        if first is None:
            return None
        last = self._shared.last(gap.start, gap.until + 1, "blocked") or first
        count = self._shared.count(gap.start, gap.until + 1, "blocked") or 1
        file = next((f for f in self._files if squash(f.lock) == squash(first.path)), None)
        told = f"{words.count(count, 'start')} of the scheduler found {first.path or first.lock} taken"
        cited: list[Cited] = [(first, "a start is refused"), (last, "the last refusal"), (file, "the pid file")]
        return Lock(
            first.lock, gap.start, gap.until, told, cited, True, pid=first.pid or (file and file.pid), path=first.path
        )

    @cached_property
    def _waits(self) -> list[tuple[Row, Row | None]]:
        """Each wait for the scheduler's lock, and what ended it."""
        by_log = Timeline(self._scope["locks"].filter(pl.col("state").is_in(["acquired", "extended"])), "log")
        sends = Timeline(self._detector.runs, "log")
        ends = (
            (wait, [t.first(wait.t, NEVER, wait.log) for t in (by_log, sends)])
            for wait in self._shared.between(-NEVER, NEVER, "waiting")
        )
        waits = [(wait, min(filter(None, found), key=lambda row: row.t, default=None)) for wait, found in ends]
        return [(wait, end) for wait, end in waits if end is None or end.t - wait.t > 1]

    def _waited_for(self, gap: Gap) -> Lock | None:
        for wait, got in self._waits:
            until = got.t if got else gap.until
            if gap.share((wait.t, until)) < MOST or until > gap.until + 1:
                continue
            renewed = self._shared.last(gap.start - gap.step, until - 0.5, "extended")
            since = renewed.t if renewed else self._last_beat(until - 0.5, gap)
            told = f"a scheduler waited {words.duration(until - max(wait.t, since))} for {wait.lock}"
            cited: list[Cited] = [
                (renewed, "the holder last renews the lock"),
                (wait, "an instance waits for the lock"),
                (got, "it gets the lock"),
            ]
            lock = Lock(wait.lock, since, until, told, cited, True, expiry_s=self._expiry)
            slack = 2 * (self._poll or _TAKEOVER_S) + (0 if renewed else gap.step)
            if renewed and gap.share((renewed.t, until)) < MOST:
                return lock.settle(ALIVE, "its holder kept renewing it without running anything", shown=True)
            if self._expiry and until - since > self._expiry + slack:
                return lock.settle(
                    ALIVE, "it outlived its lifetime, so an instance whose log is not here was renewing it", shown=False
                )
            if self._expiry and got and until - since >= self._expiry - 2:
                gone = bool(renewed) and (
                    renewed.log == wait.log or self._detector.horizon.end_of_log(renewed.file) < until
                )  # type: ignore[union-attr]
                told = f"its holder had stopped renewing it, and it expired after its lifetime of {words.duration(self._expiry)}"
                return lock.settle(DEAD, told, shown=gone)
            return lock.settle(DEAD, "nothing ran meanwhile, so its holder seems to be gone", shown=False)
        return None

    def _lock_file(self, gap: Gap) -> Lock | None:
        system = self._scope.system
        for file in sorted(
            (file for file in self._files if file.t), key=lambda file: (file.lock != gap.before.lock, file.t)
        ):
            needed = file.lock == gap.before.lock or gap.before.lock is None
            # A scheduler that logs its skips has moved on to the other jobs; one that does not is spinning.
            if not needed and (not system.one_timer or self._skips.count(file.t, gap.until)):
                continue
            alive = any(file.pid in listing.by_pid for listing in self._lives.listings_for(gap))
            until = min(gap.until, file.t + (NEVER if alive or not self._expiry else self._expiry + _TAKEOVER_S))
            if file.t >= gap.start - gap.step and gap.share((file.t, until)) >= MOST:
                told = f"the lock of {file.lock} had been held by pid {file.pid} since {words.clock(file.t)}"
                return Lock(
                    file.lock,
                    file.t,
                    until,
                    told,
                    [(file, "the lock")],
                    True,
                    needed,
                    file.pid,
                    file.path,
                    expiry_s=self._expiry,
                )
        return None

    def _taken_over(self, gap: Gap, life: Life) -> Lock | None:
        middle = (gap.slots.first + gap.until) / 2
        back = self._all_beats.first(middle, gap.until)
        if not self._expiry or back is None:
            return None
        since, slack = self._last_beat(middle, gap), float(_TAKEOVER_S)
        if self._scope.system.one_timer:
            # The job that was cut off is the first back, and it took the lock when it fell due.
            earlier = self._detector.beats.last(-NEVER, middle, back.series)
            schedule = self._detector.schedule_of(back.job, back.revision)
            older = earlier and self._detector.beats.last(-NEVER, earlier.t - 1, back.series)
            step = schedule.interval_s if schedule else (_began(earlier) - older.t if earlier and older else None)
            since = max(since, earlier.t + step) if earlier and step else NEVER
        elif life.restarts:
            slack = 2 * (self._poll or _TAKEOVER_S) + gap.step
        else:
            return None
        if not -2 <= _began(back) - since - self._expiry <= slack or gap.share((since, _began(back))) < MOST:
            return None
        name = back.lock or "the scheduler"
        told = f"work resumed {words.duration(_began(back) - since)} after it stopped, the age at which a lock of {name} is taken over"
        needed = back.lock == gap.before.lock
        return Lock(
            name,
            since,
            _began(back),
            told,
            [(back, "the first run after the silence")],
            False,
            needed,
            expiry_s=self._expiry,
        )

    def _last_beat(self, before: float, gap: Gap) -> float:
        beat = self._all_beats.last(gap.start, before)
        return float(beat.t if beat else gap.start)

    def _with_holder(self, lock: Lock, gap: Gap, life: Life) -> Lock:
        settled = self._by_listing(lock, gap) or (
            self._by_session(lock, gap) if lock.of_job else self._by_restart(lock, gap, life)
        )
        if settled and settled.holder == DEAD and not lock.of_job:
            lock.rows += [
                cited for stretch in life.up[:1] for cited in stretch.rows if cited[0] and cited[0].event == "seen"
            ]
        return settled or lock

    def _by_listing(self, lock: Lock, gap: Gap) -> Lock | None:
        refusals = gap.tries.get("blocked", [])
        taken_by = refusals[0].t if lock.of_job else lock.since
        listing = next((one for one in self._lives.listings_for(gap) if (one.row.t or NEVER) >= taken_by), None)
        if listing is None:
            return None
        during = (listing.row.t or gap.until) <= gap.until + 1
        whole = listing.row.state == "whole"
        if lock.pid is None:
            running = [p for p in listing.processes if squash(lock.name) in squash(p.program.replace("/", "") + ".x")]
            if not lock.of_job or not during:
                return None
            if running:
                return lock.settle(
                    ALIVE,
                    "an earlier run of the job was still there",
                    (running[-1], "the job, still running"),
                    shown=True,
                )
            return lock.settle(
                DEAD,
                "no run of the job was among the processes",
                (listing.row, "a listing without the job"),
                shown=False,
            )
        process = listing.by_pid.get(lock.pid)
        if process is None:
            told = f"pid {lock.pid} was no longer among the processes"
            cited = (listing.row, f"a process listing without pid {lock.pid}")
            return lock.settle(DEAD, told, cited, shown=whole) if during else None
        begun = started(process)
        if begun and begun > taken_by + 2:
            told = f"the pid {lock.pid} now running started after the lock was taken, so the holder was dead"
            return (
                lock.settle(DEAD, told, (process, "a newer process with the same pid"), shown=True) if during else None
            )
        same = squash(lock.name) in squash(process.program.replace("/", "") + ".x") if lock.of_job else process.own
        if not same and not (lock.of_job and begun and abs(begun - gap.start) < 90):
            told = f"pid {lock.pid} had passed to another program, so the holder was dead"
            return (
                lock.settle(DEAD, told, (process, "another program with that pid"), shown=not lock.of_job)
                if during
                else None
            )
        if not lock.of_job and len(listing.own) == 1 and not refusals:
            return lock.settle(
                ITSELF, f"the scheduler itself, pid {lock.pid}, held it", (process, "the holder"), shown=True
            )
        state = "alive but suspended" if process.state == "suspended" else "alive"
        return lock.settle(ALIVE, f"pid {lock.pid} was {state}", (process, f"the holder, {state}"), shown=True)

    def _by_session(self, lock: Lock, gap: Gap) -> Lock | None:
        """The session that launched the last real run closes when that run ends."""
        refusals = gap.tries["blocked"]
        if gap.before.outcome in RAN:
            opened = [
                row
                for row in self._sessions.between(gap.start - 3, gap.start + 1)
                if row.event == "opened" and row.user == gap.before.user and row.host == gap.before.host
            ]
            closes = [
                next(
                    (row for row in self._sessions_by_pid.between(one.t, NEVER, one.pid) if row.event == "closed"), None
                )
                for one in opened
            ]
            if closes and all(close and close.t < refusals[0].t for close in closes):
                return lock.settle(
                    DEAD,
                    "the run that took it had ended without releasing it",
                    (closes[-1], "that run's session closes"),
                    shown=False,
                )
            late = [close for close in closes if close is None or close.t >= refusals[-1].t]
            if late and (late[0] or self._sessions.count(refusals[-1].t, refusals[-1].t + 60)):
                return lock.settle(
                    ALIVE,
                    "the run that took it had not ended",
                    (late[0], "that run's session closes"),
                    shown=bool(late[0]) and len(closes) == 1,
                )
        if reclaimed := self._guards.first(refusals[-1].t, gap.until + 60, gap.before.job, "reclaimed"):
            return lock.settle(
                DEAD, "the job later removed it as stale", (reclaimed, "the lock is removed as stale"), shown=False
            )
        return None

    @cached_property
    def _session_rows(self) -> pl.DataFrame:
        refusals = self._detector.runs.filter(pl.col("outcome") == "blocked")["ts"]
        times = sorted({round(moment.timestamp() / 3600) * 3600 for moment in refusals.dt.truncate("1h").unique()})
        return self._scope.recall("processes", during=[(t - 90_000, t + 90_000) for t in times])

    @cached_property
    def _sessions(self) -> Timeline:
        return Timeline(self._session_rows)

    @cached_property
    def _sessions_by_pid(self) -> Timeline:
        return Timeline(self._session_rows, "pid")

    def _by_restart(self, lock: Lock, gap: Gap, life: Life) -> Lock | None:
        early = lock.since + (lock.until - lock.since) / 2
        restarts = [
            row for row in self._lives.changes.between(lock.since - 2, early) if self._lives.speaks_for(row, gap)
        ]
        restarts += [row for row in life.restarts if lock.since - 62 <= row.t <= early]
        refusals = gap.tries.get("blocked")
        if refusals and lock.pid is None:  # the lock was taken some time before it was first found so
            restarts += [row for row in life.restarts if row.t <= refusals[0].t + 1]
        earlier = (
            row
            for row in self._lives.changes.between(-NEVER, lock.since, backwards=True)
            if row.event == "start" and row.pid
        )
        known = next(earlier, None)
        if restarts and not (known and lock.pid and known.pid != lock.pid):
            told = f"the scheduler was restarted at {words.clock(restarts[-1].t)}, leaving it behind"
            cited = [
                (row, "the scheduler starts" if row.event == "start" else "the scheduler ends") for row in restarts[:2]
            ]
            return lock.settle(DEAD, told, *cited, shown=bool(known and known.pid == lock.pid))
        if known and known.pid == lock.pid and not refusals:
            return lock.settle(
                ITSELF, f"the scheduler itself, pid {lock.pid}, held it", (known, "the holder starts"), shown=False
            )
        if any(len(listing.own) > 1 for listing in self._lives.listings_for(gap)):
            return lock.settle(ALIVE, "a second scheduler was running", shown=False)
        expired = lock.expiry_s and gap.end and abs(lock.until - lock.since - lock.expiry_s) <= _TAKEOVER_S + 1
        never_restarted = any(stretch.start < lock.since - 60 and stretch.end > early for stretch in life.up)
        if (expired and not never_restarted) or (lock.expiry_s is None and not refusals):
            return lock.settle(DEAD, "its holder ran nothing and never released it", shown=False)
        return None


def _began(run: Row | None) -> float:
    assert run
    return float(run.began.timestamp() if run.began else run.t)
