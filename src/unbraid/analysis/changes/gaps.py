"""Gaps in the data that can make two sides differ although the model is the same on both.

Each gap says how much of a difference it could account for. That `allowance` widens the
difference's interval towards zero, so a claim stands only if it holds despite the gap.
"""

from dataclasses import dataclass, replace

import numpy as np

from unbraid.analysis.changes.comparison import Comparison
from unbraid.analysis.changes.estimates import Difference, Totals
from unbraid.analysis.similar_prompts import Adjusted
from unbraid.axes.features import Array

# Going by the text alone misses the responses that were cut just after a number or a sign.
UNSEEN_CUTS = 1.5
# Two sides have different limits if so many responses of one are longer than this quantile of the
# other's cuts, and if those are this share of the responses that its limit could have spared.
FEWEST_OUTRUNNING, LONGEST_CUTS, LEAST_OUTRUNNING = 3, 0.98, 0.1
# A prompt's text shows only a part of how hard it is. Where the prompts drift, what does not show
# is taken to account for so many times as much as what does.
UNSEEN_DIFFICULTY = 3
# What is left is tested only for differences that are clear already, of which a report has few.
SECOND_TESTS = 20


@dataclass(frozen=True)
class MissingValues:
    """Some responses have no score, or no value on an axis."""

    allowance: float
    missing: tuple[int, int]  # before and after,
    responses: tuple[int, int]  # of so many


@dataclass(frozen=True)
class CutOff:
    """One side's responses are cut off at a length that the other side's go beyond."""

    allowance: float
    side: int  # 0 is before, and 1 is after
    cut_off: int
    responses: int
    words: float  # the median length of those that are cut off
    is_marked: bool  # by the table


@dataclass(frozen=True)
class OtherPrompts:
    """The two sides have different prompts."""

    allowance: float
    among_similar: Adjusted


Gap = MissingValues | CutOff | OtherPrompts


def missing_values(
    values: Array, on_sides: list[Array], difference: Difference
) -> MissingValues | None:
    """Lee's bound: what one side lacks beyond the other's share could have had any value.

    `on_sides` flags, for each side, the responses that ought to have a value.
    """
    before, after = (values[each] for each in on_sides)
    missing = int(np.isnan(before).sum()), int(np.isnan(after).sum())
    if not any(missing):
        return None
    known = 1 - np.divide(missing, [len(before), len(after)])
    side, both = int(known.argmin()), np.append(before, after)
    reach = _reach(difference, side, (difference.before, difference.after)[side], both)
    allowance = float((1 - known.min() / known.max()) * reach)
    return MissingValues(allowance, missing, (len(before), len(after)))


def cut_off(
    comparison: Comparison, values: Array, on_sides: list[Array], difference: Difference
) -> CutOff | None:
    """Responses that the other side's limit would have let go on could have had any value.

    A model that merely reaches one limit more often leaves no gap: that is a change.
    """
    is_cut, rollouts = comparison.is_cut_off, comparison.rollouts
    shares = [is_cut[each].mean() for each in on_sides]
    side, is_marked = int(np.argmax(shares)), bool(rollouts.is_marked_cut_off.any())
    if not (own := on_sides[side] & is_cut).any():
        return None
    lengths, others = rollouts.words[own], rollouts.words[on_sides[1 - side]]
    # A limit in tokens cuts at many numbers of words. So twice as many responses as are longer
    # than the median cut may have been spared, but only if some outrun all but a few of the cuts.
    spared = 2 * (others > np.median(lengths)).mean()
    share = min(spared, shares[side] * (1 if is_marked else UNSEEN_CUTS))
    outrun = others > np.quantile(lengths, LONGEST_CUTS, method="higher")
    if outrun.sum() < FEWEST_OUTRUNNING or outrun.mean() < LEAST_OUTRUNNING * share:
        return None
    known = values[own][~np.isnan(values[own])]
    if not len(known):
        return None
    reach = _reach(difference, side, known.mean(), values[on_sides[0] | on_sides[1]])
    counts = int(own.sum()), int(on_sides[side].sum())
    return CutOff(float(share * reach), side, *counts, float(np.median(lengths)), is_marked)


def other_prompts(
    comparison: Comparison, totals: Totals, difference: Difference, tests: float
) -> OtherPrompts:
    """How much of an unpaired difference is left among similar prompts."""
    count, total, _ = totals.by_prompt(difference.sides)
    side, prompt = np.nonzero(count)
    means = total[side, prompt] / count[side, prompt]
    adjusted = comparison.prompt_features().difference(prompt, side == 1, means)
    # A few levels may have too few prompts to show a drift that the whole run does show.
    adjusted = replace(adjusted, differ_in=adjusted.differ_in or comparison.prompts_drift)
    size, left = abs(difference.estimate.value), adjusted.estimate
    claimed = size - difference.estimate.margin(tests)
    if left is None:
        return OtherPrompts(size if adjusted.differ_in else 0.0, adjusted)
    kept = min(size, left.value * np.sign(difference.estimate.value))
    if adjusted.differ_in:
        # The part that the text explains is itself uncertain, the more so the fewer are alike.
        error_of_part = np.sqrt(max(0.0, left.error**2 - difference.estimate.error**2))
        least = (
            kept
            - left.margin(min(tests, SECOND_TESTS))
            - UNSEEN_DIFFICULTY * (size - kept + error_of_part)
        )
    else:
        least = kept - left.margin()
    return OtherPrompts(float(np.clip(claimed - least, 0, size)), adjusted)


def _reach(difference: Difference, side: int, mean: float, values: Array) -> float:
    """How far values with this mean could move on one side, towards closing the difference."""
    is_the_higher = (difference.estimate.value > 0) == bool(side)
    return float(mean - np.nanmin(values) if is_the_higher else np.nanmax(values) - mean)
