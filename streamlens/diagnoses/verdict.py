"""From each cause's answer to a verdict, by one rule for all three diagnoses."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

from streamlens import words
from streamlens.diagnoses.timeline import Row
from streamlens.findings import UNKNOWN, Evidence, RuledOut
from streamlens.scope import Scope

Cited = tuple[Row | None, str]
"""A row, and what it shows. A missing row is passed over."""

MOST_EVIDENCE = 16


class Stance(Enum):
    SUPPORTED = "supported"
    RULED_OUT = "ruled out"
    CANNOT_TELL = "cannot tell"


@dataclass(frozen=True)
class Answer:
    """What the evidence says of one cause."""

    stance: Stance
    because: str
    rows: Sequence[Cited] = ()
    shown: bool = False
    """Lines show it. Otherwise it rests on timing, or on a line not being there."""
    share: float = 1.0
    """How much of the episode it accounts for."""
    needs: tuple[str, ...] = ()
    """The kinds of evidence that would settle it; see `System.fetch`."""


def supported(because: str, *rows: Cited, shown: bool, share: float = 1.0, needs: tuple[str, ...] = ()) -> Answer:
    """The cause fits."""
    return Answer(Stance.SUPPORTED, because, rows, shown, share, needs)


def ruled_out(because: str) -> Answer:
    """The cause does not fit."""
    return Answer(Stance.RULED_OUT, because)


def cannot_tell(*needs: str, because: str = "", rows: Sequence[Cited] = ()) -> Answer:
    """The files do not say."""
    return Answer(Stance.CANNOT_TELL, because, rows, needs=needs)


def best_cause(answers: Mapping[str, Answer]) -> str:
    """The supported cause that lines show, or else that accounts for most; the first of equals."""
    fitting = [cause for cause, answer in answers.items() if answer.stance is Stance.SUPPORTED]
    return max(fitting, key=lambda cause: (answers[cause].shown, round(answers[cause].share, 1)), default=UNKNOWN)


class Judge:
    """Turns answers into the parts of a finding, knowing how far the scope's files can be trusted."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def verdict(
        self, answers: Mapping[str, Answer], episode: Sequence[Cited], doubts: Iterable[str] = ()
    ) -> dict[str, Any]:
        """`confirmed` takes lines that show the cause, no fitting rival, and no doubt. `episode` is what happened."""
        cause = best_cause(answers)
        undecided = [answer for answer in answers.values() if answer.stance is Stance.CANNOT_TELL]
        relied_on = answers[cause].rows if cause in answers else [row for answer in undecided for row in answer.rows]
        evidence = _evidence([*episode, *relied_on])
        rivals = [name for name, answer in answers.items() if answer.stance is Stance.SUPPORTED and name != cause]
        caveats = [*doubts, *self._doubts(evidence)]
        caveats += [words.sentence(f"{name} also fits: {answers[name].because}") for name in rivals]
        if cause == UNKNOWN:
            confidence = "undetermined"
        else:
            confidence = "confirmed" if answers[cause].shown and not caveats else "likely"
        wanted = [answers[cause], *undecided] if cause in answers else undecided
        needs = dict.fromkeys(need for answer in wanted for need in answer.needs) if confidence != "confirmed" else {}
        fetch = self._scope.system.fetch
        return {
            "cause": cause,
            "confidence": confidence,
            "evidence": evidence,
            "ruled_out": [RuledOut(name, a.because) for name, a in answers.items() if a.stance is Stance.RULED_OUT],
            "caveats": caveats,
            "missing": [fetch[need] for need in needs if need in fetch]
            or list(fetch.values())[: confidence != "confirmed"],
            "system": self._scope.system.name,
            "scope": self._scope.name,
        }

    @cached_property
    def _zones(self) -> dict[str, str | None]:
        return dict(self._scope.sources["file", "zone"].rows())

    def _doubts(self, evidence: list[Evidence]) -> list[str]:
        zones = {self._zones.get(item.file): item.file for item in evidence if item.time}
        if "assumed" in zones and len(zones) > 1:
            return [f"It compares times across files, and the zone of {zones['assumed']} had to be assumed."]
        return []


def explanation(answers: Mapping[str, Answer]) -> str:
    """Why it happened, or that this is not known, as a sentence."""
    if (cause := best_cause(answers)) != UNKNOWN:
        return words.sentence(answers[cause].because)
    hints = [answer.because for answer in answers.values() if answer.stance is Stance.CANNOT_TELL and answer.because]
    return words.sentence(hints[0] if hints else "the files do not show why")


def _evidence(cited: Sequence[Cited]) -> list[Evidence]:
    found: dict[tuple[str, int | None, str], Evidence] = {}
    for row, shows in cited:
        if row is not None and len(found) < MOST_EVIDENCE:
            text = (row.text or "").strip()
            found.setdefault((row.file, row.line, text), Evidence(row.file, row.line, text, shows, row.ts))
    return sorted(found.values(), key=lambda e: (e.time is None, e.time or 0, e.file, e.line or 0))
