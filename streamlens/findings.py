"""Findings, their evidence, and the incidents that group them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from streamlens import words

CONFIDENCES = ("confirmed", "likely", "undetermined")
UNKNOWN = "unknown"

DIAGNOSES = {"scheduler_gap": "Scheduler gaps", "quarantine": "Quarantines", "commit_budget": "Commit budgets"}

CAUSES = {
    "scheduler_gap": {
        "stale_lock": "a lock left by a dead process",
        "live_lock": "a lock held by a live process",
        "starved": "waiting behind another job",
        "overrun": "a run that outlasted its interval",
        "process_down": "the scheduler was not running",
        "stalled": "the scheduler was alive but not ticking",
        "backoff": "backing off after failures",
        "no_progress": "running on time and getting nowhere",
    },
    "quarantine": {
        "store_failure": "store failures",
        "lease_loss": "a handler that outlasted its lease",
        "worker_crash": "a worker that died mid-attempt",
        "handler_error": "a failing handler",
        "handler_error_early": "a failing handler, cut short by inherited strikes",
        "non_retryable": "a non-retryable error",
    },
    "commit_budget": {
        "retried_past_budget": "retried past the budget",
        "waited_past_budget": "waited past the budget",
        "abandoned_at_budget": "abandoned at the budget",
        "abandoned_partial": "abandoned after part had landed",
        "unsafe_replay": "replayed after part had landed",
        "wedged": "stuck and never settled",
        "source_apply_exempt": "past the budget, but exempt from it",
    },
}


def describe(cause: str) -> str:
    """A cause in plain words."""
    return next((causes[cause] for causes in CAUSES.values() if cause in causes), "cause undetermined")


class Displayed:
    """Shows itself in a notebook. The import is late because views come after findings."""

    def _repr_html_(self) -> str:
        from streamlens.views.display import to_html

        return to_html(self)


@dataclass
class Evidence:
    """A line that a finding rests on. `line` is None for a database row or a key of a document."""

    file: str
    line: int | None
    text: str
    shows: str = ""
    time: datetime | None = None
    time_bound: str | None = None
    """For a line with no stamp: it was written `after` or `before` that time, which is its neighbour's."""

    @property
    def place(self) -> str:
        """`file:line`."""
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class RuledOut:
    """A rival cause, and why it does not fit."""

    cause: str
    because: str


@dataclass(repr=False)
class Finding(Displayed):
    """One thing that went wrong to one subject, and why."""

    diagnosis: str
    subject: str
    cause: str
    confidence: str
    start: datetime | None
    end: datetime | None
    summary: str
    evidence: list[Evidence]
    count: int = 1
    incident: str = ""
    stated_reason: str | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    ruled_out: list[RuledOut] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    actions: list[str] = field(default_factory=list)
    system: str = ""
    scope: str = ""
    needs_action: bool = False

    def __post_init__(self) -> None:
        if not self.evidence:
            raise ValueError("a finding needs evidence")

    def __repr__(self) -> str:
        return f"<Finding {self.diagnosis} {self.subject!r}: {self.cause} ({self.confidence})>"

    def to_dict(self) -> dict[str, Any]:
        """As it stands in `findings.json`."""
        return vars(self) | {
            "start": words.iso(self.start),
            "end": words.iso(self.end),
            "evidence": [vars(item) | {"time": words.iso(item.time)} for item in self.evidence],
            "ruled_out": [vars(rival) for rival in self.ruled_out],
        }


@dataclass(repr=False)
class Incident(Displayed):
    """Findings with one origin. The first is the one nearest to that origin."""

    title: str
    findings: list[Finding]
    actions: list[str]
    lost: float
    """Runs missed, streams quarantined or commits affected."""
    id: str = ""

    def __repr__(self) -> str:
        return f"<Incident {self.id}: {self.title}>"

    @property
    def lead(self) -> Finding:
        """The finding that explains the rest."""
        return self.findings[0]

    @property
    def needs_action(self) -> bool:
        """Whether it is still open, or waits for a person."""
        return any(finding.needs_action for finding in self.findings)

    @property
    def start(self) -> datetime | None:
        """When the first finding starts."""
        return min((finding.start for finding in self.findings if finding.start), default=None)

    @property
    def end(self) -> datetime | None:
        """When the last finding ends; None while any is open."""
        ends = [finding.end for finding in self.findings if finding.end]
        return max(ends) if len(ends) == len(self.findings) else None


@dataclass(frozen=True)
class Check:
    """How one diagnosis ended: `found`, `clear` or `not_checked`."""

    diagnosis: str
    status: str
    reason: str
