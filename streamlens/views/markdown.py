"""A result as Markdown: the short form for a ticket, and the draft of a postmortem."""

import re
from collections.abc import Iterable, Iterator, Sequence

from streamlens import words
from streamlens.findings import DIAGNOSES, Evidence, Incident, describe
from streamlens.result import Result
from streamlens.version import __version__
from streamlens.views import phrases
from streamlens.views.text import files

TICKET_LIMIT = 30_000
_BASIS = {"confirmed": "observed", "likely": "inferred", "undetermined": "unknown"}


def escape(text: object) -> str:
    """Text that stays text: no emphasis, link, image, tag, table cell, mention or formula can come of it."""
    plain = re.sub(r"[\\`*\[\]|$~#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", phrases.visible(text))
    return plain.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def code(text: str) -> str:
    """A code span, or escaped text for what a span could not hold in every renderer."""
    return escape(text) if re.search("[`<|]", text) or not text.strip() else f"`{phrases.visible(text)}`"


def prose(text: str) -> str:
    """One of our sentences: what stands in backticks is code, and the rest is text."""
    parts = text.split("`")
    return (
        escape(text) if len(parts) % 2 == 0 else "".join(code(p) if n % 2 else escape(p) for n, p in enumerate(parts))
    )


def to_ticket(result: Result) -> str:
    """As many incidents as fit under the limit of a ticket's text field."""
    head = [f"## {escape(result.title)}", "", *_unread(result)]
    tail = [*_checks(result), "", *_notes(result), f"_streamlens {__version__}; times are UTC._"]
    room = TICKET_LIMIT - len("\n".join(head + tail)) - 200
    body: list[str] = []
    shown = 0
    for incident in result.incidents[:10]:
        section = list(_ticket_section(incident))
        if (room := room - len("\n".join(section)) - 1) < 0:
            break
        body += section
        shown += 1
    _, rest = phrases.first(result.incidents, shown, "incident", "the report's findings.json")
    return "\n".join([*head, *body, *([rest, ""] if rest else []), *tail]) + "\n"


def _ticket_section(incident: Incident) -> Iterator[str]:
    lead = incident.lead
    yield from (f"### {escape(incident.title)}", "", _facts(incident), "")
    yield from _bullets(
        [f"{prose(words.cut(f.summary, 700))} (`{f.cause}`, {f.confidence})" for f in incident.findings[:5]],
        len(incident.findings),
    )
    if lead.stated_reason:
        yield from (f"**The system said:** {escape(words.cut(lead.stated_reason, 400))}", "")
    yield from ("**Evidence**", "", *_bullets([_quote(item) for item in lead.evidence[:8]], len(lead.evidence)))
    for heading, items in (("Would settle it", phrases.missing(incident)), ("What to do", incident.actions[:8])):
        yield from (f"**{heading}**", "", *_bullets([prose(item) for item in items])) if items else ()


def to_postmortem(result: Result) -> str:
    """A draft. What only people know is left as a prompt."""
    incidents, rest = phrases.first(result.incidents, 10, "incident")
    lines = [f"# Postmortem draft: {escape(result.title)}", "", *_unread(result)]
    lines += [
        "Times are UTC. A cause is marked _observed_ (lines show it), _inferred_ (it fits best) or _unknown_.",
        "",
    ]
    lines += [*_prompt("authors, status and severity"), "## Summary", ""]
    for incident in incidents:
        lines += [f"**{escape(incident.title)}.** {_facts(incident)}", "", prose(incident.lead.summary), ""]
    lines += [rest, ""] if rest else []
    if incidents:
        figures = [[escape(one.title), name, value] for one in incidents for name, value in phrases.impact(one)]
        lines += ["## Impact", "", *_table(["Incident", "Figure", "Value"], figures)]
        lines += [*_prompt("who was affected, and what it cost them"), "## Timeline", ""]
        lines += _table(["Time (UTC)", "Event", "Evidence"], _timeline(incidents))
        lines += _prompt("when someone noticed and how, the pages, and the decisions taken")
        lines += ["## Contributing factors", "", *_bullets([factor for one in incidents for factor in _factors(one)])]
        lines += [*_prompt("why the system was built or run this way"), "## What was ruled out", ""]
        rivals = [
            f"{words.sentence(describe(r.cause))[:-1]}, for {code(one.lead.subject)}: {prose(r.because)}."
            for one in incidents
            for r in one.lead.ruled_out
        ]
        lines += _bullets(rivals or ["Nothing could be."])
        lines += ["## Recovery", "", *_bullets([f"{escape(one.title)}: {_recovery(one)}" for one in incidents])]
        lines += [*_prompt("who did what to recover"), "## Suggested actions", ""]
        lines += _bullets(
            [f"[ ] {prose(action)}" for action in dict.fromkeys(a for one in incidents for a in one.actions)]
        )
        lines += _prompt("an owner, a priority and a ticket for each")
    questions = [
        f"{escape(one.title)}: to settle the cause, fetch {prose(item)}."
        for one in incidents
        for item in phrases.missing(one)
    ]
    questions += [
        f"{DIAGNOSES[c.diagnosis]} were not checked: {prose(c.reason)}."
        for c in result.checks
        if c.status == "not_checked"
    ]
    lines += ["## Open questions", "", *_bullets(questions or ["The files leave none."])]
    lines += ["## Sources", "", *_checks(result), "", *_notes(result), f"Drafted by streamlens {__version__}."]
    return "\n".join(lines) + "\n"


def _prompt(what: str) -> list[str]:
    return [f"> **To fill in:** {what}.", ""]


def _facts(incident: Incident) -> str:
    facts = [phrases.span(incident), incident.lead.scope, incident.lead.confidence, phrases.state(incident)]
    return escape(" · ".join(filter(None, facts)))


def _quote(item: Evidence) -> str:
    return f"{code(item.place)}, {escape(item.shows)}: {code(words.cut(item.text, 260))}"


def _timeline(incidents: Sequence[Incident]) -> list[list[str]]:
    events: dict[str, tuple[Evidence, list[str]]] = {}
    for finding in (finding for incident in incidents for finding in incident.findings[:4]):
        for item in (item for item in finding.evidence if item.time):
            events.setdefault(f"{item.place} {item.time}", (item, []))[1].append(words.short_name(finding.subject))
    return [
        [
            (words.iso(item.time) or words.when(item.time)).replace("T", " ", 1).removesuffix("Z")
            if words.is_dated(item.time)
            else words.when(item.time),
            escape(f"{words.listing(list(dict.fromkeys(subjects)))}: {item.shows}"),
            f"{code(item.place)} {code(words.cut(item.text, 140))}",
        ]
        for item, subjects in sorted(events.values(), key=lambda event: event[0].time or 0)
    ]


def _factors(incident: Incident) -> Iterator[str]:
    for finding in {finding.cause: finding for finding in reversed(incident.findings)}.values():
        yield f"**{words.sentence(describe(finding.cause))}** (_{_BASIS[finding.confidence]}_) {prose(finding.summary)}"
    if incident.lead.stated_reason:
        yield f"The system's own account was: {escape(words.cut(incident.lead.stated_reason, 400))}"
    yield from map(prose, phrases.caveats(incident))


def _recovery(incident: Incident) -> str:
    if incident.needs_action:
        return "no recovery is in the files."
    if incident.lead.diagnosis == "quarantine":
        return "released since; the files do not show when."
    return f"over by {words.when(incident.end)}." if incident.end else "the files do not show when it ended."


def _unread(result: Result) -> list[str]:
    return _bullets(
        [f"**Not read in full:** {code(words.cut(file, 200))}: {escape(why)}" for file, why in result.unread[:10]],
        len(result.unread),
    )


def _checks(result: Result) -> list[str]:
    rows = [[DIAGNOSES[c.diagnosis], phrases.STATUS[c.status], prose(words.cut(c.reason, 400))] for c in result.checks]
    return _table(["Diagnosis", "Status", "Detail"], rows)[:-1]


def _notes(result: Result) -> Iterator[str]:
    for heading, items in (
        ("Remarks", result.remarks),
        ("Assumptions", result.assumptions),
        ("Files", list(files(result))),
    ):
        if items:
            yield from (
                f"**{heading}**",
                "",
                *_bullets([prose(words.cut(item, 300)) for item in items[:6]], len(items)),
            )


def _bullets(items: Sequence[str], total: int = 0) -> list[str]:
    rest = [f"- {total - len(items):,} more are in findings.json."] if total > len(items) else []
    return [*(f"- {item}" for item in items), *rest, ""] if items else []


def _table(header: list[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return [*("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]), ""]
