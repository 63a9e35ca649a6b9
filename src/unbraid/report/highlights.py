"""The few sentences that open the page."""

from collections.abc import Sequence
from dataclasses import replace

from unbraid.report.axis_views import AxisView
from unbraid.report.changes.statements import Changes
from unbraid.report.contents import Link, Statement
from unbraid.report.payoff import Payoff
from unbraid.report.score_links import ScoreLinks
from unbraid.report.unusual import ShownGroup

MOST_FINDINGS, MOST_AXES, MOST_ON_SCORES = 4, 3, 2


def highlights(
    views: Sequence[AxisView],
    changes: Changes | None,
    scored: Sequence[Payoff],
    score_links: ScoreLinks,
    unusual: Sequence[Statement],
    groups: Sequence[ShownGroup],
) -> list[Link]:
    """Return the largest changes, what the scores say, and else the best axes.

    `unusual` has a statement for each of the `groups`.
    """
    new = [each.link for each, group in zip(unusual, groups, strict=True) if group.as_new]
    links = []
    if changes:
        on_scores = changes.scores[: min(1, changes.leading_scores)] + changes.advantages[:1]
        links = [each.link for each in changes.findings[:MOST_FINDINGS]] + new[:1]
        links += [each.link for each in [*changes.withheld[:1], *on_scores]]
    if not (changes and changes.findings):
        links += [each.in_a_sentence for each in _best(views)]
    return links + _on_scores(scored, score_links)[:MOST_ON_SCORES]


def _best(views: Sequence[AxisView]) -> list[AxisView]:
    """Return the first strategies, taking turns over the groups. Finer kinds are left out."""
    own = [e for e in views if e.axis.is_deep and e.axis.responses and not e.entry.depth]
    own = [each for each in own if each.entry.present]
    turns = [sum(e.group == each.group for e in own[:n]) for n, each in enumerate(own)]
    return [own[n] for n in sorted(range(len(own)), key=turns.__getitem__)[:MOST_AXES]]


def _on_scores(scored: Sequence[Payoff], links: ScoreLinks) -> list[Link]:
    """Return each score's largest advantage, then the next largest, or say that none is clear."""
    claims = []
    for payoff in scored:
        where = f"In the group {payoff.group}: " * (len(scored) > 1)
        for table in payoff.tables:
            # That "none of these" does better is hard to read, and only mirrors the other values.
            plain = replace(table, values=[e for e in table.values if not e.is_none_of_these])
            for turn, value in enumerate(plain.leading or table.leading):
                address = links.to_value(payoff, value)
                claims.append((turn, Link(where + table.claim(value).lead, address)))
    if claims or not scored:
        return [link for _, link in sorted(claims, key=lambda each: each[0])]
    tested = sum(len(table.tested) for each in scored for table in each.tables)
    text = f"No strategy clearly scores better or worse than the rest, among {tested:,} tested."
    return [Link(text if tested else "No strategy could be tested against the scores.", "#scores")]
