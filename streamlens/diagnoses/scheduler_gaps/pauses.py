"""When a job was switched off on purpose, which is no gap."""

from streamlens.diagnoses.scheduler_gaps.jobs import RAN, Jobs
from streamlens.diagnoses.timeline import Row


def pause(jobs: Jobs, before: Row, after: Row | None, start: float, until: float) -> tuple[float | None, float | None]:
    """When the job was switched off within this wait, and when on again. Either may be unknown."""
    series, definitions = before.series, jobs.definitions.get(before.job, [])
    offs = [jobs.others.first(start, until, series, kind) for kind in ("paused", "removed")]
    offs.append(jobs.scheduler.first(start, until, "paused"))
    if after is None:
        if before.outcome in RAN and any(row.last_run and row.last_run.timestamp() > start + 5 for row in definitions):
            return start, None  # it ran again after this log was copied
        offs += [Row(t=min(row.t or start, until)) for row in definitions if row.enabled is False]
    off = min((row.t for row in offs if row), default=None)
    ons = [jobs.others.last(start + 1e-3, until, series, "resumed"), jobs.scheduler.last(start, until, "resumed")]
    if off is not None:
        ons += [jobs.others.first(off, until, series, "added"), jobs.scheduler.first(off, until, "start")]
    # Pausing and enabling are a save each, and may leave no other trace than a revision that rose by two.
    latest = after.revision if after else next((row.revision for row in definitions if row.revision), None)
    if _saves_between(before.revision, latest) >= 2:
        saved = [row for row in definitions if row.revision == latest and row.t and row.t <= until]
        ons += saved or [Row(t=until)]
    return off, max((row.t for row in ons if row), default=None)


def _saves_between(earlier: str | None, later: str | None) -> int:
    return int(later) - int(earlier) if earlier and later and (earlier + later).isdecimal() else 0
