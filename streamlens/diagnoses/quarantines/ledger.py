"""Account for each strike of a quarantine."""

from collections import Counter
from itertools import islice, pairwise, zip_longest
from statistics import median

from streamlens.diagnoses.quarantines.attempts import HANDLER, LEASE, STORE, Attempt, Ending
from streamlens.diagnoses.quarantines.deaths import deaths_in_order
from streamlens.diagnoses.quarantines.endings import endings_before, endings_of, endings_of_first, patience, reports_of
from streamlens.diagnoses.quarantines.records import Quarantine
from streamlens.diagnoses.quarantines.signs import Signs
from streamlens.diagnoses.timeline import Row

USUAL_SPACING_S = 10.0
_MOST_STRIKES = 100
_FETCHED_TO_FAIL_S = 2.0  # allows for stamps in whole seconds


def ledger(one: Quarantine, signs: Signs) -> list[Attempt]:
    """The attempts that earned the strikes, first to last."""
    if one.t is None and one.row.kind == "no_progress" and (deaths := deaths_in_order(one, _MOST_STRIKES, signs)):
        return _padded([Attempt(0, None, endings=[death]) for death in deaths], one.strikes)
    if one.t is None or one.row.basis == "estimated":
        return [Attempt(number, None) for number in range(min(one.strikes or 0, _MOST_STRIKES))]
    end, unreported = one.t, one.row.kind == "no_progress"
    claims = _claims(one, end, signs)
    attempts = _numbered(claims, one, end) if signs.in_rounds else _counted(claims, one, end)
    marks = [(attempt.number, attempt.claim.t) for attempt in attempts if attempt.claim]
    if unreported:
        marks.append((len(attempts), end))
    steps = [(t2 - t1) / (n2 - n1) for (n1, t1), (n2, t2) in pairwise(marks) if n2 > n1]
    spacing = median(steps) if steps else USUAL_SPACING_S
    used: set[int] = set()
    runs = [attempt.claim for attempt in attempts if attempt.claim]
    reports = {} if signs.in_rounds else reports_of(runs, end + patience(spacing), one, signs)
    for attempt, following in zip_longest(attempts, attempts[1:]):
        if attempt.claim:
            taken = end + 0.05 if following is None else following.t or min(attempt.claim.t + spacing, end)
            attempt.endings = endings_of(attempt.claim, taken, spacing, one, signs, used, reports)
    last_error = None if unreported else signs.nameless_on.last(end - 1, end, one.row.log, "handler_error")
    last = attempts[-1].ending if attempts else None
    if not unreported and attempts and attempts[-1].origin != HANDLER:
        attempts[-1].endings = [Ending(HANDLER, last_error or one.row, True)]
    if signs.in_rounds and len(attempts) > 1 and attempts[1].claim:
        error = last_error.detail if last_error else None
        attempts[0].endings = endings_of_first(attempts[1].claim, spacing, error, one, signs, used)
    if signs.in_rounds and not unreported and not last_error and last and last.origin == STORE and last.t <= end:
        _thrown_by_handler(attempts, last)
    if unreported and not signs.in_rounds:
        attempts = _stalled(attempts, one, end, signs)
    if unreported and not claims and not any(attempt.ending for attempt in attempts):
        _by_rhythm(attempts, end, signs)
    _agree(attempts, one, signs)
    for attempt in attempts:
        known = min(marks, key=lambda mark: abs(mark[0] - attempt.number), default=(len(attempts), end))
        attempt.t = attempt.t or known[1] + (attempt.number - known[0]) * spacing
    return attempts


def _claims(one: Quarantine, end: float, signs: Signs) -> list[Row]:
    """The stream's claims since its strikes were last cleared, newest first."""
    stream, floor = one.row.stream, one.floor
    acked = signs.of_stream.last(floor, end - 1, stream, "acked")
    # An application may call a job complete when its handler returns, before the store has refused to record that.
    if (
        acked
        and one.owns(acked)
        and (signs.in_rounds or not signs.of_stream.count(acked.t, end + 1, stream, "stalled"))
    ):
        floor = acked.t
    found = signs.of_stream.between(floor, end + 0.01, stream, "claimed", backwards=True)
    return [claim for claim in islice(found, 2 * _MOST_STRIKES) if one.owns(claim)]


def _numbered(claims: list[Row], one: Quarantine, end: float) -> list[Attempt]:
    """Claims that carry their number, newest first. A number that is skipped was logged by another worker."""
    latest = (claims[0].attempt or 0) if claims and end - claims[0].t < 60 else 0
    total = min(one.strikes or latest + 1, _MOST_STRIKES)
    attempts = [Attempt(number, None) for number in range(total)]
    above, t = total, end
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


def _counted(claims: list[Row], one: Quarantine, end: float) -> list[Attempt]:
    """Claims with no number, newest first. A stalled job's last claim is no run: it is fetched only to be failed."""
    unreported = one.row.kind == "no_progress"
    # An application may log both the event and its handler's start.
    claims = [
        claim
        for claim, before in zip_longest(claims, claims[1:])
        if not (unreported and before and claim.t - before.t < _FETCHED_TO_FAIL_S / 4)
    ]
    if claims and unreported and end - claims[0].t < _FETCHED_TO_FAIL_S:
        claims = claims[1:]
    return _padded([Attempt(0, claim.t, claim) for claim in reversed(claims)], None if unreported else one.strikes)


def _stalled(attempts: list[Attempt], one: Quarantine, end: float, signs: Signs) -> list[Attempt]:
    """One attempt for each stall. Those whose claims are not logged are judged by what preceded their stalls."""
    attempts = [attempt for attempt in attempts if attempt.origin != HANDLER]  # a failure in the open is no stall
    found = signs.of_stream.between(max(one.floor, end - 3600) + 1, end + 1, one.row.stream, "stalled")
    reports = [row for row in islice(found, 2 * _MOST_STRIKES) if one.owns(row)]
    # Every listener may report the same stall.
    stalls = reports[:1] + [row for before, row in pairwise(reports) if row.t - before.t > 1]
    attempts = _padded(attempts, one.strikes or max(len(attempts), len(stalls)))
    if len(stalls) == len(attempts):
        reach = stalls[1].t - stalls[0].t if len(stalls) > 1 else 2 * (signs.scope.setting("lease_s") or 0)
        for attempt, stall in zip(attempts, stalls, strict=True):
            if attempt.claim is None:
                attempt.t = stalls[attempt.number - 1].t if attempt.number else stall.t - 1.5 * reach
                attempt.endings = endings_before(stall, attempt.t, signs)
    return attempts


def _padded(attempts: list[Attempt], strikes: int | None) -> list[Attempt]:
    """As many attempts as there were strikes: the latest that were seen, after any that were not."""
    total = min(strikes or len(attempts), _MOST_STRIKES)
    unseen = [Attempt(0, None) for _ in range(total - len(attempts))]
    padded = unseen + attempts[max(len(attempts) - total, 0) :]
    for number, attempt in enumerate(padded):
        attempt.number = number
    return padded


def _thrown_by_handler(attempts: list[Attempt], last: Ending) -> None:
    """The last attempt's only error is the store's, yet the handler threw. So its like may be the handler's too."""
    for attempt in attempts:
        row = attempt.ending.row if attempt.ending and attempt.origin == STORE else None
        if row and last.row and (row.operation, row.error) == (last.row.operation, last.row.error):
            attempt.endings = [Ending(HANDLER, row, False), Ending(STORE, row, False)]


def _by_rhythm(attempts: list[Attempt], end: float, signs: Signs) -> None:
    """A log that records no claims at all may still show one failure for each strike, evenly spaced."""
    if len(attempts) < 2:
        return
    reach = end - 120 * len(attempts)
    series = {
        STORE: list(islice(signs.store.between(reach, end, backwards=True), len(attempts))),
        LEASE: list(islice(signs.nameless.between(reach, end + 10, "lease_lost", backwards=True), len(attempts))),
    }
    for origin, found in series.items():
        steps = [later.t - earlier.t for later, earlier in pairwise(found)]
        even = len(found) == len(attempts) and max(steps) <= 1.5 * min(steps) and end - found[0].t <= 1.5 * max(steps)
        if even and not any(signs.claims_on.count(reach, end, row.log) for row in found):
            for attempt, row in zip(attempts, reversed(found), strict=True):
                attempt.endings.append(Ending(origin, row, False))
                attempt.t = row.t


def _agree(attempts: list[Attempt], one: Quarantine, signs: Signs) -> None:
    """Where an attempt could have ended in two ways, take the way that its sure siblings did."""
    sure = Counter(a.ending.origin for a in attempts if a.ending and a.ending.sure)
    if not sure:
        return
    usual = sure.most_common(1)[0][0]
    unreported = one.row.kind == "no_progress"
    for attempt in (attempt for attempt in attempts if attempt.ending and not attempt.ending.sure):
        silent = signs.in_rounds and attempt.claim is None
        if unreported or not silent:
            attempt.endings.sort(key=lambda ending: ending.origin != usual)
        # A silent first attempt is vouched for by the rest, unless a rival sign would make it an inherited strike.
        rivalled = len(attempt.endings) > 1 and not unreported
        attempt.endings[0].sure = silent and attempt.origin == usual and not rivalled
