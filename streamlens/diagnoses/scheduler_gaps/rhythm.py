"""Which waits between runs are too long: by a stated interval, or by the job's own habit."""

import polars as pl

DAY = 86_400
_CYCLES = [60, 3600, DAY, 7 * DAY]
_SATURDAY = 2 * DAY  # the epoch began on a Thursday

# A lost slot doubles the wait, so the line is drawn halfway. A scheduler that catches up loses no slot until it is a
# whole interval late. An inferred interval is trusted less than a stated one.
_LATE = 0.5
_LATE_CATCHING_UP = 0.95
_LATE_INFERRED = 0.75
# Jitter widens the limit, by this many median absolute deviations of the job's own waits.
_DEVIATIONS = 7
_DEVIATIONS_INFERRED = 10
# Waits that scatter more than this share of their median have no rhythm; fewer than eight must be steadier still.
_SCATTER = 0.3
_SCATTER_OF_FEW = 0.1

_wait, _t, _open = pl.col("wait"), pl.col("t"), pl.col("open")


def long_waits(waits: pl.DataFrame, catches_up: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The waits that may be gaps, and each regime's `step` (null if it has no rhythm) and `limit`.

    `waits` has a row for each run, in order: `regime` (a job under one schedule), `t`, `wait` until the next run or
    until now, `open`, and the stated `interval_s` or the calendar's `least_s`.
    """
    stated, least, usual, scatter = pl.col("interval_s"), pl.col("least_s"), pl.col("usual"), pl.col("scatter")
    inferred = stated.is_null() & least.is_null()
    waits = waits.with_columns(habit=False)
    if len(habits := _habits(waits.filter(inferred))):
        waits = waits.with_columns(habit=pl.col("row").is_in(habits.implode()))
    sample = _wait.filter(~_open & ~pl.col("habit") & (_wait > 0.2) & least.is_null())
    regimes = waits.group_by("regime").agg(
        pl.col("interval_s", "least_s").first(),
        usual=sample.median(),
        scatter=(sample - sample.median()).abs().median(),
        samples=sample.len(),
    )
    samples = pl.col("samples")
    steady = (samples >= 2) & (scatter <= usual * pl.when(samples < 8).then(_SCATTER_OF_FEW).otherwise(_SCATTER))
    step = pl.coalesce(stated, least, pl.when(steady).then(usual))
    typical = pl.when(samples >= 5).then(usual.clip(stated, stated * 1.5)).otherwise(stated)
    late = _LATE_CATCHING_UP if catches_up else _LATE
    limit = (
        pl.when(stated.is_not_null())
        .then(typical + pl.max_horizontal(stated * late, pl.when(samples >= 5).then(scatter * _DEVIATIONS)))
        .when(least.is_not_null())
        .then(least * 1.25)
        .when(steady)
        .then(usual + pl.max_horizontal(usual * max(late, _LATE_INFERRED), scatter * _DEVIATIONS_INFERRED))
    )
    regimes = regimes.select("regime", step=step, limit=limit, inferred=inferred)
    waits = waits.join(regimes.select("regime", "limit"), on="regime", how="left", maintain_order="left")

    def neighbour(distance: int) -> pl.Expr:
        """Whether the wait this far away is about as long: the job then had another rhythm, not a gap."""
        other = _wait.shift(distance)
        same_job = pl.col("series").shift(distance) == pl.col("series")
        return (same_job & (other >= _wait * 0.75) & (other <= _wait * 50) & ~_open.shift(distance)).fill_null(False)

    changed = inferred & ((neighbour(1) & neighbour(2)) | (neighbour(-1) & neighbour(-2)))
    return waits.filter(_wait > pl.col("limit"), ~pl.col("habit"), ~changed), regimes


def _habits(waits: pl.DataFrame) -> pl.Series:
    """Long waits that recur at the same point of the minute, hour, day or week: nights, weekends, bunched schedules."""
    week = (_t - _SATURDAY) % (7 * DAY)
    facts = waits.group_by("regime").agg(
        short=_wait.filter(~_open & (_wait > 0.2)).quantile(0.25, "lower"),
        began=_t.min(),
        span=_t.max() - _t.min(),
        # Noon on Saturday to Sunday morning, UTC, is within the weekend in every zone.
        rests=~week.is_between(DAY / 2, DAY * 1.4).any(),
    )
    short, length = pl.col("short"), pl.col("length")
    to_noon = (DAY / 2 - week) % (7 * DAY)
    weekend = pl.col("rests") & (to_noon < _wait) & ((_wait >= 2 * DAY) | _open)
    holes = (
        waits.join(facts, on="regime")
        .filter(_wait > short * 1.4)
        .with_columns(length=_wait - pl.when(weekend).then(2 * DAY).otherwise(0), leeway=(short * 0.45).clip(1, 1800))
    )
    if holes.is_empty():
        return holes["row"]
    leeway, cycle = pl.col("leeway"), pl.col("cycle")
    shifts = pl.DataFrame(
        [(c, c * k) for c in _CYCLES for k in (-4, -3, -2, -1, 1, 2, 3, 4)], ["cycle", "by"], orient="row"
    )
    others = holes.filter(~_open).select("regime", other_t=_t, other=length).sort("other_t")
    difference = (pl.col("other") - length).abs()
    # The clocks change on a Sunday, which moves one end of that night's wait by an hour.
    sunday = ((1.1 * DAY - week) % (7 * DAY) < _wait + 3600) & (_wait > 4 * 3600)
    alike = (
        (difference <= leeway) | (sunday & ((difference - 3600).abs() <= leeway)) | (_open & (pl.col("other") > length))
    )
    matches = (
        holes.join(shifts, how="cross")
        .filter(length < cycle + leeway, short < cycle)
        .with_columns(shifted=_t + pl.col("by"))
        .sort("shifted")
        .join_asof(
            others, left_on="shifted", right_on="other_t", by="regime", strategy="nearest", check_sortedness=False
        )
        .filter((pl.col("other_t") - pl.col("shifted")).abs() <= leeway, alike)
        .group_by("row", "cycle")
        .agg(pl.len(), pl.col("span").first())
        .filter((pl.col("len") >= 2) | (pl.col("span") < 6 * cycle) | (cycle >= DAY) & (pl.col("span") < 9 * cycle))
    )
    # In a log of one night, the sign of a night is that the job comes back at the hour at which it first ran.
    morning = ((_t + _wait - pl.col("began") + leeway) % DAY <= 2 * leeway) & length.is_between(4 * 3600, DAY)
    alone = holes.filter((length <= short * 1.4) | (morning & ~_open & (pl.col("span") < 5 * DAY)))
    return pl.concat([matches["row"], alone["row"]])
