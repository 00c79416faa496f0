"""Tell a launch that its job's own guard turned away from one that ran."""

import re

import polars as pl

from streamlens.diagnoses.outcome import Outcome

_SOON = "60s"  # a guard speaks at once, but a job may sleep a little before it
_KEEPER = re.compile("watch|keep|ensure|check|monitor|start|spawn")
_NAME_LENGTH = 15  # all that `ps -e` shows of a command


def squash(name: str | None) -> str:
    """A name with no folder, extension, case or punctuation: what a command, its tag and its lock file share."""
    return re.sub(r"[\W_]", "", re.sub(r"^.*/|\.\w+$", "", name or "")).lower()


def names_job(command: str, lock: str) -> bool:
    """Whether a command line is that of the job which a lock is named after."""
    cut_short = len(command) == _NAME_LENGTH and squash(lock).startswith(squash(command) or " ")
    return cut_short or squash(lock) in re.sub(r"[\W_]", "", command).lower()


def mark_refused(runs: pl.DataFrame, locks: pl.DataFrame, outcome: Outcome) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The runs with refused launches marked `blocked`, and the guards' lines with the `job` that each speaks for."""
    guards = locks.filter(pl.col("guards") == "job").drop_nulls("ts")
    if guards.is_empty() or runs.is_empty():
        return runs, guards.with_columns(job=pl.lit(None, pl.String))
    jobs = [(job, squash(lock), re.sub(r"[\W_]", "", job).lower()) for job, lock in runs["job", "lock"].unique().rows()]
    pairs = []
    for lock, path in guards["lock", "path"].unique().rows():
        names = [name for name in (squash(lock), squash(path)) if len(name) > 2]
        owners = [job for job, stem, _ in jobs if stem in names] or [
            job for job, stem, whole in jobs if any(name in whole or (len(stem) > 3 and stem in name) for name in names)
        ]
        pairs += [(lock, path, job) for job in owners]
    owned = pl.DataFrame(pairs, dict.fromkeys(["lock", "path", "job"], pl.String), orient="row")
    told = guards.join(owned, on=["lock", "path"], nulls_equal=True).sort("ts", "line")
    for lock in guards.join(owned, on="lock", how="anti").filter(pl.col("state") != "reclaimed")["lock"].unique():
        outcome.remark("says that something is already running, but matches no job's name, so it was not used.", lock)
    launches = (
        runs.with_row_index().filter(pl.col("job").is_in(owned["job"].implode())).select("index", "job", "host", "ts")
    )
    # Some guards are logged to the second only, and so seem to come just before their launch.
    launches = launches.with_columns(pl.col("ts").dt.truncate("1s")).sort("ts")
    answered = pl.concat(
        part.join_asof(launches.select("index", "ts", *by), on="ts", by=by, tolerance=_SOON, check_sortedness=False)
        for part, by in ((told.drop_nulls("host"), ["job", "host"]), (told.filter(pl.col("host").is_null()), ["job"]))
    ).drop_nulls("index")
    answered = _about_the_job(answered, launches, {job: stem for job, stem, _ in jobs}, outcome)
    refused = answered.group_by("index").agg((pl.col("state") == "blocked").all()).filter("state")["index"]
    return runs.with_columns(runs["outcome"].clone().scatter(refused, "blocked")), answered.drop("index")


def _about_the_job(
    guards: pl.DataFrame, launches: pl.DataFrame, stems: dict[str, str], outcome: Outcome
) -> pl.DataFrame:
    """Without the lines that tell of another program, such as a tunnel that the job needs or a daemon that it keeps up.

    `about` is left only where the line may be of either kind.
    """
    keys = ["job", "lock", "about", "state"]
    named = guards.drop_nulls("about")
    if named.is_empty():
        return guards
    unremarked = set(launches.join(named, on="index", how="anti")["job"].unique())
    kept = []
    for job, lock, about, state in sorted(named.select(keys).unique().rows()):
        name, stem = squash(about), stems[job]
        keeper = _KEEPER.search(stem)
        own = (stem and stem in name) or (name == squash(lock) and not keeper)
        # A job that says the same at every launch is there to check on that program, whatever it is called.
        if own or (job in unremarked and not keeper and (state != "running" or name in stem)):
            kept.append((job, lock, about, state, None if own else about))
        else:
            outcome.remark(f"says that {about} is already running, which was taken for another program.", job)
    verdicts = pl.DataFrame(kept, dict.fromkeys([*keys, "other"], pl.String), orient="row")
    named = named.join(verdicts, on=keys).with_columns(pl.col("state").replace("running", "blocked"), about="other")
    return pl.concat([guards.filter(pl.col("about").is_null()), named.drop("other")]).sort("ts", "line")
