"""A whole comparison of levels: every change, every advantage, and each score's split."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import polars as pl
from scipy.special import comb

from unbraid.analysis.changes.claims import Claim, Measurement
from unbraid.analysis.changes.comparison import Comparison
from unbraid.analysis.changes.findings import (
    Change,
    add_details,
    correlation,
    largest_change,
    ranked,
)
from unbraid.analysis.changes.rewards import Advantage, advantages_in, consequences_among
from unbraid.analysis.changes.rollouts import (
    NO_VALUE,
    Rollouts,
    no_value_traits,
    read_rollouts,
    traits_of,
)
from unbraid.analysis.changes.score_split import ScoreSplit, split_score
from unbraid.analysis.estimates import Array
from unbraid.analysis.payoff import MOST_AXES_COMBINED
from unbraid.analysis.similar_prompts import LONGEST_PROMPT, PromptFeatures
from unbraid.analysis.unusual.new_groups import NewGroup
from unbraid.axes.adding import rows_at
from unbraid.axes.axes import Axes
from unbraid.axes.axis import CONTRAST, Axis
from unbraid.axes.search.across_levels import MOST_TRIED
from unbraid.errors import UserError
from unbraid.progress import track
from unbraid.reading.levels import Levels, Series, series_of
from unbraid.reading.response_frames import models_part
from unbraid.storage.frames import Table

MOST_DRAWN = 8  # responses to a prompt, when the variety is measured
# Shares of the error rate: for changes in the length, the scores and the variety, for rises in
# rewarded traits, and for changes in all other traits.
OF_LENGTH, OF_SCORES, OF_VARIETY, OF_REWARDED, OF_VALUES = 0.15, 0.1, 0.05, 0.3, 0.4
EXAMPLES_READ, WORDS_OF_AN_OPENING = 500, 4  # to find a typical response


@dataclass(frozen=True, eq=False)
class Variety:
    """The number of distinct strategies among the responses to one prompt.

    A strategy here is a combination of values on the best axes that the search found.
    """

    drawn: int  # responses from each cell; it is fixed, since more would show more strategies
    claim: Claim  # about the expected number of strategies among the drawn responses


def _variety_in(comparison: Comparison, axes: Sequence[Axis], tests: float) -> Variety | None:
    """Test the variety. Return None without strategies, or with one response to a prompt."""
    rollouts = comparison.rollouts
    deep = [axis for axis in axes if axis.is_deep and axis.source != CONTRAST][:MOST_AXES_COMBINED]
    sizes = np.bincount(rollouts.cell)[rollouts.cell]
    usual = pl.DataFrame({"level": rollouts.level, "size": sizes}).group_by("level").median()
    drawn = min(MOST_DRAWN, int(np.quantile(usual["size"], 0.1, method="lower")))
    if drawn < 2 or not deep:
        return None
    values = {str(axis.number): rollouts.values_on(axis) for axis in deep}
    frame = pl.DataFrame({"cell": rollouts.cell} | values)
    alike = frame.select(pl.len().over(frame.columns)).to_series().to_numpy().astype(np.int64)
    is_drawn = 1 - comb(sizes - alike, drawn) / comb(sizes, drawn).clip(1)
    expected = np.bincount(rollouts.cell, is_drawn / alike)[rollouts.cell]
    expected = np.where(sizes >= drawn, expected, np.nan)
    measured = Measurement(comparison, expected, sizes >= drawn)
    claims = measured.claims(comparison.plain_contrasts, tests)
    best = min(claims, key=lambda each: each.estimate.p_value(), default=None)
    return Variety(drawn, best) if best else None


@dataclass(frozen=True)
class Study:
    axes: Axes
    columns: Sequence[Levels]
    scores: Sequence[str]
    lower_is_better: Sequence[str]  # a subset of `scores`
    comparisons: Sequence[Comparison]
    repeated_rows: Array  # table rows that are left out, since they were logged twice
    remarks: Sequence[str]  # sentences on how the table was read
    new_groups: Sequence[NewGroup]  # of unusual responses; they are findings too
    changes: list[Change] = field(default_factory=list)  # the largest first
    advantages: list[Advantage] = field(default_factory=list)
    # Each withheld advantage, with the line of the environment's reply that it only follows.
    consequences: dict[Advantage, str] = field(default_factory=dict)
    splits: list[ScoreSplit] = field(default_factory=list)
    varieties: list[Variety] = field(default_factory=list)

    @property
    def findings(self) -> list[Change]:
        """The clear changes, without those that only repeat a larger one."""
        return [each for each in self.changes if each.is_clear and not each.goes_with]

    @property
    def claims(self) -> list[Claim]:
        """Every difference between levels that was tested: of a trait, a score or the variety."""
        own: list[Change | ScoreSplit | Variety] = [*self.changes, *self.splits, *self.varieties]
        return [each.claim for each in own]

    @property
    def steps(self) -> Series | None:
        """The steps that the runs went through, if the columns are a run and a step."""
        steps = _steps_of(Series(self.columns[0]), self.columns)
        return Series(steps) if steps else None

    def advantages_of(self, change: Change) -> list[Advantage]:
        """Return the clear advantages of a change's trait, the largest first.

        Where one of several runs stands out, only the advantages within that run count.
        """
        comparison = change.comparison
        own = [e for e in self.advantages if e.comparison is comparison and e.trait is change.trait]
        if not comparison.series.levels.is_ordered and len(comparison.windows) > 2:
            window = int(change.claim.sides.after[comparison.rollouts.present].argmax())
            own = list(filter(None, (each.in_window(window) for each in own)))
        return sorted((each for each in own if each.is_clear), key=lambda each: -each.size)

    def is_favoured(self, advantage: Advantage) -> bool:
        """Return whether the responses with the trait have the better score."""
        return (advantage.estimate.value > 0) != (advantage.score in self.lower_is_better)

    def companions_of(self, change: Change) -> list[Change]:
        """Return the changes that nearly repeat this one, the most correlated first."""
        rollouts = change.comparison.sample
        own = (e for e in self.changes if e.goes_with is change)
        return sorted(own, key=lambda each: -correlation(rollouts, change.trait, each.trait))


def study_levels(
    axes: Axes,
    responses: Table,
    values: Table,
    verdicts: Table | None,
    columns: Sequence[Levels],
    new_groups: Sequence[NewGroup] = (),
) -> Study:
    """Compare the levels of `columns`, on `axes` that already have their names.

    All the changes hold together with 95% confidence (Bonferroni). The advantages do too, as a
    separate family, since they make no claim about the levels.
    """
    scores, comparisons = verdicts.settings["names"] if verdicts else [], []
    verdicts = verdicts if scores else None  # an early release stored verdicts without names
    by_group, repeated = read_rollouts(axes, responses, values, verdicts, columns)
    for group, rollouts in by_group.items():
        own = axes.groups[group].axes
        traits = traits_of(own) + no_value_traits(own, rollouts)
        features = cache(partial(_prompt_features, responses, rollouts))
        every = (
            Comparison(
                group, each, rollouts.in_series(each), traits, features, _steps_of(each, columns)
            )
            for each in series_of(columns)
        )
        comparisons += [each for each in every if each.contrasts]
    if not comparisons:
        raise UserError(
            "--by: each group has only one level, and levels are compared within groups. Rename "
            "the column `group`, or give --set use_groups=false."
        )
    bad_scores = verdicts.settings.get("lower_is_better", []) if verdicts else []
    remarks = responses.settings["remarks"]
    study = Study(axes, columns, scores, bad_scores, comparisons, repeated, remarks, new_groups)
    of_advantages = len(scores) * sum(len(each.traits) for each in comparisons)
    plain = sum(len(each.plain_contrasts) for each in comparisons)
    for each in track(comparisons, "comparing levels"):
        advantages = advantages_in(each, scores, of_advantages)
        study.advantages.extend(e for e in advantages if not e.trait.axis.is_poor)
        study.splits.extend(_splits(each, scores, len(scores) * plain / OF_SCORES))
        if variety := _variety_in(each, axes.groups[each.group].axes, plain / OF_VARIETY):
            study.varieties.append(variety)
    study.consequences.update(consequences_among(study.advantages, scores, responses, values))
    study.advantages[:] = [each for each in study.advantages if each not in study.consequences]
    study.changes.extend(ranked(list(_changes(study))))
    for change in (e for e in study.changes if e.is_clear and e.trait.value == NO_VALUE):
        change.example = _typical_response(responses, change)
    return study


def _steps_of(series: Series, columns: Sequence[Levels]) -> Levels | None:
    """Return the steps that a series of runs went through, or None for any other series."""
    return columns[1] if len(columns) > 1 and columns[1].is_ordered and not series.outer else None


def _splits(comparison: Comparison, scores: Sequence[str], tests: float) -> Iterator[ScoreSplit]:
    """Yield the split of each score's change, over the levels that have that score."""
    rollouts = comparison.rollouts
    for name, values in zip(scores, rollouts.scores.T, strict=True):
        scored = np.unique(rollouts.level[~np.isnan(values)])
        measured = Measurement(comparison, values, np.isin(rollouts.level, scored))
        for claim in measured.claims(comparison.series.levels.plain_contrasts(scored), tests):
            yield split_score(claim, name)


def _prompt_features(responses: Table, rollouts: Rollouts) -> PromptFeatures:
    """Return the features of a group's prompts, in the order of their indices."""
    rows = rollouts.row[np.unique(rollouts.prompt, return_index=True)[1]]
    parts = rows_at(responses, np.sort(rows), ["prompt"])
    # Appending "" makes a copy, so that the long texts do not stay in memory.
    texts = pl.concat(part["prompt"].str.tail(2 * LONGEST_PROMPT) + "" for part in parts)
    return PromptFeatures(texts.gather(rows.argsort().argsort()))


def _typical_response(responses: Table, change: Change) -> str:
    """Return a response with the trait and its commonest opening, from the side that has more."""
    rollouts, side = change.comparison.rollouts, change.claim.sides[change.claim.rises]
    own = rollouts.where(side[rollouts.level] & change.trait.flags(rollouts))
    rows = np.sort(own.row[own.prompt.argsort(kind="stable")[:EXAMPLES_READ]])
    parts = rows_at(responses, rows, ["response", "spans"])
    texts = sorted(text for part in parts if len(part) for text in models_part(part))
    openings = [tuple(text.split()[:WORDS_OF_AN_OPENING]) for text in texts]
    return str(texts[openings.index(Counter(openings).most_common(1)[0][0])])


def _changes(study: Study) -> Iterator[Change]:
    """Yield each trait's largest change in each comparison."""
    comparisons = study.comparisons
    of_length = sum(len(each.contrasts) for each in comparisons) / OF_LENGTH
    of_values = sum(len(e.contrasts) * (len(e.traits) + MOST_TRIED) for e in comparisons)
    # An advantage does not depend on the levels, so it may select traits for a one-sided test.
    # A rule that was chosen for its contrast has been selected once already, and is left out.
    favoured = (e for e in study.advantages if e.is_clear and study.is_favoured(e))
    rewarded = {(e.comparison, e.trait) for e in favoured if e.trait.axis.source != CONTRAST}
    of_rewarded = sum(len(each.late_contrasts) for each, _ in rewarded) / 2 / OF_REWARDED
    for comparison in comparisons:
        for trait in (each for each in comparison.traits if not each.axis.is_poor):
            tests = of_length if trait.is_length else of_values / OF_VALUES
            tests_if_rewarded = of_rewarded * ((comparison, trait) in rewarded)
            if change := largest_change(comparison, trait, tests, tests_if_rewarded):
                if change.is_clear:
                    add_details(change, study.steps)
                yield change
