"""Silent scheduler gaps. `docs/scheduler-gaps.md` gives the reasoning and each threshold."""

import shlex
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator

import polars as pl

from streamlens import words
from streamlens.diagnoses.outcome import Outcome, cluster
from streamlens.diagnoses.scheduler_gaps.causes import CAUSES, Scene, share_down
from streamlens.diagnoses.scheduler_gaps.excuses import excuse, new_phase
from streamlens.diagnoses.scheduler_gaps.gaps import RAN, Detector, Gap, stuck
from streamlens.diagnoses.scheduler_gaps.launches import mark_refused
from streamlens.diagnoses.scheduler_gaps.life import Lives
from streamlens.diagnoses.scheduler_gaps.locks import MOST, Locks
from streamlens.diagnoses.timeline import SECONDS, Row, Timeline
from streamlens.diagnoses.verdict import Cited, Judge, best_cause, explanation, supported
from streamlens.findings import UNKNOWN, Finding, Incident, describe
from streamlens.scope import Scope

_SAME_INCIDENT_S = 600


def diagnose(scope: Scope) -> Outcome:
    """Find each job's gaps, and why they happened."""
    outcome = Outcome()
    runs, guards = mark_refused(scope["runs"], scope["locks"], outcome)
    detector = Detector(scope, runs, outcome)
    gaps = detector.gaps()
    judge = Judge(scope)
    totals = dict(detector.jobs["series", "runs"].rows())
    findings = list(_no_progress(scope, detector, judge))
    edits = Timeline(scope["processes"].filter(pl.col("event") == "reconfigured"))
    for scene in _scenes(scope, detector, gaps, guards):
        gap = scene.gap
        answers = {cause: weigh(scene) for cause, weigh in CAUSES.items()}
        cause = best_cause(answers)
        if new_phase(scene):
            continue
        if cause == UNKNOWN or (cause == "stalled" and not answers[cause].shown):
            listed = bool(scope["schedules"].height) and gap.inferred and gap.before.job not in detector.definitions
            if why := excuse(scene, detector, listed or bool(edits.count(gap.start, gap.until))):
                outcome.remark(why, detector.name_of(gap.before))
                continue
        cited: list[Cited] = [
            (gap.before, "the last run before the gap" if gap.before.outcome in RAN else "the first sign of the job"),
            (gap.after, "the first run after it"),
        ]
        verdict = judge.verdict(answers, cited)
        finding = _finding(
            scope, scene, detector.name_of(gap.before), explanation(answers), totals.get(gap.before.series, 0), verdict
        )
        findings.append((_origin(scene, finding), finding))
    outcome.incidents = cluster(findings, _SAME_INCIDENT_S, _incident)
    _account(scope, detector, outcome)
    return outcome


def _scenes(scope: Scope, detector: Detector, gaps: list[Gap], guards: pl.DataFrame) -> Iterator[Scene]:
    if not gaps:
        return
    lives = Lives(scope, detector)
    locks = Locks(scope, detector, lives, guards)
    turns = detector.runs.filter(pl.col("duration_s") >= 10, scope.system.one_timer)
    long_runs = Timeline(
        turns.with_columns(start=pl.col("began").dt.epoch("us") / 1e6, finish=SECONDS).drop_nulls("start")
    )
    firsts, lasts = sorted(gap.slots.first for gap in gaps), sorted(gap.slots.last for gap in gaps)
    first_due: dict[str | None, float] = {}
    for gap in (gap for gap in gaps if gap.end is None):
        first_due[gap.before.lock] = min(gap.slots.first, first_due.get(gap.before.lock, gap.slots.first))
    for gap in gaps:
        life, first, last = lives.during(gap), gap.slots.first, gap.slots.last
        # The edges are left out: other jobs run a little into an outage, and come back a little before this one.
        edge = (last - first) / 4 if last - first > gap.step / 2 else -min(gap.step / 4, 30)
        ticks = lives.ticks.between(first + edge, last - edge, gap.host)
        other = next((row for row in ticks if row.series != gap.before.series), None)
        others_ran = other is not None and other.outcome in RAN
        lock = locks.in_the_way(gap, life, others_ran, share_down(gap, life) >= MOST)
        busy = [
            Row(**vars(run) | {"name": detector.name_of(run)})
            for run in long_runs.between(first, gap.until)
            if run.series != gap.before.series
        ]
        company = bisect_right(firsts, last) - bisect_left(lasts, first) - 1
        yield Scene(gap, scope.system, life, lock, other, busy, company, first_due.get(gap.before.lock) == first)


def _finding(scope: Scope, scene: Scene, subject: str, why: str, ran: int, verdict: dict[str, object]) -> Finding:
    gap, lock = scene.gap, scene.lock
    length, missed = gap.until - gap.start, gap.slots.count
    rhythm = (
        f"on `{gap.schedule.cron}`".replace("\n", "` and `")
        if gap.schedule and gap.schedule.cron
        else f"every {words.duration(gap.step)}"
    )
    held = "did not run for" if gap.end else "has not run for at least"
    what = f"{held} {words.duration(length)}" if missed else "has not run since"
    lost = (
        f", missing {'about ' * gap.inferred}{words.count(missed, 'run')} (it runs {rhythm}{', by inference' * gap.inferred})"
        if missed
        else ""
    )
    blocker = (
        max(scene.long_runs, key=lambda run: run.finish - run.start).name
        if scene.busy >= MOST
        else lock and f"the lock of {lock.name}"
    )
    metrics = {
        "job": gap.before.job,
        "instance": gap.before.instance,
        "project": gap.before.project,
        "open": gap.end is None,
        "duration_s": round(length, 3),
        "interval_s": round(gap.step, 3),
        "schedule": "inferred" if gap.inferred else "stated",
        "missed_runs": missed,
        "expected_runs": missed + ran,
        "first_missed_after_s": round(gap.slots.first - gap.start, 3),
        "last_missed_after_s": round(gap.slots.last - gap.start, 3),
    }
    if lock:
        metrics |= {
            "lock": lock.name,
            "holder_pid": lock.pid,
            "holder": lock.holder or UNKNOWN,
            "lock_taken_after_s": round(lock.since - gap.start, 3),
            "lock_age_s": round(lock.until - lock.since, 3),
            "restart_after_s": lock.restart and round(lock.restart - gap.start, 3),
        }
    if verdict["cause"] == "starved":
        metrics["blocker"] = blocker
    actions = scope.system.actions(
        str(verdict["cause"]),
        held_path=shlex.quote(lock.path) if lock and lock.path and gap.end is None else None,
        freed_lock=lock.name if lock and gap.end else None,
        pid=lock and lock.pid,
        expiry=words.duration(lock.expiry_s) if lock and lock.expiry_s else None,
        blocker=blocker,
    )
    on = f" ({gap.before.instance})" if gap.before.instance else ""
    return Finding(
        "scheduler_gap",
        subject,
        start=words.instant(gap.start) if gap.before.ts else None,
        end=words.instant(gap.end) if gap.end else None,
        summary=f"{subject}{on} {what}{lost}. {why}",
        metrics=metrics,
        actions=actions,
        needs_action=gap.end is None,
        **verdict,  # type: ignore[arg-type]
    )


def _origin(scene: Scene, finding: Finding) -> Hashable:
    if scene.lock and finding.cause != "process_down":
        return "lock", scene.lock.name, scene.gap.host
    if finding.cause in ("overrun", "starved"):
        return "run", finding.metrics.get("blocker", finding.subject)
    return finding.cause, scene.gap.host


def _no_progress(scope: Scope, detector: Detector, judge: Judge) -> Iterator[tuple[Hashable, Finding]]:
    for mark, progress, last, runs in stuck(detector):
        subject, length = detector.name_of(last), last.t - progress.t
        told = f"its cursor has not moved since {words.when(mark.stuck_since)}, and its state marks it as stuck"
        answers = {"no_progress": supported(told, (mark, "the stuck cursor"), shown=True)}
        yield (
            subject,
            Finding(
                "scheduler_gap",
                subject,
                start=words.instant(progress.t),
                end=None,
                summary=f"{subject} ran {runs:,} times in {words.duration(length)} and launched nothing. {explanation(answers)}",
                metrics={
                    "job": last.job,
                    "instance": last.instance,
                    "project": last.project,
                    "open": True,
                    "duration_s": round(length, 3),
                    "idle_runs": runs,
                },
                actions=scope.system.actions("no_progress"),
                needs_action=True,
                **judge.verdict(answers, [(last, "the latest run, on time")]),
            ),
        )


def _incident(findings: list[Finding]) -> Incident:
    findings.sort(key=lambda f: (f.cause == "starved", f.cause == UNKNOWN))
    lead, jobs = findings[0], len({(f.subject, f.metrics["instance"]) for f in findings})
    who = words.cut(words.short_name(lead.subject), 60) if jobs == 1 else f"{jobs:,} jobs"
    length = words.duration(max(f.metrics["duration_s"] for f in findings))
    what = "got nowhere" if lead.cause == "no_progress" else "silent"
    how_long = f"{len(findings):,} times, for up to {length}" if len(findings) > jobs == 1 else f"for {length}"
    if lead.metrics["duration_s"] < 1:
        how_long = "since the last logged run"
    elif lead.end is None:
        how_long += " and counting"
    actions = dict.fromkeys(action for f in findings[:50] if f.cause == lead.cause for action in f.actions)
    lost = sum(f.metrics.get("missed_runs", f.metrics.get("idle_runs", 0)) for f in findings)
    return Incident(f"{who} {what} {how_long}: {describe(lead.cause)}", findings, list(actions), lost)


def _account(scope: Scope, detector: Detector, outcome: Outcome) -> None:
    """Say which jobs were checked, and against what."""
    jobs = detector.jobs.hstack(
        detector.runs["job", "instance", "name", "project", "revision"][detector.jobs["row"]]
    ).sort("job", "instance")
    names = pl.Series(
        "subject",
        [detector.name_of(Row(job=job, name=name)) for job, name in jobs["job", "name"].rows()],
        dtype=pl.String,
    )
    stated = [detector.schedule_of(*key) for key in jobs["job", "revision"].rows()]
    jobs = jobs.with_columns(names, cron=pl.Series([one and one.cron for one in stated], dtype=pl.String))
    outcome.tables["jobs"] = jobs.select(
        "subject",
        "project",
        "job",
        "instance",
        "runs",
        "cron",
        interval_s="step",
        schedule=pl.when(pl.col("step").is_null())
        .then(pl.lit("none"))
        .when("inferred")
        .then(pl.lit("inferred"))
        .otherwise(pl.lit("stated")),
        scope=pl.lit(scope.name),
    )
    outcome.tables["runs"] = detector.runs.select("ts", "job", "instance", "outcome", "scope")
    checked = jobs.drop_nulls("step")
    for name in jobs.filter(pl.col("step").is_null())["subject"]:
        outcome.remark("not checked: no schedule is stated, and its runs are too few or too uneven to infer one.", name)
    ran = set(detector.runs["job"].unique())
    for job, stated in detector.definitions.items():
        if job not in ran and any(row.enabled for row in stated):
            outcome.remark(
                "scheduled, but no run is in these logs, so it was not checked.",
                detector.name_of(Row(job=job, name=None)),
            )
    if inferred := [words.short_name(name) for name in checked.filter("inferred")["subject"]]:
        outcome.assumptions.append(
            f"{words.listing(inferred)}: no schedule is stated, so it was inferred from the runs."
        )
    outcome.examined = words.count(checked.height, "job")
    if checked.is_empty():
        outcome.unchecked = f"no job has a schedule and runs to hold to it; fetch {scope.system.fetch['runs']}"
