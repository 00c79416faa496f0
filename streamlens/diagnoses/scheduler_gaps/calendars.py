"""The slots of a cron expression that fall in a hole between two runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from heapq import merge
from itertools import groupby, pairwise

from cronsim import CronSim, CronSimError

_EPOCH = datetime(1970, 1, 1)
_MOST_SLOTS = 5_000
# Every offset in use is a multiple of half an hour, but for a handful.
OFFSETS = sorted(range(-12 * 3600, 14 * 3600 + 1, 1800), key=abs)


@dataclass(frozen=True)
class Slots:
    """The runs that were due in a hole and did not happen. Times are seconds since the epoch."""

    count: int
    first: float
    last: float


@dataclass(frozen=True)
class Calendar:
    """One job's cron expressions, evaluated on the wall clock."""

    expressions: tuple[str, ...]
    step: float
    """The least time between two slots."""

    def _after(self, wall: float, reverse: bool = False) -> Iterator[float]:
        start = _EPOCH + timedelta(seconds=wall)
        moments = merge(*(CronSim(expression, start, reverse) for expression in self.expressions), reverse=reverse)
        return ((moment - _EPOCH).total_seconds() for moment, _ in groupby(moments))

    def before(self, t: float, offset: int) -> float:
        """The slot before the one at this time."""
        return next(self._after(t + offset - self._leeway, reverse=True), t + offset - self.step) - offset

    def after(self, t: float, offset: int) -> float:
        """The slot after the one at this time."""
        return next(self._after(t + offset + self._leeway), t + offset + self.step) - offset

    def fits(self, t: float, offset: int) -> bool:
        """Whether a run at this time is on a slot."""
        wall = t + offset
        return next(self._after(wall - min(self.step * 0.75, 600) - 1), float("inf")) <= wall + self._leeway

    def missed(self, start: float, until: float, offsets: Sequence[int], closed: bool) -> Slots:
        """Slots after a run at `start`. The run that closes a hole serves the last slot before it, however late.

        Across a change of the clocks, a job may follow the wall clock or the elapsed time: the kinder reading is taken.
        """
        before, after = offsets
        readings = [self._missed(start, until, before, offset, closed) for offset in dict.fromkeys([after, before])]
        return min(readings, key=lambda slots: slots.count)

    def _missed(self, start: float, until: float, before: int, after: int, closed: bool) -> Slots:
        begin = start + before + self._leeway
        end = until + after + (self._leeway if closed else -min(self.step / 2, 120) - 2)
        slots: list[float] = []
        for slot in self._after(begin):
            if slot > end:
                break
            if len(slots) == _MOST_SLOTS:  # a long outage of a frequent job: the count is scaled up from here
                return Slots(round(_MOST_SLOTS * (end - begin) / (slot - begin)), slots[0] - before, until - self.step)
            slots.append(slot)
        slots = slots[:-1] if closed else slots
        return Slots(len(slots), slots[0] - before, slots[-1] - after) if slots else Slots(0, until, until)

    @property
    def _leeway(self) -> float:
        """How early a run may be stamped, by a clock that is a little behind."""
        return min(self.step / 4, 20)


@lru_cache(maxsize=2**14)
def calendar(expressions: str) -> Calendar | None:
    """The calendar of one or more expressions, a line each; None if one cannot be read."""
    try:
        parsed = [CronSim(expression, _EPOCH) for expression in expressions.split("\n")]
    except (CronSimError, ValueError):
        return None

    def least(values: set[int], cycle: int) -> int:
        ordered = sorted(values)
        return min(later - earlier for earlier, later in pairwise([*ordered, ordered[0] + cycle]))

    fields = [{value for one in parsed for value in getattr(one, name)} for name in ("seconds", "minutes", "hours")]
    scales = zip(fields, (60, 60, 24), (1, 60, 3600), strict=True)
    step = next((least(values, cycle) * unit for values, cycle, unit in scales if len(values) > 1), 86_400)
    return Calendar(tuple(expressions.split("\n")), step)
