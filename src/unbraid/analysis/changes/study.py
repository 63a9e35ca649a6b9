"""A whole comparison of levels: every change, every advantage, and each score's split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from unbraid.analysis.changes.findings import (
    Change,
    Comparison,
    correlation,
    describe,
    largest_change,
    ranked,
)
from unbraid.analysis.changes.rewards import Pay, pays_in
from unbraid.analysis.changes.rollouts import read_rollouts, traits_of
from unbraid.analysis.changes.score_split import ScoreSplit, split_scores
from unbraid.analysis.changes.variety import Variety, variety_in
from unbraid.axes.axes import Axes
from unbraid.axes.axis import CONTRAST
from unbraid.axes.search.across_levels import MOST_TRIED
from unbraid.errors import UserError
from unbraid.progress import track
from unbraid.reading.levels import Levels, Series, series_of
from unbraid.storage.frames import Table

# How the error rate is shared out: among three single questions that are always asked, the rise
# of what a score pays for, and all the other changes.
OF_LENGTH, OF_SCORES, OF_VARIETY, OF_PAID, OF_VALUES = 0.15, 0.1, 0.05, 0.3, 0.4


@dataclass(frozen=True)
class Study:
    axes: Axes
    columns: Sequence[Levels]
    scores: Sequence[str]
    comparisons: Sequence[Comparison]
    changes: list[Change] = field(default_factory=list)  # the largest first
    pays: list[Pay] = field(default_factory=list)
    splits: list[ScoreSplit] = field(default_factory=list)
    varieties: list[Variety] = field(default_factory=list)

    @property
    def findings(self) -> list[Change]:
        """The clear changes, less those that only repeat a larger one."""
        return [each for each in self.changes if each.is_clear and not each.goes_with]

    @property
    def steps(self) -> Series | None:
        """Of two columns, the second: the steps that all the runs went through."""
        has_steps = len(self.columns) > 1 and self.columns[1].is_ordered
        return Series(self.columns[1]) if has_steps else None

    def pays_for(self, change: Change) -> list[Pay]:
        """The clear advantages of a change's trait, the largest first.

        Where one of several runs stands out, only the advantages within that run count.
        """
        comparison = change.comparison
        own = [e for e in self.pays if e.comparison is comparison and e.trait is change.trait]
        if not comparison.series.levels.is_ordered and len(comparison.windows) > 2:
            window = int(change.sides.after[comparison.rollouts.present].argmax())
            own = list(filter(None, (each.in_window(window) for each in own)))
        return sorted((each for each in own if each.is_clear), key=lambda each: -each.size)

    def companions_of(self, change: Change) -> list[Change]:
        """The changes that go with this one, the most alike first."""
        rollouts = change.comparison.sample
        own = (e for e in self.changes if e.goes_with is change)
        return sorted(own, key=lambda each: -correlation(rollouts, change.trait, each.trait))


def study_levels(
    axes: Axes, responses: Table, values: Table, verdicts: Table | None, columns: Sequence[Levels]
) -> Study:
    """`axes` have their names. All the changes hold together with 95% confidence (Bonferroni).

    So do all the advantages, which say nothing of the levels, and are a family of their own.
    """
    scores, comparisons = verdicts.settings["names"] if verdicts else [], []
    verdicts = verdicts if scores else None  # an early release's have no names, and are not used
    for group, rollouts in read_rollouts(axes, responses, values, verdicts, columns).items():
        traits = traits_of(axes.groups[group].axes)
        every = (Comparison(group, e, rollouts.in_series(e), traits) for e in series_of(columns))
        comparisons += [each for each in every if each.contrasts]
    if not comparisons:
        raise UserError(
            "--by: each group has only one level, and levels are compared within groups. Rename "
            "the column `group`, or give --set use_groups=false."
        )
    study = Study(axes, columns, scores, comparisons)
    of_pays = len(scores) * sum(len(each.traits) for each in comparisons)
    plain = sum(len(each.plain_contrasts) for each in comparisons)
    for each in track(comparisons, "comparing levels"):
        study.pays.extend(pays_in(each, scores, of_pays))
        for sides in each.plain_contrasts:
            tests = len(scores) * plain / OF_SCORES
            splits = (split_scores(each, sides, *score, tests) for score in enumerate(scores))
            study.splits.extend(filter(None, splits))
        if variety := variety_in(each, axes.groups[each.group].axes, plain / OF_VARIETY):
            study.varieties.append(variety)
    study.changes.extend(ranked(list(_changes(study))))
    return study


def _changes(study: Study) -> Iterator[Change]:
    """Each trait's largest change, in each comparison."""
    comparisons = study.comparisons
    of_length = sum(len(each.contrasts) for each in comparisons) / OF_LENGTH
    of_values = sum(len(e.contrasts) * (len(e.traits) + MOST_TRIED) for e in comparisons)
    # An advantage is known without the levels, so it may say where to look, and in which direction.
    # A phrase that was kept for its contrast has had its look already.
    paying = (e for e in study.pays if e.is_clear and e.estimate.value > 0)
    paid = {(e.comparison, e.trait) for e in paying if e.trait.axis.source != CONTRAST}
    of_paid = sum(len(comparison.late_contrasts) for comparison, _ in paid) / 2 / OF_PAID
    for comparison in comparisons:
        for trait in comparison.traits:
            tests = of_length if trait.is_length else of_values / OF_VALUES
            if change := largest_change(
                comparison, trait, tests, of_paid * ((comparison, trait) in paid)
            ):
                if change.is_clear:
                    describe(change, study.steps)
                yield change
