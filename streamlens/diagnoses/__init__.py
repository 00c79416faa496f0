"""Tables to findings. Each diagnosis detects episodes and then weighs every cause; none knows a system's name."""

from collections.abc import Callable

from streamlens.diagnoses import commit_budgets, quarantines, scheduler_gaps
from streamlens.diagnoses.outcome import Outcome
from streamlens.scope import Scope

DIAGNOSE: dict[str, Callable[[Scope], Outcome]] = {
    "scheduler_gap": scheduler_gaps.diagnose,
    "quarantine": quarantines.diagnose,
    "commit_budget": commit_budgets.diagnose,
}
