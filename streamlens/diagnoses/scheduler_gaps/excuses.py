"""Holes that nothing explains, and that are more probably no gap at all. Each becomes a remark."""

from streamlens import words
from streamlens.diagnoses.scheduler_gaps.causes import Scene
from streamlens.diagnoses.scheduler_gaps.gaps import Detector

_CLOCK_CHANGE_MONTHS = (3, 4, 9, 10, 11)


def new_phase(scene: Scene) -> bool:
    """A restart before the job fell due began its interval afresh. No slot was lost, so nothing needs saying."""
    gap = scene.gap
    starts = [row.t for row in scene.life.restarts if row.event == "start"]
    by_interval = not (gap.schedule and gap.schedule.cron) and not scene.system.shares_log
    in_time = bool(starts) and starts[-1] <= gap.slots.first + 1 and gap.until - starts[-1] <= gap.step * 1.5
    return by_interval and in_time and not gap.tries and not scene.lock


def excuse(scene: Scene, detector: Detector, reconfigured: bool) -> str | None:
    """Why a hole of unknown cause, or one put down to a stall for want of lines, should not be called a gap."""
    gap, system, horizon = scene.gap, scene.system, detector.horizon
    if gap.tries or scene.lock:
        return None
    source = horizon.source(gap.before.file)
    if gap.after and source and (later := horizon.source(gap.after.file)) and later is not source:
        neighbours = later.log == source.log and later.rank - source.rank == 1
        if not neighbours and gap.share((source.end.timestamp(), later.start.timestamp())) >= 0.5:
            return f"no log covers {words.period(source.end, later.start)}, so that time was not checked. A file may be missing."
    if gap.end is None and system.shares_log and horizon.end_of_log(gap.before.file) < gap.slots.first + 120:
        return "its log ends before the other files do, so the time after that was not checked."
    sunday = words.instant(gap.start + 4 * 3600)
    an_hour_more = gap.end is not None and abs(gap.end - gap.start - 3600 - gap.step) <= max(gap.step / 2, 60)
    if (
        an_hour_more
        and source
        and source.zone != "stated"
        and sunday.weekday() == 6
        and sunday.hour < 16
        and sunday.month in _CLOCK_CHANGE_MONTHS
    ):
        return f"an hour is missing at {words.when(words.instant(gap.start))}, when clocks may have changed. Set --tz to check it."
    enabled = any(row.enabled for row in detector.definitions.get(gap.before.job, ()))
    if scene.other_tick and not enabled:
        if system.pauses_silently and gap.slots.count > 1:
            return "stopped running while other jobs went on, as a paused or deleted job does; that is not logged."
        if gap.end is None and (reconfigured or scene.life.restarts):
            return "has not run since the schedule was reloaded, while other jobs have; it was probably removed."
    return None
