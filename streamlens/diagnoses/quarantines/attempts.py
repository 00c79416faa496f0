"""An attempt that earned a strike, and the ways in which it may have ended."""

from dataclasses import dataclass, field

from streamlens.diagnoses.timeline import NEVER, Row

STORE, LEASE, CRASH, HANDLER = "store_failure", "lease_loss", "worker_crash", "handler_error"

ROUND_S = 0.5  # streams claimed together are logged within this


@dataclass
class Ending:
    """One way that an attempt may have ended."""

    origin: str
    row: Row | None
    sure: bool
    also: list[Row] = field(default_factory=list)

    @property
    def t(self) -> float:
        """When its sign was logged."""
        return self.row.t if self.row else NEVER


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

    @property
    def origin(self) -> str | None:
        """What most probably ended it."""
        return self.endings[0].origin if self.endings else None


def is_after(row: Row, claim: Row) -> bool:
    """Stamps may be in whole seconds, and then only the order of lines tells."""
    return (row.t, row.line or 0) > (claim.t, claim.line or 0)
