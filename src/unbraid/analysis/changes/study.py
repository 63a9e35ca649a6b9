"""A whole comparison of levels: every change, every advantage, and each score's split."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import polars as pl
from scipy.special import comb

from unbraid.analysis.changes.claims import Claim, Measured
from unbraid.analysis.changes.comparison import Comparison
from unbraid.analysis.changes.findings import (
    Change,
    correlation,
    describe,
    largest_change,
    ranked,
)
from unbraid.analysis.changes.rewards import Pay, consequences_among, pays_in
from unbraid.analysis.changes.rollouts import (
    NO_VALUE,
    Rollouts,
    lacks_of_value,
    read_rollouts,
    traits_of,
)
from unbraid.analysis.changes.score_split import ScoreSplit, split_score
from unbraid.analysis.payoff import MOST_AXES_COMBINED
from unbraid.analysis.similar_prompts import LONGEST_PROMPT, PromptFeatures
from unbraid.axes.adding import rows_at
from unbraid.axes.axes import Axes
from unbraid.axes.axis import CONTRAST, Axis
from unbraid.axes.features import Array
from unbraid.axes.search.across_levels import MOST_TRIED
from unbraid.errors import UserError
from unbraid.progress import track
from unbraid.reading.levels import Levels, Series, series_of
from unbraid.reading.response_frames import models_part
from unbraid.storage.frames import Table

MOST_DRAWN = 8
# How the error rate is shared out: among three single questions that are always asked, the rise
# of what a score pays for, and all the other changes.
OF_LENGTH, OF_SCORES, OF_VARIETY, OF_PAID, OF_VALUES = 0.15, 0.1, 0.05, 0.3, 0.4
EXAMPLES_READ, WORDS_OF_AN_OPENING = 500, 4  # to find a typical response


@dataclass(frozen=True, eq=False)
class Variety:
    """A strategy is here a combination of values on the best axes that the search found."""

    drawn: int  # responses. Larger cells would show more strategies, so it is the same throughout.
    claim: Claim  # on the number of strategies in so many responses from a cell


def variety_in(comparison: Comparison, axes: Sequence[Axis], tests: float) -> Variety | None:
    """It is None without strategies, or where a prompt has one response at a level."""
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
    claims = Measured(comparison, expected, sizes >= drawn).claims(
        comparison.plain_contrasts, tests
    )
    surest = min(claims, key=lambda each: each.estimate.p_value(), default=None)
    return Variety(drawn, surest) if surest else None


@dataclass(frozen=True)
class Study:
    axes: Axes
    columns: Sequence[Levels]
    scores: Sequence[str]
    lower_is_better: Sequence[str]  # some of those scores
    comparisons: Sequence[Comparison]
    repeated_rows: Array  # of the table, which are left out since they were logged twice
    remarks: Sequence[str]  # on how the table was read
    changes: list[Change] = field(default_factory=list)  # the largest first
    pays: list[Pay] = field(default_factory=list)
    # Advantages that are withheld, since they only follow this line of the environment's.
    consequences: dict[Pay, str] = field(default_factory=dict)
    splits: list[ScoreSplit] = field(default_factory=list)
    varieties: list[Variety] = field(default_factory=list)

    @property
    def findings(self) -> list[Change]:
        """The clear changes, less those that only repeat a larger one."""
        return [each for each in self.changes if each.is_clear and not each.goes_with]

    @property
    def claims(self) -> list[Claim]:
        """Every difference between levels that was tested: of a trait, a score or the variety."""
        own: list[Change | ScoreSplit | Variety] = [*self.changes, *self.splits, *self.varieties]
        return [each.claim for each in own]

    @property
    def steps(self) -> Series | None:
        """Of two columns, the second: the steps that all the runs went through."""
        steps = _steps_of(Series(self.columns[0]), self.columns)
        return Series(steps) if steps else None

    def pays_for(self, change: Change) -> list[Pay]:
        """The clear advantages of a change's trait, the largest first.

        Where one of several runs stands out, only the advantages within that run count.
        """
        comparison = change.comparison
        own = [e for e in self.pays if e.comparison is comparison and e.trait is change.trait]
        if not comparison.series.levels.is_ordered and len(comparison.windows) > 2:
            window = int(change.claim.sides.after[comparison.rollouts.present].argmax())
            own = list(filter(None, (each.in_window(window) for each in own)))
        return sorted((each for each in own if each.is_clear), key=lambda each: -each.size)

    def is_favoured(self, pay: Pay) -> bool:
        """Whether the responses with the trait have the better score."""
        return (pay.estimate.value > 0) != (pay.score in self.lower_is_better)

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
    by_group, repeated = read_rollouts(axes, responses, values, verdicts, columns)
    for group, rollouts in by_group.items():
        own = axes.groups[group].axes
        traits = traits_of(own) + lacks_of_value(own, rollouts)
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
    study = Study(axes, columns, scores, bad_scores, comparisons, repeated, remarks)
    of_pays = len(scores) * sum(len(each.traits) for each in comparisons)
    plain = sum(len(each.plain_contrasts) for each in comparisons)
    for each in track(comparisons, "comparing levels"):
        study.pays.extend(pays_in(each, scores, of_pays))
        study.splits.extend(_splits(each, scores, len(scores) * plain / OF_SCORES))
        if variety := variety_in(each, axes.groups[each.group].axes, plain / OF_VARIETY):
            study.varieties.append(variety)
    study.consequences.update(consequences_among(study.pays, scores, responses, values))
    study.pays[:] = [each for each in study.pays if each not in study.consequences]
    study.changes.extend(ranked(list(_changes(study))))
    for change in (e for e in study.changes if e.is_clear and e.trait.value == NO_VALUE):
        change.example = _typical_response(responses, change)
    return study


def _steps_of(series: Series, columns: Sequence[Levels]) -> Levels | None:
    """The steps that a series of runs went through. Any other series has none."""
    return columns[1] if len(columns) > 1 and columns[1].is_ordered and not series.outer else None


def _splits(comparison: Comparison, scores: Sequence[str], tests: float) -> Iterator[ScoreSplit]:
    """The change in each score. Levels at which nothing has that score take no part."""
    rollouts = comparison.rollouts
    for name, values in zip(scores, rollouts.scores.T, strict=True):
        scored = np.unique(rollouts.level[~np.isnan(values)])
        measured = Measured(comparison, values, np.isin(rollouts.level, scored))
        for claim in measured.claims(comparison.series.levels.plain_contrasts(scored), tests):
            yield split_score(claim, name)


def _prompt_features(responses: Table, rollouts: Rollouts) -> PromptFeatures:
    """The features of a group's prompts, in the order of their numbers."""
    rows = rollouts.row[np.unique(rollouts.prompt, return_index=True)[1]]
    parts = rows_at(responses, np.sort(rows), ["prompt"])
    # Adding nothing makes a copy, so that the long texts do not stay in memory.
    texts = pl.concat(part["prompt"].str.tail(2 * LONGEST_PROMPT) + "" for part in parts)
    return PromptFeatures(texts.gather(rows.argsort().argsort()))


def _typical_response(responses: Table, change: Change) -> str:
    """A response with the trait, and with its commonest opening, from where it is commoner."""
    rollouts, side = change.comparison.rollouts, change.claim.sides[change.claim.rises]
    own = rollouts.where(side[rollouts.level] & change.trait.flags(rollouts))
    rows = np.sort(own.row[own.prompt.argsort(kind="stable")[:EXAMPLES_READ]])
    parts = rows_at(responses, rows, ["response", "spans"])
    texts = sorted(text for part in parts if len(part) for text in models_part(part))
    openings = [tuple(text.split()[:WORDS_OF_AN_OPENING]) for text in texts]
    return str(texts[openings.index(Counter(openings).most_common(1)[0][0])])


def _changes(study: Study) -> Iterator[Change]:
    """Each trait's largest change, in each comparison."""
    comparisons = study.comparisons
    of_length = sum(len(each.contrasts) for each in comparisons) / OF_LENGTH
    of_values = sum(len(e.contrasts) * (len(e.traits) + MOST_TRIED) for e in comparisons)
    # An advantage is known without the levels, so it may say where to look, and in which direction.
    # A phrase that was kept for its contrast has had its look already.
    paying = (e for e in study.pays if e.is_clear and study.is_favoured(e))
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
