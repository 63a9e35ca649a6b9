"""How a tested difference is worded: its figures, levels, prompts and gaps in the data."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unbraid.analysis.changes.claims import Claim, CutOff, Gap, MissingValues, OtherPrompts
from unbraid.analysis.changes.rollouts import Trait
from unbraid.reading.levels import OTHERS
from unbraid.report.outline import percent

# Beside a clear claim, cuts are not mentioned if they could explain under this share of it, nor are
# missing values under this share of the responses. Missing scores are always mentioned.
SLIGHT = 0.05


def number(value: float, sign: str = "") -> str:
    """Format with two decimals, but with fewer for a large number and more for a tiny one."""
    if 1e-9 < abs(value) < 0.005:
        return f"{value:{sign}.1g}"
    return f"{value:{sign}z,.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"


class Unit(NamedTuple):
    format: Callable[[float], str]
    name: str = ""  # follows a figure in a sentence
    is_a_share: bool = False

    def both(self, before: float, after: float) -> tuple[str, str]:
        """Format two figures with as many digits as it takes to tell them apart."""
        was, now = self.format(before), self.format(after)
        for digits in range(1, 6):
            if was != now or before == after:
                break
            was, now = (f"{e:,.{digits}{'%' if self.is_a_share else 'f'}}" for e in (before, after))
        return was, now

    def gap(self, size: float, sign: str = "") -> str:
        """Format a difference without its unit. A difference of shares is in percentage points."""
        if not (self.is_a_share or self.name):
            return number(size, sign)
        size *= 100 if self.is_a_share else 1
        return f"{size:{sign}z,.{1 if abs(size) < 9.95 else 0}f}"

    def named_gap(self, size: float, sign: str = "") -> str:
        return self.gap(size, sign) + (" points" if self.is_a_share else self.name)


SHARE, WORDS = Unit(percent, is_a_share=True), Unit("{:,.0f}".format, " words")
SCORE, STRATEGIES = Unit(number), Unit("{:.1f}".format, " strategies")


def unit_of(trait: Trait) -> Unit:
    return WORDS if trait.is_length else SHARE


def sides_of(claim: Claim) -> list[str]:
    """Name the levels before and after, as in "at step 3" and "in the others"."""
    comparison = claim.comparison
    called = comparison.called(claim.sides)
    are_names = isinstance(comparison.series.levels.labels[0], str)
    return [f"{'in' if are_names or each == OTHERS else 'at'} {each}" for each in called]


def figures_of(claim: Claim, unit: Unit) -> tuple[str, str]:
    before, after = claim.difference.before, claim.difference.after
    if claim.beats_chance:
        return unit.both(before, after)
    return unit.format(before), unit.format(after)


def both_sides(claim: Claim, unit: Unit) -> str:
    """Give the two figures with their levels, in words that claim no change."""
    (was, now), (before, after) = figures_of(claim, unit), sides_of(claim)
    return f"{was}{unit.name} {before}, and {now} {after}{scope_of(claim)}"


def scope_of(claim: Claim, all_prompts: int = 0) -> str:
    """Return clauses that say which steps and prompts were used, if some were left out."""
    difference, used, said = claim.difference, claim.estimate.prompts, ""
    if (steps := claim.comparison.steps) and (shared := claim.comparison.shared_steps(claim.sides)):
        span = np.arange(shared.first, shared.last + 1)
        said = f", over {steps.called(span, span)}, among the runs that have those"
    leaves_some_out = difference.is_paired and used < max(all_prompts, difference.all_prompts)
    return said + f", on the {used:,} prompts that recur" * leaves_some_out


def interval_of(claim: Claim, unit: Unit) -> str:
    low, high = np.clip(claim.interval, -1, 1) if unit.is_a_share else claim.interval
    size = unit.named_gap(claim.estimate.value, "+")
    if claim.margin == np.inf:
        return f"{size} (too few prompts to test)"
    return f"{size} ({unit.gap(low, '+')} to {unit.gap(high, '+')})"


def smallest_clear(margin: float, unit: Unit) -> str:
    """Return the sentence that follows every "no clear change"."""
    if margin >= (1 if unit.is_a_share else np.inf):
        return "There are too few prompts for any change to show."
    return f"The smallest change that would count as clear is {unit.named_gap(margin)}."


def gaps_beside(claim: Claim, unit: Unit) -> list[str]:
    """Return a sentence for each gap in the data that matters to the claim's figures."""

    def matters(gap: Gap) -> bool:
        if isinstance(gap, MissingValues):
            return unit is SCORE or max(np.divide(gap.missing, gap.responses)) >= SLIGHT
        return isinstance(gap, OtherPrompts) or gap.allowance >= SLIGHT * abs(claim.estimate.value)

    said = (cause(claim, gap, unit) for gap in claim.gaps if matters(gap))
    return [f"{each[:1].upper()}{each[1:]}." for each in said]


def withheld(claim: Claim, subject: str, unit: Unit) -> str:
    """Return the clause that replaces a claim which gaps in the data could explain."""
    return (
        f"withheld: {subject} is {both_sides(claim, unit)}, but {cause(claim, claim.gaps[0], unit)}"
    )


def cause(claim: Claim, gap: Gap, unit: Unit) -> str:
    sides = sides_of(claim)
    if isinstance(gap, MissingValues):
        counts = zip(gap.missing, gap.responses, sides, strict=True)
        where = " and ".join(f"{n:,} of {of:,} responses {side}" for n, of, side in counts if n)
        return f"the {'score' if unit is SCORE else 'value'} is missing for {where}"
    if isinstance(gap, CutOff):
        return (
            f"{gap.cut_off:,} of {gap.responses:,} responses {sides[gap.side]} "
            f"{'are' if gap.is_marked else 'seem to be'} cut off at about {gap.words:,.0f} words, "
            f"while responses {sides[1 - gap.side]} run longer"
        )
    left, differ_in = gap.among_similar.estimate, gap.among_similar.differ_in
    said = f"the prompts differ in {differ_in}" if differ_in else "the prompts differ"
    if not left:
        return f"{said}, and too few are alike to compare on them"
    size = unit.named_gap(left.value, "+")
    if claim.is_withheld:
        return f"{said}, and the {size} left among similar ones could come from that too"
    return f"{said}; among similar ones, the difference is {size}"
