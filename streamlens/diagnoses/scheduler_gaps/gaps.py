"""Detect gaps: waits between runs in which at least one slot was lost, and that no pause excuses."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from streamlens import words
from streamlens.diagnoses.outcome import Outcome
from streamlens.diagnoses.scheduler_gaps.calendars import OFFSETS, Calendar, Slots, calendar
from streamlens.diagnoses.scheduler_gaps.horizon import Horizon
from streamlens.diagnoses.scheduler_gaps.rhythm import long_waits
from streamlens.diagnoses.timeline import NEVER, SECONDS, Row, Timeline, rows
from streamlens.scope import Scope

RAN = ["ran", "failed"]
REFUSED = ["blocked", "overlapped", "missed"]
TRIED = [*REFUSED, "errored"]
_series, _outcome, _t = pl.col("series"), pl.col("outcome"), pl.col("t")


@dataclass(eq=False)
class Gap:
    """A hole in one job's runs. Times are seconds since the epoch."""

    before: Row
    """The last run before it, or its first refusal when no run is logged earlier."""
    after: Row | None
    start: float
    end: float | None
    """None while it is open."""
    until: float
    """Its end, or the latest time that the files cover."""
    slots: Slots
    step: float
    inferred: bool
    schedule: Row | None
    tries: dict[str, list[Row]] = field(default_factory=dict)
    """The job's refusals and failed tries within it, by outcome."""

    @property
    def host(self) -> str | None:
        """The job's host, if the same job on another host is another job."""
        host: str | None = self.before.host if self.before.instance else None
        return host

    def share(self, *spans: tuple[float, float]) -> float:
        """How much of the time from the first lost slot to the last these spans cover."""
        first, last = self.slots.first, self.slots.last
        leeway = min(self.step / 4, 5)
        if last - first < 1:
            return float(any(start - leeway <= first <= end + leeway for start, end in spans))
        return min(
            sum(max(0, min(end + leeway, last) - max(start - leeway, first)) for start, end in spans) / (last - first),
            1,
        )


class Detector:
    """The gaps in one scope's runs."""

    def __init__(self, scope: Scope, runs: pl.DataFrame, outcome: Outcome) -> None:
        self._scope, self._system, self._outcome = scope, scope.system, outcome
        self.runs = runs.with_columns(series=pl.struct("job", "instance").hash())
        self.horizon = Horizon(scope, outcome)
        self.others = Timeline(self.runs.filter(~_outcome.is_in(RAN)), "series", "outcome")
        self.definitions: dict[str, list[Row]] = defaultdict(list)
        for row in rows(scope["schedules"]):
            self.definitions[row.job].append(row)
        self._pauses = Timeline(scope["processes"].filter("own"), "event")
        self._fitting: dict[tuple[int, str], bool] = {}
        self.jobs = pl.DataFrame()
        """For each job: its `series`, `runs`, `step` and whether that was `inferred`."""

    def name_of(self, run: Row) -> str:
        """The job's name and id, or its whole command."""
        name: str = next((row.name for row in self.definitions.get(run.job, ()) if row.name), run.name or run.job)
        return name if run.job in name else f"{name} ({run.job})"

    def schedule_of(self, job: str, revision: str | None) -> Row | None:
        """The schedule stated for this revision of the job, with all its cron lines as one."""
        stated = [row for row in self.definitions.get(job, ()) if row.interval_s or row.cron]
        if revision is None and len({(row.interval_s, row.cron) for row in stated if row.revision}) == 1:
            fitting = stated
        else:
            fitting = [row for row in stated if row.revision in (None, revision)]
        lines = "\n".join(dict.fromkeys(row.cron for row in fitting if row.cron))
        if not fitting or (lines and not calendar(lines)) or (not lines and fitting[-1].interval_s <= 0):
            return None
        return Row(
            **vars(fitting[-1]) | {"cron": lines or None, "interval_s": None if lines else fitting[-1].interval_s}
        )

    def gaps(self) -> list[Gap]:
        """Every gap, in no particular order."""
        waits = self._waits()
        long, regimes = long_waits(waits, self._system.catches_up)
        waits = waits.join(regimes, on="regime", how="left", maintain_order="left")
        self.jobs = waits.group_by("series").agg(pl.col("row", "step", "inferred").last(), runs=pl.len())
        # A refusal is its own proof that a slot was lost, whatever the rhythm.
        tried = self.runs.filter(_outcome.is_in(TRIED)).select("series", "outcome", at=SECONDS).sort("at")
        suspects = long["row"]
        if tried.height:
            starts = waits.select("series", "t", "row").sort("t")
            within = tried.join_asof(starts, left_on="at", right_on="t", by="series", check_sortedness=False)
            suspects = pl.concat([suspects, within.filter(_outcome.is_in(REFUSED))["row"].drop_nulls()])
        holes = waits.filter(pl.col("row").is_in(suspects.implode()))
        found = [self._between(Row(**hole)) for hole in holes.iter_rows(named=True)]
        found += self._before_any_run(waits) + self._behind_refused_starts(waits, holes)
        return [gap for gap in found if gap]

    def _row(self, place: int) -> Row:
        row = self.runs.row(place, named=True)
        return Row(**row, t=row["ts"].timestamp())

    def _waits(self) -> pl.DataFrame:
        """Each run, with the wait that follows it and the schedule that it ran under."""
        changed = self._pauses.last(-NEVER, NEVER, "reconfigured")
        beats = (
            self.runs.select("series", "revision", "outcome", t=SECONDS)
            .with_row_index("row")
            .filter(_outcome.is_in(RAN))
            .sort("series", "t")
            .with_columns(earlier=_t < (changed.t if changed else -NEVER), open=_series.ne_missing(_series.shift(-1)))
            .with_columns(regime=pl.struct("series", "revision", "earlier").hash())
        )
        regimes = beats.unique("regime").select("regime", "earlier", "row")
        stated = []
        for (regime, earlier, _), (job, revision) in zip(
            regimes.rows(), self.runs["job", "revision"][regimes["row"]].rows(), strict=True
        ):
            schedule = self.schedule_of(job, revision)
            # A schedule with no revision is the one at collection, and says nothing of the time before an edit.
            if schedule and not (earlier and schedule.revision is None):
                found = calendar(schedule.cron) if schedule.cron else None
                stated.append((regime, schedule.interval_s, found.step if found else None))
        schema = {"regime": pl.UInt64, "interval_s": pl.Float64, "least_s": pl.Float64}
        lasts = beats.filter("open")["row"]
        places = self.runs.select("file", host=pl.when(pl.col("instance").is_not_null()).then("host"))[lasts].rows()
        nows = {place: self.horizon.now(*place) for place in dict.fromkeys(places)}
        until = beats["t"].shift(-1).scatter(beats["open"].arg_true(), [nows[place] for place in places])
        return beats.with_columns(
            wait=until - beats["t"], next_row=pl.when(~pl.col("open")).then(pl.col("row").shift(-1))
        ).join(pl.DataFrame(stated, schema, orient="row"), on="regime", how="left", maintain_order="left")

    def _between(self, hole: Row) -> Gap | None:
        before, after = self._row(hole.row), None if hole.open else self._row(hole.next_row)
        schedule = None if hole.inferred else self.schedule_of(before.job, before.revision)
        return self._gap(before, after, hole.t, hole.t + hole.wait, hole.step, hole.limit, schedule)

    def _before_any_run(self, waits: pl.DataFrame) -> list[Gap | None]:
        """Jobs that were enabled or refused before their first logged run. The gap starts a slot before the refusal."""
        firsts = waits.group_by("series").agg(pl.col("row", "t", "step", "limit").first()).rename({"row": "next_row"})
        early = (
            self.runs.select("series", "outcome", at=SECONDS)
            .with_row_index("row")
            .filter(_outcome.is_in([*TRIED, "resumed"]))
            .join(firsts, on="series", how="left")
            .filter(pl.col("at") < _t.fill_null(NEVER))
            .sort("at")
            .group_by("series")
            .agg(pl.all().first(), spacing=pl.col("at").unique().sort().diff().median())
        )
        found = []
        for hole in (Row(**row) for row in early.iter_rows(named=True)):
            first, after = self._row(hole.row), None if hole.next_row is None else self._row(hole.next_row)
            schedule = self.schedule_of(first.job, first.revision)
            days = calendar(schedule.cron) if schedule and schedule.cron else None
            step = (days.step if days else schedule.interval_s) if schedule else hole.step or hole.spacing
            start = first.t
            if first.outcome != "resumed":
                start = days.before(first.t, first.utc_offset_s or 0) if days else first.t - (step or 0)
            until = after.t if after else self.horizon.now(first.file, first.host if first.instance else None)
            found.append(self._gap(first, after, start, until, step, hole.limit or (step and step * 2), schedule))
        return found

    def _behind_refused_starts(self, waits: pl.DataFrame, holes: pl.DataFrame) -> list[Gap | None]:
        """When the scheduler itself was refused a start and nothing ran again, every job is in a gap."""
        refusals = self._scope["locks"].filter(pl.col("state") == "blocked", pl.col("guards") == "scheduler")
        refused = rows(refusals.sort("ts").tail(1))
        if not refused or (waits.height and (refused[0].t or 0) <= waits["t"].max()):  # type: ignore[operator]
            return []
        if waits.is_empty():
            first = rows(refusals.head(1))[0]
            before = Row(
                **dict.fromkeys(self.runs.columns)
                | vars(first)
                | {"job": "every job", "outcome": "blocked", "lock": None}
            )
            at = first.t or 0.0
            return [Gap(before, None, at, None, refused[0].t or at, Slots(0, at, at), 1, True, None)]
        quiet = waits.filter("open").join(holes, on="row", how="anti")
        return [
            Gap(
                run,
                None,
                hole.t,
                None,
                hole.t + hole.wait,
                Slots(0, refused[0].t, refused[0].t),
                hole.step or 1,
                hole.inferred,
                None,
            )
            for hole in (Row(**row) for row in quiet.iter_rows(named=True))
            for run in [self._row(hole.row)]
        ]

    def _gap(
        self,
        before: Row,
        after: Row | None,
        start: float,
        until: float,
        step: float | None,
        limit: float | None,
        schedule: Row | None,
    ) -> Gap | None:
        end = after.t if after else None
        off, on = self._pause(before, after, start, until)
        if off is not None and off > start + (limit or NEVER):
            end = until = off  # it was already in a gap when it was paused
            after = None
        elif on is not None:
            start = on
        elif off is not None:
            return None
        tries = {kind: list(self.others.between(start, until, before.series, kind)) for kind in TRIED}
        tries = {kind: found for kind, found in tries.items() if found}
        refusals = sorted({round(row.t) for kind in REFUSED for row in tries.get(kind, ())})
        if after and after.revision != before.revision and (edited := self.schedule_of(after.job, after.revision)):
            # The first wait after an edit may follow either schedule.
            if not self._slots(before, after, start, until, edited.interval_s, (edited.interval_s or 0) * 2, edited):
                return None
        slots = self._slots(before, after, start, until, step, limit, schedule, end is not None)
        if (
            slots is None
            and refusals
            and not (self._system.catches_up and step and after and until - start < step * 1.5)
        ):
            slots = Slots(len(refusals), refusals[0], refusals[-1])
        if slots is None:
            return None
        return Gap(
            before, after, start, end, until, slots, step or until - start or 1, schedule is None, schedule, tries
        )

    def _slots(
        self,
        before: Row,
        after: Row | None,
        start: float,
        until: float,
        step: float | None,
        limit: float | None,
        schedule: Row | None,
        closed: bool = True,
    ) -> Slots | None:
        if schedule and schedule.cron and (days := calendar(schedule.cron)):
            slots = self._by_calendar(days, before, after, start, until, closed)
            return slots if slots and slots.count else None
        if not step or not limit or until - start <= limit:
            return None
        count = max(1, round((until - start) / step) - 1 if closed else int((until - start) / step))
        last = until if self._system.catches_up or not closed else max(until - step, start + step)
        return Slots(count, start + step, last)

    def _by_calendar(
        self, days: Calendar, before: Row, after: Row | None, start: float, until: float, closed: bool
    ) -> Slots | None:
        """By the offset that the runs were logged in or, if they are off their slots by whole hours, by one that fits."""
        edges = [run for run in (before, after) if run]
        offsets = [self._offset(run) for run in (before, after or before)]
        slots = days.missed(start, until, offsets, closed)
        if not slots.count or before.outcome not in RAN:
            return slots
        on_time = edges[: 1 if self._system.catches_up and after and not self._on_any_slot(days, after) else 2]
        witnesses = [*on_time, *self._first_and_last(before)]
        if not all(days.fits(run.t, self._offset(run)) for run in witnesses):
            fitting = [shift for shift in OFFSETS if all(days.fits(run.t, shift) for run in on_time)]
            agreed = [shift for shift in fitting if all(days.fits(run.t, shift) for run in witnesses)] or fitting
            readings = [days.missed(start, until, (shift, shift), closed) for shift in agreed]
            readings += [
                days.missed(start, until, (shift, shift + change), closed)
                for shift in (OFFSETS if after and not agreed else ())
                for change in (-3600, 3600)
                if days.fits(before.t, shift) and days.fits(until, shift + change)
            ]
            if not readings and not days.fits(before.t, offsets[0]):
                self._outcome.remark(
                    "its runs do not follow its stated schedule, so they were not held to it.", self.name_of(before)
                )
                return None
            if readings and offsets[0] not in agreed:
                self._outcome.remark(
                    "its runs are off their stated schedule by whole hours; that was taken for a difference of zone, not a gap.",
                    self.name_of(before),
                )
            slots = min(readings or [slots], key=lambda reading: reading.count)
        if slots.count == 1 and offsets[0] != offsets[1]:
            self._outcome.remark(
                "one run was left out on a night when the clocks changed; schedulers differ there.",
                self.name_of(before),
            )
            return None
        return slots

    def _on_any_slot(self, days: Calendar, run: Row) -> bool:
        return any(days.fits(run.t, shift) for shift in OFFSETS)

    def _offset(self, run: Row) -> int:
        zone = self._scope.options.zones.get("")
        if run.utc_offset_s is None and zone and (offset := words.instant(run.t).astimezone(zone).utcoffset()):
            return int(offset.total_seconds())
        return int(run.utc_offset_s or 0)

    @cached_property
    def beats(self) -> Timeline:
        """Each job's runs."""
        return Timeline(self.runs.filter(_outcome.is_in(RAN)), "series")

    def _first_and_last(self, run: Row) -> list[Row]:
        """The job's first run of the day before this one ended: a schedule in the wrong zone shows at a day's edges."""
        earlier = self.beats.first(run.t - 86_000, run.t, run.series)
        return [earlier] if earlier and earlier.revision == run.revision and not self._system.catches_up else []

    def _pause(self, before: Row, after: Row | None, start: float, until: float) -> tuple[float | None, float | None]:
        """When the job was switched off within this wait, and when on again."""
        series = before.series
        offs = [self.others.first(start, until, series, kind) for kind in ("paused", "removed")]
        offs.append(self._pauses.first(start, until, "paused"))
        definitions = self.definitions.get(before.job, ())
        if after is None:
            if any(
                row.last_run and row.last_run.timestamp() > start + 5 for row in definitions if before.outcome in RAN
            ):
                return start, None  # it ran again after this log was copied
            offs += [Row(t=min(row.t or start, until)) for row in definitions if row.enabled is False]
        off = min((row.t for row in offs if row), default=None)
        ons = [self.others.last(start + 1e-3, until, series, "resumed"), self._pauses.last(start, until, "resumed")]
        if off is not None:
            ons += [self.others.first(off, until, series, "added"), self._pauses.first(off, until, "start")]
        # Pausing and enabling are a save each, and may leave no other trace than a revision that rose by two.
        latest = after.revision if after else next((row.revision for row in definitions if row.revision), None)
        if (
            (before.revision or "").isdecimal()
            and (latest or "").isdecimal()
            and int(latest or 0) - int(before.revision) >= 2
        ):
            ons += [Row(t=row.t) for row in definitions if row.revision == latest and row.t and row.t <= until] or [
                Row(t=until)
            ]
        return off, max((row.t for row in ons if row), default=None)


def stuck(detector: Detector) -> Iterator[tuple[Row, Row, Row, int]]:
    """Jobs that run on time while their cursor is marked as stuck: the mark, the last progress, the last run, the runs since."""
    for marks in detector.definitions.values():
        for mark in (row for row in marks if row.stuck_since and not any(other.enabled is False for other in marks)):
            own = detector.runs.filter(pl.col("job") == mark.job).sort("ts")
            progress = rows(own.filter(_outcome.is_in(["progressed", "resumed"])).tail(1))
            since = max([mark.stuck_since.timestamp(), *(row.t for row in progress)])
            idle = own.filter(_outcome.is_in(RAN), since < SECONDS)
            last = rows(idle.tail(1))
            # A catch-up after a truncated answer sets the same mark, but is over within a few polls.
            if idle.height >= 10 and last[0].t - since >= 3600:
                yield mark, Row(**vars(progress[0] if progress else mark) | {"t": since}), last[0], idle.height
