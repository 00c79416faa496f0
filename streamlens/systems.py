"""What a format tells the diagnoses about its system: neutral traits, and advice as data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from string import Formatter


@dataclass(frozen=True, eq=False)
class System:
    """One kind of scheduler, queue or database."""

    name: str
    diagnosis: str
    process: str | None = None
    """Matches its own command line, in a listing of many programs."""
    service: str | None = None
    """Matches its own unit or service, and none that is only named after it. Without one, `process` serves."""
    runtime: str | None = None
    """Matches the whole name of an interpreter or launcher that runs it, and runs other programs too."""
    advice: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Actions by cause, the operator's first. One whose `{placeholder}` has no value is left out."""
    fetch: Mapping[str, str] = field(default_factory=dict)
    """What to collect, by the kind of evidence that a diagnosis lacked."""
    defaults: Mapping[str, float] = field(default_factory=dict)
    """Settings that hold unless a file states them."""

    # Schedulers
    one_timer: bool = False
    """All jobs take turns, so one that is slow or spinning holds up the rest."""
    catches_up: bool = False
    """An overdue job runs late, instead of losing its slot."""
    logs_starts: bool = False
    """Each start is written to the same log as the runs."""
    hides_runs: bool = False
    """Its log may be set to leave the runs out, and still show each slot that is refused."""
    pauses_silently: bool = False
    """A job can be paused or deleted with no line in the log."""
    shares_log: bool = False
    """Other programs write to its log too, so where that log ends the record ends, not the runs."""

    # Queues
    unit: str = "stream"
    first_attempt_silent: bool = False
    """Nothing is logged when a stream is first claimed."""
    starts_once: bool = False
    """A process logs one start, so a second under the same pid is a new process, and the pid is a wrapper's."""

    def is_runtime(self, command: str) -> bool:
        """Whether a command's program is one that may be running this system."""
        return bool(self.runtime and re.fullmatch(self.runtime, command.partition(" ")[0].rpartition("/")[2]))

    def actions(self, cause: str, **values: object) -> list[str]:
        """The advice for a cause, filled in."""
        known = {name: value for name, value in values.items() if value is not None}
        return [
            template.format(**known)
            for template in self.advice.get(cause, ())
            if all(name is None or name in known for _, name, _, _ in Formatter().parse(template))
        ]
