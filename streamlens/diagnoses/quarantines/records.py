"""Detect quarantines: one for each time a stream was set aside, however many files tell of it."""

from collections import defaultdict
from dataclasses import dataclass

from streamlens.diagnoses.timeline import NEVER, Row, rows
from streamlens.scope import Scope

# A row of the store is the logged quarantine if their times agree this well; an estimated time is far less sure.
_SAME_S = {None: 2.0, "listed": 30.0, "estimated": 900.0}


@dataclass(eq=False)
class Quarantine:
    """A stream's quarantine, as logged and as the store lists it."""

    row: Row
    stored: Row | None = None
    floor: float = -NEVER
    """The stream's previous quarantine: nothing before it counts."""
    ceiling: float = NEVER
    """Its next."""

    @property
    def t(self) -> float | None:
        """The store's own time where it keeps one, and otherwise the log's."""
        t: float | None = (
            self.stored.t if self.stored and self.stored.basis == "listed" and self.stored.t else self.row.t
        )
        return t

    @property
    def queue(self) -> str | None:
        """The queue within which its id is unique."""
        return self.row.queue or (self.stored.queue if self.stored else None) or None

    @property
    def strikes(self) -> int | None:
        """How many strikes the system counted."""
        return self.row.strikes or (self.stored.strikes if self.stored else None) or None

    def owns(self, row: Row) -> bool:
        """Whether a row with its id is about it, and not about another queue's."""
        return not (row.queue and self.queue and row.queue != self.queue)


def detect(scope: Scope) -> list[Quarantine]:
    """Every quarantine, each stream's in time order."""
    streams: dict[str, list[Quarantine]] = defaultdict(list)
    for row in sorted(rows(scope["quarantines"]), key=lambda row: (row.basis is not None, row.t or 0)):
        row.kind = row.kind or "no_progress"
        known = (one for one in reversed(streams[row.stream][-20:]) if one.owns(row))
        same = next((one for one in known if _same(one.row, row)), None)
        if same is None:
            streams[row.stream].append(Quarantine(row, row if row.basis else None))
        elif row.basis:
            same.stored = same.stored or row
    if any(name != "unknown job" for name in streams):
        streams.pop("unknown job", None)
    for found in streams.values():
        found.sort(key=lambda one: one.t or 0)
        latest: dict[str | None, Quarantine] = {}
        for one in found:
            if (earlier := latest.get(one.queue)) and earlier.t and one.t:
                one.floor, earlier.ceiling = earlier.t, one.t
            latest[one.queue] = one
    return [one for found in streams.values() for one in found]


def _same(known: Row, row: Row) -> bool:
    if known.t is None or row.t is None:
        return True
    if row.basis == "estimated" and known.basis is None and row.t < known.t:
        return True
    return bool(abs(row.t - known.t) <= _SAME_S.get(row.basis, 2.0) or (row.basis and abs(row.t - known.t) % 1800 < 2))
