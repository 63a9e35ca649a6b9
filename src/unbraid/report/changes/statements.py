"""What a comparison of levels says on the page, each statement with its plots and its responses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from unbraid.analysis.changes.claims import Claim, Measurement
from unbraid.analysis.changes.comparison import Comparison
from unbraid.analysis.changes.findings import Change
from unbraid.analysis.changes.rewards import Advantage, distinct_advantages
from unbraid.analysis.changes.rollouts import Trait
from unbraid.analysis.changes.score_split import ScoreSplit
from unbraid.analysis.changes.study import Study, Variety
from unbraid.analysis.estimates import SHARE, Array
from unbraid.axes.axis import CONTRAST
from unbraid.report.browsing import addresses
from unbraid.report.browsing.addresses import HAS_IT, SIDE_BY_SIDE, Query, address
from unbraid.report.browsing.rows import Rows
from unbraid.report.browsing.sample import Sample
from unbraid.report.browsing.subsets import Subsets
from unbraid.report.changes import plots, sentences
from unbraid.report.changes.summary import leading_splits, overall_advantages
from unbraid.report.changes.wording import SCORE, STRATEGIES, Unit, interval_of, unit_of
from unbraid.report.contents import Link, Said, Statement
from unbraid.storage.tables import Row

COUNTED = "the responses that this figure rests on"
CHOSEN_ELSEWHERE = "The rule was chosen on half of the prompts, and is measured on the other half."


class Changes:
    """A study's statements, by kind. Making them reserves their responses in the `sample`.

    Attributes:
        findings, withheld, scores, advantages, varieties: Lists of statements.
        leading_scores: How many of `scores`, from the first, a summary would mention.
    """

    def __init__(self, study: Study, rows: Rows, subsets: Subsets, sample: Sample) -> None:
        self._study, self._rows, self._subsets, self._sample = study, rows, subsets, sample
        for comparison in study.comparisons:
            own = comparison.rollouts
            sample.cover(own.row, comparison.window_of_level()[own.level])
        self.findings = [
            self._of_change(e, f"finding/{n}", f"Finding {n}", sentences.finding(study, e, False))
            for n, e in enumerate(study.findings, 1)
        ]
        self.withheld = [
            self._of_withheld(each, f"withheld/{n}", said)
            for n, (each, said) in enumerate(sentences.withheld(study), 1)
        ]
        leading = leading_splits(study)
        others = (e for e in study.splits if not (e.claim.is_withheld or e in leading))
        self.scores = [
            self._of_score(each, f"score/{n}") for n, each in enumerate([*leading, *others], 1)
        ]
        self.leading_scores = len(leading)
        clear = distinct_advantages(overall_advantages(study), [])
        self.advantages = [self._of_advantage(e, f"advantage/{n}") for n, e in enumerate(clear, 1)]
        varieties = (each for each in study.varieties if not each.claim.is_withheld)
        self.varieties = [self._of_variety(e, f"variety/{n}") for n, e in enumerate(varieties, 1)]

    @property
    def statements(self) -> list[Statement]:
        return [*self.findings, *self.withheld, *self.scores, *self.advantages, *self.varieties]

    def score_plots(self) -> list[Row]:
        """Return a plot of each score over all the levels, and all the runs."""
        plotted = {}
        for split in (
            each for each in self._study.splits if not each.claim.comparison.series.outer
        ):
            comparison, measured = split.claim.comparison, split.claim.measured
            if (key := (comparison, split.score)) not in plotted:
                where = sentences.place_of(self._study, comparison)
                title = f"Mean {split.score}" + f" in {where}" * bool(where)
                query, steps = self._scope(comparison, _is_counted(measured)), self._study.steps
                plotted[key] = plots.mean_plot([], measured, title, SCORE, query, steps)
        return list(plotted.values())

    def on_axis(self, group: str, number: int, view: str) -> tuple[list[Link], list[Row]]:
        """Return what is said of one axis, and its plots over all the levels."""
        study, links, drawn = self._study, [], []
        views = {
            change: each.view for change, each in zip(study.findings, self.findings, strict=True)
        }
        for change in study.changes:
            if (change.comparison.group, change.trait.axis.number) != (group, number):
                continue
            is_overall = not change.comparison.series.outer
            if is_overall or change.is_clear:
                own = address(view, self._sides(change.claim) + _about(change.trait))
                said = sentences.verdict(study, change)
                links.append(Link(str(said), f"#{views[change]}" if change in views else own))
            if is_overall:
                drawn.append(self._plot_of(change))
        for each in overall_advantages(study):
            if each.is_clear and (each.comparison.group, each.trait.axis.number) == (group, number):
                said = sentences.advantage(study, each)
                links.append(Link(said.lead, address(view, self._with_and_without(each))))
        for each in study.consequences:
            if (each.comparison.group, each.trait.axis.number) == (group, number):
                text = sentences.withheld_advantage(study, each)
                links.append(Link(text, address(view, self._with_and_without(each))))
        return links, drawn

    def _of_change(self, change: Change, view: str, kind: str, said: Said) -> Statement:
        study, trait, claims = self._study, change.trait, change.claims
        notes = [CHOSEN_ELSEWHERE] * (trait.axis.source == CONTRAST)
        alike = [sentences.name_of(each.trait) for each in study.companions_of(change)]
        if any(name not in str(said) for name in alike):
            notes.append(f"These change together with it, in either direction: {'; '.join(alike)}.")
        rollouts, higher = change.comparison.rollouts, change.claim.sides[change.claim.rises]
        is_shown = higher[rollouts.level] & change.claim.measured.is_due
        self._sample.cover(rollouts.row[is_shown & trait.flags(rollouts)])
        focus = _about(trait) + HAS_IT * (not trait.is_length)
        links = list(self._tests(claims, view, unit_of(trait), focus))
        drawn = [self._plot_of(change)]
        for each in study.advantages_of(change)[:1]:
            drawn += plots.advantage_plots(each, self._with_and_without(each))
        query = self._sides(change.claim) + focus
        links.append(self._link_to_axis(change.comparison, trait))
        return Statement(view, kind, said, query, _count(claims), links, drawn, notes)

    def _plot_of(self, change: Change) -> Row:
        query = self._scope(change.comparison, _is_counted(plots.plotted_in(change)))
        return plots.change_plot(change, query + _about(change.trait), self._study.steps)

    def _of_withheld(self, each: Change | ScoreSplit | Variety, view: str, said: Said) -> Statement:
        if isinstance(each, Change):
            return self._of_change(each, view, "Withheld", said)
        if isinstance(each, ScoreSplit):
            return replace(self._of_score(each, view), kind="Withheld")
        return replace(self._of_variety(each, view), kind="Withheld")

    def _of_score(self, split: ScoreSplit, view: str) -> Statement:
        said = sentences.score_split(self._study, split)
        return self._of_claim(split.claim, view, "Score", said, f"Mean {split.score}", SCORE)

    def _of_variety(self, variety: Variety, view: str) -> Statement:
        said, title = sentences.variety(self._study, variety), "Strategies on one prompt"
        return self._of_claim(variety.claim, view, "Variety", said, title, STRATEGIES)

    def _of_claim(
        self, claim: Claim, view: str, kind: str, said: Said, title: str, unit: Unit
    ) -> Statement:
        measured = claim.on_its_prompts()
        query = self._scope(claim.comparison, _is_counted(measured))
        plot = plots.mean_plot([claim], measured, title, unit, query, self._study.steps)
        links = list(self._tests([claim], view, unit, []))
        return Statement(view, kind, said, self._sides(claim), _count([claim]), links, [plot])

    def _of_advantage(self, advantage: Advantage, view: str) -> Statement:
        said, query = sentences.advantage(self._study, advantage), self._with_and_without(advantage)
        links = [self._link_to_axis(advantage.comparison, advantage.trait)]
        count = f"from {advantage.estimate.prompts:,} prompts" * (
            not advantage.is_on_the_same_prompt
        )
        drawn = plots.advantage_plots(advantage, query)
        return Statement(view, "Advantage", said, query, count, links, drawn)

    def _tests(
        self, claims: Sequence[Claim], view: str, unit: Unit, focus: Query
    ) -> Iterator[Link]:
        for claim in claims:
            before, after = claim.comparison.called(claim.sides)
            prompts = "that both have" if claim.difference.is_paired else "or more on each side"
            text = (
                f"Tested as {after} against {before}: {interval_of(claim, unit)}, on "
                f"{claim.estimate.prompts:,} prompts {prompts}."
            )
            yield Link(text, address(view, self._sides(claim) + focus))

    def _link_to_axis(self, comparison: Comparison, trait: Trait) -> Link:
        view = addresses.view_of_axis(self._study.axes, comparison.group, trait.axis.number)
        return Link(f"All about this axis, number {trait.axis.number}.", address(view))

    def _sides(self, claim: Claim) -> Query:
        """Keep one side of a claim, and set it against the other.

        For a share that is the side with more responses to show, and else the side `after`.
        """
        levels, present = claim.comparison.series.levels, claim.comparison.rollouts.present
        sides = [addresses.at_levels(levels, present[e[present]], present) for e in claim.sides]
        is_after = claim.rises or claim.measured.totals.scale is not SHARE
        own, other = sides[is_after], addresses.versus(sides[not is_after])
        scope = self._scope(claim.comparison, _is_counted(claim.on_its_prompts()))
        return scope + own + other + SIDE_BY_SIDE

    def _with_and_without(self, advantage: Advantage) -> Query:
        trait, comparison = advantage.trait, advantage.comparison
        scope = self._scope(comparison, trait.is_due(comparison.rollouts))
        return scope + addresses.about(trait.axis.number, trait.value) + SIDE_BY_SIDE

    def _scope(self, comparison: Comparison, is_counted: Array) -> Query:
        """Keep a comparison's group and run, and of their responses only the counted ones."""
        axes, series = self._study.axes, comparison.series
        query = addresses.in_group(axes, comparison.group)
        # The conditions above leave out the other responses, so the subset may as well have them.
        is_kept = self._rows.group != list(axes.groups).index(comparison.group)
        if outer := series.outer:
            query += [(f"is.{outer.column}", str(outer.labels[series.place]))]
            is_kept |= outer.of_response != series.place
        is_kept[comparison.rollouts.row[is_counted]] = True
        return query + ([] if is_kept.all() else self._subsets.among(COUNTED, is_kept))


def _is_counted(measured: Measurement) -> Array:
    return np.asarray(~np.isnan(measured.values))


def _about(trait: Trait) -> Query:
    return [] if trait.is_length else addresses.about(trait.axis.number, trait.value)


def _count(claims: Sequence[Claim]) -> str:
    """Say how many responses the claims rest on together."""
    level = claims[0].comparison.rollouts.level
    used = [np.logical_or(*e.sides)[level] & _is_counted(e.on_its_prompts()) for e in claims]
    return f"from {np.any(used, axis=0).sum():,} responses"
