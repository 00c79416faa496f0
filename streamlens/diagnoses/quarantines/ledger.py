"""Account for each strike of a quarantine."""

from collections import Counter
from itertools import islice, pairwise
from statistics import median

from streamlens.diagnoses.quarantines.endings import (
    HANDLER,
    LEASE,
    STORE,
    Attempt,
    Ending,
    endings_of,
    endings_of_first,
)
from streamlens.diagnoses.quarantines.records import Quarantine
from streamlens.diagnoses.quarantines.signs import Signs
from streamlens.diagnoses.timeline import Row

USUAL_SPACING_S = 10.0
_MOST_STRIKES = 100
_FETCHED_TO_FAIL_S = 1.0


def ledger(one: Quarantine, signs: Signs) -> list[Attempt]:
    """The attempts that earned the strikes, first to last."""
    if one.t is None or one.row.basis == "estimated":
        return [Attempt(number, None) for number in range(min(one.strikes or 0, _MOST_STRIKES))]
    silent_first = signs.scope.system.first_attempt_silent
    acked = signs.of_stream.last(one.floor, one.t - 1, one.row.stream, "acked")
    floor = max(one.floor, acked.t if acked and one.owns(acked) else one.floor)
    found = signs.of_stream.between(floor, one.t + 0.01, one.row.stream, "claimed", backwards=True)
    claims = [claim for claim in islice(found, 2 * _MOST_STRIKES) if one.owns(claim)]
    attempts = _numbered(claims, one) if silent_first else _counted(claims, one)
    seen = [attempt for attempt in attempts if attempt.claim]
    marks = [(attempt.number, attempt.t or 0.0) for attempt in seen] + [(len(attempts), one.t)] * (
        one.row.kind == "no_progress"
    )
    steps = [(t2 - t1) / (n2 - n1) for (n1, t1), (n2, t2) in pairwise(marks) if n2 > n1]
    spacing = median(steps) if steps else USUAL_SPACING_S
    used: set[int] = set()
    for attempt, following in zip(attempts, [*attempts[1:], None], strict=True) if attempts else ():
        if attempt.claim:
            taken = one.t + 0.05 if following is None else following.t or min(attempt.claim.t + spacing, one.t)
            attempt.endings = endings_of(attempt.claim, taken, spacing, one, signs, used)
    if (
        one.row.kind != "no_progress"
        and attempts
        and not (attempts[-1].ending and attempts[-1].ending.origin == HANDLER)
    ):
        error = signs.nameless_on.last(one.t - 1, one.t, one.row.log, "handler_error")
        attempts[-1].endings = [Ending(HANDLER, error or one.row, True)]
    if one.row.kind == "no_progress" and not silent_first:  # an attempt that failed in the open is not a stall
        attempts = [attempt for attempt in attempts if not (attempt.ending and attempt.ending.origin == HANDLER)]
        attempts = _padded(attempts, one.strikes)
    if silent_first and len(attempts) > 1 and attempts[1].claim:
        last_error = signs.nameless_on.last(one.t - 1, one.t, one.row.log, "handler_error")
        attempts[0].endings = endings_of_first(
            attempts[1].claim, spacing, last_error and last_error.detail, one, signs, used
        )
    if not seen and attempts:
        _by_rhythm(attempts, one, signs)
    _agree(attempts, one)
    for attempt in attempts:
        known = min(marks, key=lambda mark: abs(mark[0] - attempt.number), default=(len(attempts), one.t))
        attempt.t = attempt.t or known[1] + (attempt.number - known[0]) * spacing
    return attempts


def _numbered(claims: list[Row], one: Quarantine) -> list[Attempt]:
    """Claims that carry their number, newest first. A number that is skipped was logged by another worker."""
    assert one.t
    total = min(
        one.strikes or (claims[0].attempt or 0) + 1 if claims and one.t - claims[0].t < 60 else one.strikes or 1,
        _MOST_STRIKES,
    )
    attempts = [Attempt(number, None) for number in range(total)]
    above, t = total, one.t
    for claim in claims:
        number = claim.attempt or 0
        if number == above and t - claim.t < 1:
            continue
        # Past a skipped number, only its timing says that a claim is of this series and not of an earlier one.
        if number >= above or (number < above - 1 and t - claim.t > 90 * (above - number)):
            break
        attempts[number] = Attempt(number, claim.t, claim)
        above, t = number, claim.t
    return attempts


def _counted(claims: list[Row], one: Quarantine) -> list[Attempt]:
    """Claims with no number, newest first. A stalled job's last claim is no run: it is fetched only to be failed."""
    assert one.t
    if claims and one.row.kind == "no_progress" and one.t - claims[0].t < _FETCHED_TO_FAIL_S:
        claims = claims[1:]
    attempts = [Attempt(0, claim.t, claim) for claim in reversed(claims)]
    return _padded(attempts, one.strikes if one.row.kind != "no_progress" else None)


def _padded(attempts: list[Attempt], strikes: int | None) -> list[Attempt]:
    """As many attempts as there were strikes: the latest that were seen, after any that were not."""
    total = min(strikes or len(attempts), _MOST_STRIKES)
    padded = [Attempt(0, None) for _ in range(total - len(attempts))] + attempts[
        len(attempts) - min(total, len(attempts)) :
    ]
    for number, attempt in enumerate(padded):
        attempt.number = number
    return padded


def _by_rhythm(attempts: list[Attempt], one: Quarantine, signs: Signs) -> None:
    """A log that records no claims at all may still show one failure for each strike, evenly spaced."""
    assert one.t
    if one.row.kind != "no_progress" or len(attempts) < 2:
        return
    reach = one.t - 120 * len(attempts)
    series = {
        STORE: list(islice(signs.store.between(reach, one.t, backwards=True), len(attempts))),
        LEASE: list(islice(signs.nameless.between(reach, one.t + 10, "lease_lost", backwards=True), len(attempts))),
    }
    for origin, found in series.items():
        steps = [later.t - earlier.t for later, earlier in pairwise(found)]
        even = len(found) == len(attempts) and max(steps) <= 1.5 * min(steps) and one.t - found[0].t <= 1.5 * max(steps)
        if even and not any(signs.claims_on.count(reach, one.t, row.log) for row in found):
            for attempt, row in zip(attempts, reversed(found), strict=True):
                attempt.endings.append(Ending(origin, row, False))
                attempt.t = row.t


def _agree(attempts: list[Attempt], one: Quarantine) -> None:
    """Where an attempt could have ended in two ways, take the way that its sure siblings did."""
    sure = Counter(a.ending.origin for a in attempts if a.ending and a.ending.sure)
    if not sure:
        return
    usual = sure.most_common(1)[0][0]
    for attempt in (attempt for attempt in attempts if attempt.ending and not attempt.ending.sure):
        attempt.endings.sort(key=lambda ending: ending.origin != usual)
        first = attempt.endings[0]
        # A silent first attempt is vouched for by the rest, unless a rival sign would make it an inherited strike.
        rivalled = len(attempt.endings) > 1 and one.row.kind != "no_progress"
        first.sure = attempt.claim is None and first.origin == usual and not rivalled
