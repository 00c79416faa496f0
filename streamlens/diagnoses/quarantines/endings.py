"""What ended one attempt: the store, the handler, a lost lease or a dead worker."""

from itertools import islice, pairwise

from streamlens.diagnoses.quarantines.attempts import CRASH, HANDLER, LEASE, ROUND_S, STORE, Ending, is_after
from streamlens.diagnoses.quarantines.deaths import death_after, latest_restart
from streamlens.diagnoses.quarantines.records import Quarantine
from streamlens.diagnoses.quarantines.signs import Signs
from streamlens.diagnoses.timeline import NEVER, Row

_SKEW_S = 2.0  # between two workers' clocks
_STRAY_ERRORS = 2  # a blocked loop times out a call or two by itself

Reports = dict[tuple[int, str], Row]
"""What a worker said of a run, by the `id` of the run's claim and the event."""


def patience(spacing: float) -> float:
    """How long after losing a stream a slow worker may still report that."""
    return max(6 * spacing, 60)


def endings_of(
    claim: Row, taken: float, spacing: float, one: Quarantine, signs: Signs, used: set[int], reports: Reports
) -> list[Ending]:
    """For an attempt that was logged. `taken` is when the stream was next claimed; `used` holds signs already spent."""
    if named := _named(claim, taken, one, signs):
        return [named]
    # A worker runs one round at a time, so what follows its next round's claims is that round's.
    later = signs.claims_on.first(claim.t + ROUND_S, taken, claim.log) if signs.in_rounds else None
    reach = taken + patience(spacing)
    expired, done = (
        reports.get((id(claim), event)) or _own(claim, reach, event, signs)
        for event in ("lease_expired", "handler_done")
    )
    done = done or _own(claim, reach, "acked", signs)
    limit = min(later.t if later else NEVER, expired.t if expired else NEVER, taken) - 1e-4
    store = _store_failure(claim, limit, signs)
    error = signs.nameless_on.first(claim.t, limit, claim.log, "handler_error")
    found = [ending for ending in (store, Ending(HANDLER, error, True) if error else None) if ending]
    # A worker that reports its lost lease was alive at the end of the attempt, whatever befell it afterwards.
    outlived = signs.nameless_on.first(max(claim.t, taken - _SKEW_S), reach, claim.log, "lease_lost")
    until = min(taken + (0 if later else spacing), outlived.t if outlived else NEVER)
    alive = done if done and done.t < taken else claim
    if not expired and (death := death_after(alive, until, bool(found), signs)):
        if all(ending.t > death.t for ending in found):
            # The log may be several workers', and the start another's.
            if not outlived or outlived.pid != claim.pid:
                return _rivals(death, store) if store and signs.in_rounds else [death]
            # One late loss is more often a later round's.
            due = outlived.t <= taken + spacing or signs.nameless_on.count(taken, reach, claim.log, "lease_lost") > 1
            lost = _dropped(claim, taken, reach, signs, used, later, ended=False) if due else None
            return _rivals(lost, death) if lost else _rivals(death)
        if not signs.in_rounds:  # a client rides out the store's errors, so the death may be the cause
            return _rivals(*found, death) if found[0].sure else _rivals(death, *found)
    if store and error:  # either alone keeps the strike, and in a shared round the error may be another stream's
        first = HANDLER if one.row.kind == "errors" and error.t < store.t else STORE
        found = sorted(_rivals(*found), key=lambda ending: ending.origin != first)
    if lost := _dropped(claim, taken, reach, signs, used, later, ended=bool(found)):
        return _rivals(*found, lost) if found else [lost]
    return _expiry(claim, taken, expired, done, found, signs) if expired or done else found


def _rivals(*endings: Ending) -> list[Ending]:
    """Of several ways that an attempt may have ended, none is sure."""
    return [Ending(ending.origin, ending.row, False) for ending in endings]


def _store_failure(claim: Row, until: float, signs: Signs) -> Ending | None:
    """Sure only if the error is plainly the store's, and the claim's own process or the store itself logged it."""

    def own(presumed: bool) -> Row | None:
        found = (signs.store_by.first(claim.t, until, claim.log, pid, presumed) for pid in (claim.pid, None))
        return next(filter(None, found), None)

    if row := own(presumed=False) or signs.store_on.first(claim.t, until, None):
        return Ending(STORE, row, True)
    # An outage reaches every process, but a failed round is one process's own.
    row = own(presumed=True) or (None if signs.in_rounds else signs.store_on.first(claim.t, until, claim.log))
    return Ending(STORE, row, False) if row else None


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


def _own(claim: Row, until: float, event: str, signs: Signs) -> Row | None:
    """What the claim's own worker said of the stream, before it claimed that stream again."""
    if signs.in_rounds:
        return None

    def first(event: str) -> Row | None:
        found = signs.of_stream.between(claim.t, until, claim.stream, event)
        return next(
            (row for row in found if (row.log, row.pid) == (claim.log, claim.pid) and is_after(row, claim)), None
        )

    row = first(event)
    again = first("claimed") if row else None
    return None if row and again and again.t < row.t - 1 else row


def reports_of(runs: list[Row], until: float, one: Quarantine, signs: Signs) -> Reports:
    """Runs may overlap in a log that several workers share. Where each run has a report, they pair off in order."""
    paired: Reports = {}
    for log, pid in {(run.log, run.pid) for run in runs}:
        own = [run for run in runs if (run.log, run.pid) == (log, pid)]
        for event in ("lease_expired", "handler_done"):
            found = islice(signs.of_stream.between(own[0].t, until, one.row.stream, event), 4 * len(runs))
            said = [row for row in found if (row.log, row.pid) == (log, pid) and one.owns(row)]
            said = said[:1] + [row for before, row in pairwise(said) if row.t - before.t > 1]  # each may be repeated
            if len(said) == len(own) and all(map(is_after, said, own)):
                paired |= {(id(run), event): row for run, row in zip(own, said, strict=True)}
    return paired


def _dropped(
    claim: Row, taken: float, reach: float, signs: Signs, used: set[int], later: Row | None, ended: bool
) -> Ending | None:
    """The worker found, when it had finished, that the stream had been taken from it."""
    # If something else ended the round, only a loss before the worker's next claim can still be this attempt's.
    again = signs.claims_on.first(claim.t + ROUND_S, reach, claim.log)
    until = again.t if again and ended else reach
    for row in signs.nameless_on.between(taken - _SKEW_S, until, claim.log, "lease_lost"):
        if id(row) not in used and row.t > claim.t:
            used.add(id(row))
            return Ending(LEASE, row, later is None and (again is None or again.t >= row.t))
    return None


def _expiry(
    claim: Row, taken: float, expired: Row | None, done: Row | None, found: list[Ending], signs: Signs
) -> list[Ending]:
    """An expired lock follows a blocked worker and a frozen store alike. The handler's time tells them apart."""
    slow = done is not None and _outlasted(claim, done, expired, taken, signs.lease_s)
    if found:
        # Errors that appear only once a slow handler returns are the blocked worker's own broken connections.
        # And a doubtful error or two are no outage.
        if done and slow:
            stray = not found[0].sure and signs.store.count(claim.t, done.t - ROUND_S) <= _STRAY_ERRORS
            if stray or found[0].t >= done.t - ROUND_S:
                return _rivals(Ending(LEASE, done, False), *found)
        return found
    end = min(taken, expired.t if expired else taken)
    counted = signs.counted(claim.t, end)
    store_bad = counted is not None and (counted.failures > _STRAY_ERRORS or (counted.opened and not slow))
    # Another worker's dealings with the store in mid-attempt show that the store was answering.
    middle = signs.answered.between(claim.t + (end - claim.t) / 4, (expired.t if expired else end) - 1)
    answered = next((row for row in middle if row.event == "stalled" or row.log != claim.log), None)
    witness = answered or (counted.sample if counted and not counted.failures else None)
    also = [row for row in (done, counted.sample if counted and store_bad else witness) if row]
    if store_bad and not (slow and witness):
        return [Ending(STORE, expired or done, bool(done) and not slow, also)]
    if slow or (witness and not done):
        return [Ending(LEASE, expired or done, bool(slow and witness and expired), also)]
    return [Ending(STORE, expired, False, also)] if done and expired else []


def _outlasted(claim: Row, done: Row, expired: Row | None, taken: float, lease_s: float | None) -> bool:
    """Whether the handler's own time was enough to lose a lock that was fresh when it began."""
    took = done.duration_s or done.t - claim.t
    if lease_s:
        return bool(took >= 0.9 * lease_s)
    # A working store refuses the result at once, so then the lock had run out while the handler ran.
    return bool(took > expired.t - done.t + ROUND_S if expired else took >= (taken - claim.t) / 2)


def endings_before(stall: Row, since: float, signs: Signs) -> list[Ending]:
    """For an attempt known only by the stall that followed it. These rest on timing alone."""
    expired = signs.of_stream.first(since, stall.t + (stall.t - since), stall.stream, "lease_expired")
    store = signs.store.last(since, min(stall.t, expired.t if expired else NEVER))
    restart = latest_restart(since, stall.t, signs)
    if store and (expired or not restart):
        return [Ending(STORE, store, False)]
    if expired:  # the store answered whoever noticed the stall, while this worker was still at it
        return [Ending(LEASE, expired, False)] if expired.t > stall.t + 1 else []
    return [Ending(CRASH, restart, False)] if restart and not store else []


def endings_of_first(
    first_retry: Row, spacing: float, error: str | None, one: Quarantine, signs: Signs, used: set[int]
) -> list[Ending]:
    """For a first attempt that logs no claim. Its end lies about one spacing before the first retry, on any worker."""
    t, floor = first_retry.t, max(one.floor, first_retry.t - 1.5 * spacing - _SKEW_S)
    # What precedes the stream's previous retry belongs to an earlier event, which was acknowledged in the end.
    previous = signs.of_stream.last(one.floor, t - ROUND_S, first_retry.stream, "claimed")
    since = max(one.floor, previous.t if previous else -NEVER, t - patience(spacing))
    for event, origin, until in (("handler_error", HANDLER, t + _SKEW_S), ("lease_lost", LEASE, t + 6 * spacing)):
        rows = signs.of_stream.between(since, until, first_retry.stream, event, backwards=True)
        if named := next((row for row in rows if row.attempt == 0), None):
            return [Ending(origin, named, True)]
    # With backoff the first retry may come sooner or later than the others suggest.
    earliest = max(one.floor, t - 2 * spacing - _SKEW_S)
    same_error = signs.errors_by_text.last(earliest, t - 1e-4, error) if error else None
    # An error that a trace line gives to a named stream is that stream's; the lines above found none for this one.
    if same_error and signs.named_errors.count(same_error.t, same_error.t + ROUND_S, same_error.log):
        same_error = None
    losses = (row for row in signs.nameless.between(t - _SKEW_S, t + 2 * spacing, "lease_lost") if id(row) not in used)
    found = {
        HANDLER: same_error,
        STORE: signs.store.last(floor, t - 1e-4),
        LEASE: next(losses, None),
        CRASH: latest_restart(floor, t, signs),
    }
    endings = [Ending(origin, row, False) for origin, row in found.items() if row]
    # Of rival signs, take the one that lies in the attempt's own slot: just after a claim one spacing back.
    endings.sort(key=lambda ending: not 0 <= ending.t - (t - spacing) + ROUND_S <= spacing / 4 + ROUND_S)
    if not endings and error and (other := signs.nameless.last(floor, t - 1e-4, "handler_error")):
        return [Ending(HANDLER, other, False)]  # an error's text may change from one attempt to the next
    # An open breaker holds the next claim back by its cool-down, 30 s by default.
    if (
        not endings
        and (store := signs.store.last(max(one.floor, floor - 35), floor))
        and signs.any_store.count(store.t, t) > 3
    ):
        return [Ending(STORE, store, False)]
    return endings
