"""Tell a launch that its job's own guard turned away from one that ran."""

import re

import polars as pl

from streamlens.diagnoses.outcome import Outcome

_SOON = "60s"  # a guard speaks at once, but a job may sleep a little before it


def squash(name: str | None) -> str:
    """A name with no folder, extension, case or punctuation: what a command, its tag and its lock file share."""
    return re.sub(r"[\W_]", "", re.sub(r"^.*/|\.\w+$", "", name or "")).lower()


def names_job(command: str, lock: str) -> bool:
    """Whether a command line is that of the job which a lock is named after."""
    return squash(lock) in re.sub(r"[\W_]", "", command).lower()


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
    for lock in guards.join(owned, on="lock", how="anti").filter(pl.col("state") == "blocked")["lock"].unique():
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
    refused = answered.group_by("index").agg((pl.col("state") == "blocked").all()).filter("state")["index"]
    return runs.with_columns(runs["outcome"].clone().scatter(refused, "blocked")), answered.drop("index")
