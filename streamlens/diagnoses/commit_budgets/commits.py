"""Attempts to logical commits: one clock for each, across retries, links, and the files that tell of it."""

from typing import Literal

import polars as pl

from streamlens.diagnoses.timeline import SECONDS

UNKNOWN_TABLE = "unknown table"
FAILED = ["abandoned", "exhausted", "error"]

# How well a row's basis measures a commit. A weaker account of the same commit gives way to a stronger one.
_STRENGTH = {"attempt": 3, "client": 2, "total": 1, "sighting": 0}
_AGREE_S = 1.0
_outcome, _start, _end = pl.col("outcome"), pl.col("start"), pl.col("end")
_ELAPSED = pl.coalesce(_end - _start, "longest_s")  # an excerpt may give a duration and no stamp
_NEIGHBOURS: tuple[tuple[str, Literal["nearest", "forward", "backward"]], ...] = (
    ("end", "nearest"),
    ("start", "nearest"),
    ("end", "forward"),
    ("start", "backward"),
)

SUBMITTED = SECONDS - pl.col("duration_ms").fill_null(0).clip(0, 1e10) / 1000


def summarise(attempts: pl.DataFrame) -> pl.DataFrame:
    """One row for each commit. `first`, `slowest` and `last` are places in `attempts`; times are in seconds."""
    link, duration = pl.col("link"), pl.col("duration_ms") / 1000
    subject = pl.concat_str("database", "table", separator=".", ignore_nulls=True)
    rows = (
        attempts.with_row_index("row")
        .filter(_outcome != "shed")
        .with_columns(
            pl.col("basis").fill_null("attempt"),
            t=SECONDS,
            submitted=SUBMITTED,
            subject=pl.when(pl.col("table").is_not_null()).then(subject),
        )
        .sort("t", "link", "attempt", maintain_order=True)
    )
    if rows["link"].max():
        rows = rows.with_columns(
            link_s=duration.sum().over("commit_id", "link"),
            link_tries=pl.col("attempt").max().over("commit_id", "link"),
        )
    else:
        rows = rows.with_columns(link_s=0.0, link_tries="attempt")
    landed_all = _outcome.last() == "committed"
    commits = rows.group_by("commit_id", maintain_order=True).agg(
        pl.col("basis", "outcome").last(),
        pl.col("thread", "origin", "request_id", "key", "holder").drop_nulls().last(),
        pl.col("budget_ms").max(),
        start=pl.col("submitted").min(),
        end=pl.col("t").max(),
        attempts=pl.max_horizontal(pl.col("link_tries").max(), pl.len()),
        conflicts=(_outcome == "conflict").sum(),
        longest_s=duration.max(),
        links=link.max() + 1,
        # The subject is the link that failed or, if all landed, the one that took longest.
        last_subject=pl.col("subject").drop_nulls().last(),
        slowest_subject=pl.col("subject").get(pl.col("link_s").arg_max()),
        first_subject=pl.when(link.first().fill_null(0) == 0).then(pl.col("subject").first()),
        landed_all=landed_all,
        landed_first=((link.fill_null(0) == 0) & (_outcome == "committed")).any(),
        from_first=pl.col("attempt").first() == 1,
        cut=(pl.col("attempt").first() > 1) & (pl.col("basis").first() == "attempt"),
        first=pl.col("row").first(),
        slowest=pl.col("row").get(duration.fill_null(0).arg_max()),
        last=pl.col("row").last(),
    )
    subject = pl.coalesce(pl.when("landed_all").then("slowest_subject"), "last_subject")
    return commits.with_columns(
        subject=subject,
        elapsed_s=_ELAPSED,
        # Null where the log does not say whether an earlier database had landed.
        half_landed=_outcome.is_in(FAILED)
        & (pl.when(pl.col("basis") == "attempt").then(pl.col("links").fill_null(1)).otherwise("links") > 1),
        echo=pl.lit(None, pl.UInt32),
    ).drop("last_subject", "slowest_subject", "landed_all")


def merge(commits: pl.DataFrame) -> pl.DataFrame:
    """Count once a commit that several files tell of. `echo` is the place of the weaker account's last row."""
    strength = pl.col("basis").replace_strict(_STRENGTH, default=3)
    for level in sorted(set(commits.select(strength).to_series()), reverse=True)[1:]:
        weak, strong = commits.filter(strength == level), commits.filter(strength > level)
        pairs = _pairs(weak.drop_nulls("end"), strong.drop_nulls("end"))
        gifts = (
            pairs.sort("apart")
            .group_by("twin")
            .agg(pl.col("subject", "holder", "budget_ms", "last", "start").first().name.prefix("other_"))
        )
        commits = (
            commits.join(pairs, on="commit_id", how="anti", maintain_order="left")
            .join(gifts, left_on="commit_id", right_on="twin", how="left", maintain_order="left")
            .with_columns(
                *(pl.coalesce(name, f"other_{name}") for name in ("subject", "holder", "budget_ms")),
                start=pl.when("cut").then(pl.min_horizontal("start", "other_start")).otherwise(_start),
                echo=pl.coalesce("echo", "other_last"),
            )
            .with_columns(elapsed_s=_ELAPSED)
            .select(commits.columns)
        )
    return commits


def _pairs(weak: pl.DataFrame, strong: pl.DataFrame) -> pl.DataFrame:
    """Each weak account that lies within a strong one on its thread, or ends as and when that does."""
    found = []
    twins = strong.select("thread", twin="commit_id", twin_start=_start, twin_end=_end, twin_outcome=_outcome)
    within = (_start >= pl.col("twin_start") - _AGREE_S) & (_end <= pl.col("twin_end") + _AGREE_S)
    together = ((_end - pl.col("twin_end")).abs() <= _AGREE_S) & (_outcome == pl.col("twin_outcome"))
    # A client's log knows nothing of the server's threads.
    for side, by in (
        (twins.drop_nulls("thread"), ["thread"]),
        (twins.filter(pl.col("thread").is_null()).drop("thread"), None),
    ):
        for own, strategy in _NEIGHBOURS:
            other = f"twin_{own}"
            joined = weak.sort(own).join_asof(
                side.sort(other), left_on=own, right_on=other, by=by, strategy=strategy, check_sortedness=False
            )
            found.append(joined.filter(within | together))
    apart = (_start - pl.col("twin_start")).abs() + (_end - pl.col("twin_end")).abs()
    return pl.concat(found).with_columns(apart=apart).sort("apart", "commit_id")
