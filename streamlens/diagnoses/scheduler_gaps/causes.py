"""Each cause of a gap, weighed against what was going on at the time."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from streamlens import words
from streamlens.diagnoses.scheduler_gaps.gaps import RAN, Gap
from streamlens.diagnoses.scheduler_gaps.life import Life, Stretch
from streamlens.diagnoses.scheduler_gaps.locks import ALIVE, DEAD, ITSELF, MOST, Lock
from streamlens.diagnoses.timeline import Row
from streamlens.diagnoses.verdict import Answer, cannot_tell, ruled_out, supported
from streamlens.systems import System

NEARLY_ALL = 0.75
"""Lines confirm a cause only if it accounts for this much of the gap."""


@dataclass
class Scene:
    """One gap and its circumstances."""

    gap: Gap
    system: System
    life: Life
    lock: Lock | None
    other_tick: Row | None
    """Another job's run or try in the thick of the gap."""
    long_runs: list[Row]
    """Other jobs' runs that lasted into the gap, with their `name` and their `start` and `finish`."""
    company: int
    """How many other jobs were in a gap at the same time."""
    first_due: bool
    """Of the jobs that need its lock, it fell due first."""

    @property
    def down(self) -> float:
        """The share of the gap for which the scheduler was down."""
        return share_down(self.gap, self.life)

    @property
    def busy(self) -> float:
        """The share of it for which other jobs had the turn."""
        return self.gap.share(*((run.start, run.finish) for run in self.long_runs))


def share_down(gap: Gap, life: Life) -> float:
    """Listings and log lines may tell of the same stretch, so they are not added to each other."""
    spans = sorted((stretch.start, stretch.end) for stretch in life.down)
    apart = [(max([start, *(end for _, end in spans[:place])]), end) for place, (start, end) in enumerate(spans[:200])]
    return gap.share(*(span for span in apart if span[0] <= span[1]))


def _longest(stretches: list[Stretch], gap: Gap) -> Stretch:
    return max(stretches, key=lambda stretch: (round(gap.share((stretch.start, stretch.end)), 1), stretch.shown))


def _lock_cause(holder: str) -> Callable[[Scene], Answer]:
    def weigh(scene: Scene) -> Answer:
        lock = scene.lock
        if lock is None:
            if scene.down >= MOST:
                return ruled_out("no scheduler was running to be kept out by a lock")
            if scene.gap.tries or scene.busy >= MOST or _own_run(scene) >= MOST:
                return ruled_out("the log accounts for the wait, and shows no lock in the way")
            return cannot_tell("lock")
        if not lock.needed:
            return ruled_out(f"this job does not need the lock of {lock.name}")
        if lock.holder is None:
            told = f"{lock.because}, but the files do not show whether its holder was alive"
            return cannot_tell("lock", "process", because=told, rows=lock.rows)
        if lock.holder != holder:
            return (
                ruled_out(lock.holder_because) if lock.holder_shown or lock.holder == ITSELF else cannot_tell("process")
            )
        share = scene.gap.share((lock.since, lock.until)) if lock.expiry_s else 1.0
        told = f"{lock.because}; {lock.holder_because}"
        return supported(
            told, *lock.rows, shown=lock.holder_shown and share >= NEARLY_ALL, share=share, needs=("lock", "process")
        )

    return weigh


def starved(scene: Scene) -> Answer:
    """The job only waited its turn, behind another's lock or long run."""
    lock, gap = scene.lock, scene.gap
    if scene.busy >= MOST:
        run = max(scene.long_runs, key=lambda run: run.finish - run.start)
        told = f"it waited its turn while one run of {run.name} took {words.duration(run.finish - run.start)}"
        return supported(told, (run, "the run that had the turn"), shown=scene.busy >= NEARLY_ALL, share=scene.busy)
    if lock and lock.holder == ITSELF and not (lock.needed and scene.first_due) and not _suspended(scene):
        told = f"it waited its turn behind a run in {lock.name} that began at {words.clock(lock.since)} and had not finished"
        return supported(told, *lock.rows, shown=False, needs=("runs",))
    if lock and not lock.needed and lock.holder != ITSELF:
        holder = f", and {lock.holder_because}" if lock.holder else ""
        told = f"it never got its turn, because the scheduler kept retrying {lock.name}: {lock.because}{holder}"
        shown = lock.holder_shown and gap.share((lock.since, lock.until)) >= NEARLY_ALL
        return supported(told, *lock.rows, shown=shown, needs=("lock", "process"))
    if lock:
        return ruled_out("this job needs the lock itself")
    if scene.system.one_timer and not (scene.other_tick or gap.tries or scene.down >= MOST or _own_run(scene) >= MOST):
        return cannot_tell("runs")
    return ruled_out("no other job held it up")


def _own_run(scene: Scene) -> float:
    """The share of the gap taken up by the run that ends it, or by the one that begins it."""
    gap = scene.gap
    if gap.after and gap.after.began:
        return gap.share((gap.after.began.timestamp(), gap.after.t))
    return (
        gap.share((gap.start, gap.start + gap.before.duration_s))
        if gap.before.duration_s and not gap.before.began
        else 0.0
    )


def _suspended(scene: Scene) -> bool:
    return any(stretch.shown for stretch in scene.life.up)


def overrun(scene: Scene) -> Answer:
    """The job's own run outlasted its interval."""
    gap, lock = scene.gap, scene.lock
    if skips := gap.tries.get("overlapped"):
        share = gap.share((skips[0].t - gap.step / 2, skips[-1].t + gap.step / 2))
        if share >= MOST:
            told = f"an earlier run was still going, so {words.count(len(skips), 'start was', 'starts were')} skipped"
            # A run that only sat in a full pool's queue blocks its successors too, and is then dropped as late.
            shown = share >= NEARLY_ALL and "missed" not in gap.tries
            return supported(
                told, (skips[0], "a start is skipped"), (skips[-1], "the last skip"), shown=shown, share=share
            )
    if (share := _own_run(scene)) >= MOST:
        run = gap.after if gap.after and gap.after.began else gap.before
        told = f"one run took {words.duration(run.duration_s)} against an interval of {words.duration(gap.step)}"
        return supported(told, (run, "the long run"), shown=share >= NEARLY_ALL and run is gap.after, share=share)
    if lock and lock.holder == ITSELF and lock.needed and scene.first_due and not _suspended(scene):
        told = f"its own run began at {words.clock(lock.since)} and had not finished"
        return supported(told, *lock.rows, shown=False, needs=("runs",))
    if gap.after and gap.after.began:
        return ruled_out(f"the run that ended the gap took only {words.duration(gap.after.duration_s)}")
    if scene.system.logs_starts or scene.down >= MOST or gap.tries or (lock and lock.holder):
        return ruled_out("no start was skipped for a run that was still going")
    return cannot_tell("runs")


def process_down(scene: Scene) -> Answer:
    """No scheduler was running."""
    gap, life = scene.gap, scene.life
    if scene.lock and scene.lock.seen and not scene.lock.expiry_s and not scene.lock.of_job and not gap.tries:
        return ruled_out("the scheduler was started, and turned away")
    if scene.other_tick and scene.down < NEARLY_ALL:
        return ruled_out("the scheduler ran other jobs meanwhile")
    if scene.down >= MOST:
        stretch = _longest(life.down, gap)
        shown = gap.share(*((one.start, one.end) for one in life.down if one.shown)) >= NEARLY_ALL
        return supported(
            stretch.because, *stretch.rows, shown=shown and stretch.shown, share=scene.down, needs=("process",)
        )
    if gap.tries.keys() - {"missed"} or scene.busy >= MOST or _own_run(scene) >= MOST:
        return ruled_out("the scheduler was at work meanwhile")
    if life.up and gap.share(((up := _longest(life.up, gap)).start, up.end)) >= MOST:
        return ruled_out(up.because)
    if any(row.event == "start" for row in life.restarts):
        return ruled_out("the scheduler was running again long before the runs resumed")
    return cannot_tell("process")


def stalled(scene: Scene) -> Answer:
    """The scheduler was alive, and for no other reason did nothing."""
    gap, life, system = scene.gap, scene.life, scene.system
    if scene.down >= MOST and not (scene.lock and scene.lock.seen):
        return ruled_out("no scheduler was running") if _longest(life.down, gap).shown else cannot_tell("process")
    if scene.lock and not (scene.lock.holder == ITSELF and _suspended(scene)):
        return ruled_out("a lock accounts for the wait")
    late = gap.tries.get("missed")
    if (
        gap.tries.keys() - {"missed"}
        or scene.busy >= MOST
        or _own_run(scene) >= MOST
        or (scene.other_tick and not late)
    ):
        return ruled_out("the scheduler was at work meanwhile")
    up = _longest(life.up, gap) if life.up else None
    share = gap.share((up.start, up.end)) if up else 0.0
    if up and up.shown and share >= MOST:
        return supported(f"{up.because}, but suspended", *up.rows, shown=True, share=share)
    if late and system.logs_starts and not life.restarts and (gap.before.outcome in RAN or len(late) > 1):
        told = "the same process later dropped its overdue runs as too late, with no restart in between"
        return supported(
            told,
            (late[0], "a run is dropped as late"),
            shown=gap.before.outcome in RAN and not scene.other_tick,
            needs=("process",),
        )
    # One silent job in a quiet log may as well be a job that was switched off, or a line that was lost.
    listed = up and any(row and row.event == "seen" for row, _ in up.rows)
    alone = not scene.company and (
        gap.slots.count < 2 or ((system.pauses_silently or system.shares_log) and not listed)
    )
    if up and share >= MOST and not alone:
        return supported(
            f"{up.because}, yet it ran nothing", *up.rows, shown=False, share=share, needs=("lock", "process")
        )
    return cannot_tell("process")


def backoff(scene: Scene) -> Answer:
    """Tries failed, and the wait between them grew."""
    gap = scene.gap
    failures = gap.tries.get("errored")
    if not failures:
        return ruled_out("no failed try is logged in the gap")
    # A wait may double after each failure; one that grew by more was something else.
    allowed = max(2 * gap.step, 130) if gap.before.outcome in RAN else gap.until - gap.start
    spans = [(failures[0].t - gap.step, failures[0].t)]
    for start, end in pairwise([*(row.t for row in failures), gap.until]):
        spans.append((start, min(end, start + allowed)))
        allowed = max(2.2 * min(end - start, allowed), 2 * gap.step, 130)
    if (share := gap.share(*spans)) < MOST:
        return ruled_out("the failed tries account for only a small part of the gap")
    error = f" ({words.cut(failures[-1].detail, 120)})" if failures[-1].detail else ""
    told = f"{words.count(len(failures), 'try', 'tries')} failed{error}, each followed by a longer wait"
    return supported(
        told,
        (failures[0], "the first failed try"),
        (failures[-1], "the last failed try"),
        shown=share >= NEARLY_ALL,
        share=share,
    )


CAUSES: dict[str, Callable[[Scene], Answer]] = {
    "stale_lock": _lock_cause(DEAD),
    "live_lock": _lock_cause(ALIVE),
    "starved": starved,
    "overrun": overrun,
    "backoff": backoff,
    "process_down": process_down,
    "stalled": stalled,
}
