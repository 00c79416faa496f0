"""Wording that every kind of output shares."""

import re
from collections.abc import Sequence
from typing import TypeVar

from streamlens import words
from streamlens.findings import Evidence, Finding, Incident

STATUS = {"found": "found", "clear": "clear", "not_checked": "not checked"}
OWN_FORMAT = (
    "To have such a file read, name a table's columns as streamlens does (`ts,job` for runs), or describe a log in "
    "a few lines of TOML: see docs/own-formats.md in streamlens's source."
)

_CONTROL = re.compile("[\0-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
Item = TypeVar("Item")


def visible(text: object) -> str:
    """One line of text with control characters spelt out, so that they cannot act on a terminal or break XML."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def first(items: Sequence[Item], most: int, noun: str, where: str = "findings.json") -> tuple[Sequence[Item], str]:
    """The first few, and a sentence on the rest (empty if there are none)."""
    rest = len(items) - most
    return items[
        :most
    ], f"{words.count(rest, f'more {noun}')} {'is' if rest == 1 else 'are'} in {where}." if rest > 0 else ""


def span(what: Finding | Incident) -> str:
    """When it happened."""
    return words.period(what.start, what.end)


def timed(item: Evidence, time: str) -> str:
    """A line's time, which for one with no stamp is only a bound."""
    return f"{item.time_bound} {time}" if item.time_bound else time


def why(finding: Finding) -> str:
    """The summary without its first sentence, which says what happened."""
    return finding.summary.replace(finding.subject, "", 1).split(". ", 1)[-1]  # a subject may hold a full stop too


def state(incident: Incident) -> str | None:
    """Why it is at the top, if it still needs someone."""
    if not incident.needs_action:
        return None
    return "still open" if incident.end is None and incident.start else "needs action"


def impact(incident: Incident) -> list[tuple[str, str]]:
    """The figures that a postmortem quotes."""
    findings, lead = incident.findings, incident.lead

    def total(name: str) -> int:
        return sum(finding.metrics.get(name) or 0 for finding in findings)

    if lead.diagnosis == "scheduler_gap":
        jobs = {
            (f.subject, f.metrics["instance"]): f.metrics.get("expected_runs", 0) - f.metrics.get("missed_runs", 0)
            for f in findings
        }
        about = "about " * any(f.metrics.get("schedule") == "inferred" for f in findings)
        missed, longest = total("missed_runs"), max(f.metrics["duration_s"] for f in findings)
        figures = [
            ("Jobs affected", f"{len(jobs):,}"),
            ("Runs missed", f"{about}{missed:,} of {missed + sum(jobs.values()):,}" if missed else ""),
            (
                "Longest wait between runs",
                "at least " * (incident.end is None) + words.duration(longest) if longest >= 1 else "",
            ),
            ("Lock held", words.duration(lead.metrics["lock_age_s"]) if lead.metrics.get("lock_age_s", 0) >= 1 else ""),
        ]
    elif lead.diagnosis == "quarantine":
        from_store = sum(f.metrics["strikes_by_origin"].get("store_failure", 0) for f in findings)
        figures = [
            ("Quarantined", f"{len(findings):,}"),
            ("Awaiting release", f"{sum(f.needs_action for f in findings):,}"),
            ("Strikes from the store", f"{from_store:,} of {total('strikes'):,}" if from_store else ""),
        ]
    else:
        worst = max(findings, key=lambda f: f.metrics["elapsed_s"] or 0).metrics
        bound = "at least " * any(f.metrics["count_is_lower_bound"] for f in findings)
        figures = [
            ("Commits affected", f"{bound}{sum(f.count for f in findings):,}"),
            (
                "Longest, first submission to last settlement",
                words.duration(worst["elapsed_s"]) if worst["elapsed_s"] else "",
            ),
            ("Budget", words.duration(worst["budget_s"]) if worst["budget_s"] else ""),
            ("Half landed", f"{total('half_landed'):,}" if total("half_landed") else ""),
            ("Bystanders shed", f"{total('bystanders_shed'):,}" if total("bystanders_shed") else ""),
        ]
    return [(name, value) for name, value in figures if value]


def missing(incident: Incident) -> list[str]:
    """What to fetch, for all its findings."""
    return list(dict.fromkeys(item for finding in incident.findings for item in finding.missing))


def caveats(incident: Incident) -> list[str]:
    """Why it is not confirmed."""
    return list(dict.fromkeys(item for finding in incident.findings[:5] for item in finding.caveats))
