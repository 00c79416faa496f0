"""What ended one attempt: the store, the handler, a lost lease or a dead worker."""

from dataclasses import dataclass, field

from streamlens.diagnoses.quarantines.records import Quarantine
from streamlens.diagnoses.quarantines.signs import Signs
from streamlens.diagnoses.timeline import NEVER, Row

STORE, LEASE, CRASH, HANDLER = "store_failure", "lease_loss", "worker_crash", "handler_error"

_ROUND_S = 0.5  # streams claimed together are logged within this
_SKEW_S = 2.0  # between two workers' clocks


@dataclass
class Ending:
    """One way that an attempt may have ended."""

    origin: str
    row: Row | None
    sure: bool
    also: list[Row] = field(default_factory=list)


@dataclass
class Attempt:
    """One strike. `claim` is None for an attempt that no log shows."""

    number: int
    t: float | None
    claim: Row | None = None
    endings: list[Ending] = field(default_factory=list)
    """What may have ended it, the most probable first."""

    @property
    def ending(self) -> Ending | None:
        """The most probable ending."""
        return self.endings[0] if self.endings else None


def endings_of(claim: Row, taken: float, spacing: float, one: Quarantine, signs: Signs, used: set[int]) -> list[Ending]:
    """For an attempt that was logged. `taken` is when the stream was next claimed; `used` holds signs already spent."""
    if named := _named(claim, taken, one, signs):
        return [named]
    # A worker runs one round at a time, so what follows its next round's claims is that round's.
    later = (
        signs.claims_on.first(claim.t + _ROUND_S, taken, claim.log) if signs.scope.system.first_attempt_silent else None
    )
    limit = min(later.t if later else NEVER, taken) - 1e-4
    store = signs.store_on.first(claim.t, limit, claim.log) or signs.store_on.first(claim.t, taken, None)
    error = signs.nameless_on.first(claim.t, limit, claim.log, "handler_error")
    found = [Ending(STORE, store, True)] if store else []
    found += [Ending(HANDLER, error, True)] if error else []
    found += _death(claim, taken + (0 if later else spacing), found, signs)
    found.sort(key=lambda ending: ending.row.t if ending.row else NEVER)
    if found and found[0].origin == CRASH:
        return found[:1]
    found = [ending for ending in found if ending.origin != CRASH]
    if store and error:  # either alone keeps the strike, and in a shared round the error may be another stream's
        first = HANDLER if one.row.kind == "errors" and error.t < store.t else STORE
        found = sorted((Ending(e.origin, e.row, False) for e in found), key=lambda ending: ending.origin != first)
    if lost := _lease(claim, taken, spacing, signs, used, later, ended=bool(found)):
        if found and lost.origin != found[0].origin:
            found[0].sure = lost.sure = False
        found.append(lost)
    return found


def _named(claim: Row, taken: float, one: Quarantine, signs: Signs) -> Ending | None:
    """A line that names the stream and says how this attempt ended."""
    for event, origin in (
        ("handler_error", HANDLER),
        ("lease_lost", LEASE),
        ("store_failed", STORE),
        ("crashed", CRASH),
    ):
        reach = taken + (600 if claim.attempt is not None else 0.01)
        for row in signs.of_stream.between(claim.t, min(reach, one.ceiling), claim.stream, event):
            own = row.attempt == claim.attempt if row.attempt is not None else row.t <= taken + 0.01
            if own and one.owns(row):
                return Ending(origin, row, True)
    return None


def _death(claim: Row, until: float, others: list[Ending], signs: Signs) -> list[Ending]:
    """The worker ended or started anew, and wrote nothing more."""
    for row in signs.lives_on.between(claim.t + 1e-4, until, claim.log):
        if row.event == "start" and claim.pid is not None and row.pid == claim.pid and claim.pid > 1:
            continue
        wrote_on = (
            claim.pid is not None
            and row.pid != claim.pid
            and signs.by_worker.count(row.t + 1e-3, until + 60, claim.log, claim.pid)
        )
        if not wrote_on:
            return [Ending(CRASH, row, row.event != "stop")]
    if claim.pid is not None and not others and not signs.by_worker.count(claim.t + 1e-3, NEVER, claim.log, claim.pid):
        successors = (signs.by_worker.first(-NEVER, NEVER, log, pid) for log, pid in signs.workers if log == claim.log)
        if newcomer := next((row for row in successors if row and claim.t < row.t <= until), None):
            return [Ending(CRASH, newcomer, False)]
    # A worker that comes back under a new name leaves a log that stops dead at the claim.
    if not others and signs.spans.get(claim.log, (0, NEVER))[1] <= claim.t + _ROUND_S:
        starts = (row for row in signs.lives.between(claim.t, until) if row.event == "start")
        if start := next(starts, None):
            return [Ending(CRASH, start, False)]
    return []


def _lease(
    claim: Row, taken: float, spacing: float, signs: Signs, used: set[int], later: Row | None, ended: bool
) -> Ending | None:
    """The worker found, when it had finished, that the stream had been taken from it."""
    reach = taken + max(6 * spacing, 60)
    # If something else ended the round, only a loss before the worker's next claim can still be this attempt's.
    again = signs.claims_on.first(claim.t + _ROUND_S, reach, claim.log)
    for row in signs.nameless_on.between(
        taken - _SKEW_S, again.t if again and ended else reach, claim.log, "lease_lost"
    ):
        if id(row) not in used and row.t > claim.t:
            used.add(id(row))
            return Ending(LEASE, row, later is None and (again is None or again.t >= row.t))

    def own(event: str) -> Row | None:
        found = signs.of_stream.between(claim.t + 1e-4, reach, claim.stream, event)
        row = next((row for row in found if (row.log, row.pid) == (claim.log, claim.pid)), None)
        repeat = next(
            (
                r
                for r in signs.of_stream.between(claim.t + 1e-3, reach, claim.stream, "claimed")
                if (r.log, r.pid) == (claim.log, claim.pid)
            ),
            None,
        )
        return row if row and not (repeat and repeat.t < row.t - 1) else None

    return _expiry(claim, taken, own("lease_expired"), own("handler_done"), signs, ended)


def _expiry(
    claim: Row, taken: float, expired: Row | None, done: Row | None, signs: Signs, ended: bool
) -> Ending | None:
    """An expired lock follows a blocked worker and a frozen store alike. The handler's time tells them apart."""
    if not expired and not done:
        return None
    took = (done.duration_s or done.t - claim.t) if done else None
    # A lock is renewed at half its life. Unstated, that life is at most the time until the stall was noticed.
    slow = took is not None and took >= (signs.lease_s or taken - claim.t) / 2
    if ended:
        first_error = signs.store_on.first(claim.t, taken, claim.log)
        return (
            Ending(LEASE, done, False) if slow and done and (first_error is None or first_error.t >= done.t) else None
        )
    counted = signs.counted(claim.t, min(taken, expired.t if expired else taken))
    store_bad = counted is not None and counted[0] > 2  # a blocked loop times out a call or two by itself
    quarter = (taken - claim.t) / 4
    others = (
        signs.by_worker.first(claim.t + quarter, taken - quarter, *w)
        for w in signs.workers
        if w != (claim.log, claim.pid)
    )
    noticed = signs.of_stream.first(claim.t, (expired.t if expired else taken) - 1, claim.stream, "stalled")
    witness = noticed or next(filter(None, others), None) or (counted[1] if counted and not counted[0] else None)
    also = [row for row in (done, counted[1] if counted and store_bad else witness) if row]
    if store_bad and not (slow and witness):
        return Ending(STORE, expired or done, bool(done) and not slow, also)
    if slow or (witness and not done):
        return Ending(LEASE, expired or done, bool(slow and witness and expired), also)
    return Ending(STORE, expired, False, also) if done and expired else None


def endings_of_first(
    first_retry: Row, spacing: float, error: str | None, one: Quarantine, signs: Signs, used: set[int]
) -> list[Ending]:
    """For a first attempt that logs no claim. Its end lies about one spacing before the first retry, on any worker."""
    t, floor = first_retry.t, max(one.floor, first_retry.t - 1.5 * spacing - _SKEW_S)
    for event, origin in (("handler_error", HANDLER), ("lease_lost", LEASE)):
        rows = signs.of_stream.between(
            max(one.floor, t - 600), t + 6 * spacing, first_retry.stream, event, backwards=True
        )
        if named := next((row for row in rows if row.attempt == 0), None):
            return [Ending(origin, named, True)]
    same_error = (
        signs.errors_by_text.last(max(one.floor, t - 2 * spacing - _SKEW_S), t - 1e-4, error) if error else None
    )
    losses = (row for row in signs.nameless.between(t - _SKEW_S, t + 2 * spacing, "lease_lost") if id(row) not in used)
    restarts = (
        row
        for row in signs.lives.between(floor, t, backwards=True)
        if signs.spans.get(row.log, (NEVER,))[0] < row.t - 1
    )
    found = {
        HANDLER: same_error,
        STORE: signs.store.last(floor, t - 1e-4),
        LEASE: next(losses, None),
        CRASH: next(restarts, None),
    }
    endings = [Ending(origin, row, False) for origin, row in found.items() if row]
    # An open breaker holds the next claim back by its cool-down, 30 s by default.
    if (
        not endings
        and (store := signs.store.last(max(one.floor, floor - 35), floor))
        and signs.any_store.count(store.t, t) > 3
    ):
        return [Ending(STORE, store, False)]
    return endings
