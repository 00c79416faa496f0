"""The index of a batch: every bundle, worst first, and the causes that recur."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from urllib.parse import quote

from streamlens import words
from streamlens.findings import DIAGNOSES, describe
from streamlens.version import __version__
from streamlens.views.markup import document, grid, join, tag
from streamlens.views.summary import Summary, Tally


def headline(summaries: Sequence[Summary]) -> str:
    """How the batch went, in a line."""
    found, broken = sum(bool(one.causes) for one in summaries), sum(bool(one.error) for one in summaries)
    return f"{found:,} of {words.count(len(summaries), 'bundle')} with findings" + (
        f", {broken:,} with no report" if broken else ""
    )


def to_index(summaries: Sequence[Summary]) -> str:
    """One page that needs no network."""
    ranked = sorted(
        summaries, key=lambda one: (not one.error, not one.needs_action, not one.causes, -one.lost, one.name)
    )
    recurring: dict[tuple[str, str], list[tuple[Summary, Tally]]] = defaultdict(list)
    for one in ranked:
        for cause, tally in one.causes.items():
            recurring[cause].append((one, tally))
    causes = []
    for (diagnosis, cause), seen in sorted(recurring.items(), key=lambda item: (-len(item[1]), item[0])):
        subjects = Counter(subject for _, tally in seen for subject in dict.fromkeys(tally.subjects))
        names = [
            f"{words.cut(subject, 50)} ({times})" if times > 1 else words.cut(subject, 50)
            for subject, times in subjects.most_common()
        ]
        since = min((tally.since for _, tally in seen if tally.since), default=None)
        told = join(tag("b", describe(cause)), tag("div.quiet", f"{DIAGNOSES[diagnosis]} · {cause}"))
        causes.append((told, len(seen), sum(tally.findings for _, tally in seen), words.listing(names, 4), since))
    bundles = [
        (
            one.name if one.error else tag("a", one.name, href=f"{quote(one.name)}/report.html"),
            _state(one),
            one.error or one.title,
        )
        for one in ranked
    ]
    return document(
        headline(summaries),
        tag(
            "main",
            tag("h1", headline(summaries)),
            (
                tag("h3", "Which causes recur?"),
                grid(["Cause", "Bundles", "Findings", "Subjects", "Since (UTC)"], causes),
            )
            if causes
            else None,
            tag("h3", "Bundles, worst first"),
            grid(["Bundle", "State", "What happened"], bundles),
            **{"class": "sl"},
        ),
        tag("footer", f"streamlens {__version__}"),
    )


def _state(one: Summary) -> object:
    if one.error:
        return tag("span.badge.open", "no report")
    badges = [tag("span.badge.open", "needs action")] * one.needs_action + [tag("span.badge", "files unread")] * bool(
        one.unread
    )
    if one.confidence:
        return join(tag(f"span.badge.{one.confidence}", one.confidence), badges)
    clear = any(check.status == "clear" for check in one.checks)
    return join(tag("span.badge.clear", "clear") if clear else tag("span.badge.not_checked", "not checked"), badges)
