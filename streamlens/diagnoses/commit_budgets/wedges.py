"""Commits that were last seen waiting: whether they ever settled, and the bystanders that they shed."""

import polars as pl

from streamlens.diagnoses.commit_budgets.commits import SUBMITTED
from streamlens.diagnoses.timeline import NEVER, SECONDS, Timeline
from streamlens.scope import Scope

_QUIET_S = 600  # sheds further apart than this are separate episodes
_LEAST_SHEDS = 3  # fewer instant errors in a row may be ordinary bad requests
_outcome = pl.col("outcome")


def follow(scope: Scope, attempts: pl.DataFrame, commits: pl.DataFrame, budget_s: float | None) -> pl.DataFrame:
    """Add `shed` (bystanders), `settled` and `restarted` (times), and `watched` (how long the files go on)."""
    sheds = attempts.with_row_index("row").filter(_outcome == "shed").with_columns(pl.col("basis").fill_null("attempt"))
    if (sheds["basis"] == "attempt").any():  # the log tells of the same sheds as the trace, and of fewer
        sheds = sheds.filter(pl.col("basis") == "attempt")
    commits = pl.concat([commits, _unnamed(sheds, commits, budget_s)], how="diagonal_relaxed")
    blocking = (_outcome == "waiting") | (pl.col("longest_s") > pl.col("budget_s"))
    suspects = commits.with_row_index().filter(blocking if sheds.height else _outcome == "waiting").drop_nulls("end")
    shed_on = Timeline(sheds, "thread")
    starts = Timeline(scope["processes"].filter("own", pl.col("event") == "start"))
    watched = scope.sources["end"].max()
    waiting = suspects.filter(_outcome == "waiting")
    marks = {
        (thread, end): (shed_on.last(end, (starts.first(end, NEVER) or _NO_ROW).t, thread) or _NO_ROW).t
        for thread, end in waiting["thread", "end"].rows()
    }
    windows = [(end, (end if last == NEVER else last) + _QUIET_S) for (_, end), last in marks.items()]
    later = pl.concat([attempts, scope.recall("commit_attempts", during=windows)]) if windows else attempts.clear()
    later = later.filter(_outcome != "shed", pl.col("origin").ne_missing("source_apply")).with_columns(
        submitted=SUBMITTED
    )
    work_on = Timeline(later, "thread")
    facts = []
    for index, outcome, thread, start, end, unnamed in suspects.select(
        "index", "outcome", "thread", "start", "end", "unnamed"
    ).rows():
        restart = starts.first(end, NEVER) if outcome == "waiting" else None
        until = restart.t if restart else NEVER if outcome == "waiting" else end
        # Deletes are not shed, so other work on the thread shows a settling only once the shedding has stopped.
        resumed = (row for row in work_on.between(end + 1e-3, until, thread) if row.submitted > end)
        sign = (
            next((row for row in resumed if not shed_on.count(row.t, min(row.t + 30, until), thread)), None)
            if outcome == "waiting"
            else None
        )
        mixed = (
            bool(unnamed) and work_on.count(end, marks[thread, end] if marks[thread, end] < NEVER else end, thread) > 0
        )
        settled = sign.submitted if sign else None
        facts.append(
            (
                index,
                shed_on.count(start, settled or until, thread),
                settled,
                restart.t if restart and not sign else None,
                mixed,
            )
        )
    schema = {"index": pl.UInt32, "shed": pl.Int64, "settled": pl.Float64, "restarted": pl.Float64, "mixed": pl.Boolean}
    return (
        commits.with_row_index()
        .join(pl.DataFrame(facts, schema, orient="row"), on="index", how="left", maintain_order="left")
        .filter(~pl.col("mixed").fill_null(False))
        .with_columns(pl.col("shed").fill_null(0), watched=pl.lit(watched.timestamp() if watched else None, pl.Float64))  # type: ignore[union-attr]
        .drop("index", "mixed")
    )


class _Never:
    t = NEVER


_NO_ROW = _Never()


def _unnamed(sheds: pl.DataFrame, commits: pl.DataFrame, budget_s: float | None) -> pl.DataFrame:
    """A thread that sheds writes holds a stuck commit, even if no line names it."""
    t = pl.col("t")
    runs = (
        sheds.with_columns(t=SECONDS)
        .drop_nulls("t")
        .sort("t")
        .with_columns(run=(t.diff() > _QUIET_S).fill_null(False).cum_sum().over("thread"))
        .group_by("thread", "run", maintain_order=True)
        .agg(pl.col("row", "basis", "t").first(), size=pl.len())
        .filter((pl.col("size") >= _LEAST_SHEDS) | (pl.col("basis") != "attempt"))
    )
    reach = pl.when(_outcome == "waiting").then(NEVER).otherwise(pl.col("end") + 1)
    known = commits.drop_nulls("start").sort("start").select("thread", "start", reach=reach.cum_max().over("thread"))
    orphans = runs.join_asof(known, left_on="t", right_on="start", by="thread", check_sortedness=False)
    return orphans.filter((pl.col("reach") < t).fill_null(True)).select(
        "thread",
        commit_id=pl.format("stuck on {} {}", pl.col("thread").fill_null("?"), "run"),
        basis=pl.lit("sighting"),
        outcome=pl.lit("waiting"),
        start=t - (budget_s or 0),
        end=t,
        elapsed_s=pl.lit(budget_s or 0.0),
        budget_s=pl.lit(budget_s, pl.Float64),
        attempts=1,
        conflicts=0,
        first="row",
        slowest="row",
        last="row",
        unnamed=True,
    )
