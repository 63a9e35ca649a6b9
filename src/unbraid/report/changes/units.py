"""How the figures of a comparison are written: as shares, words, scores or strategies."""

from collections.abc import Callable
from typing import NamedTuple

from unbraid.analysis.changes.rollouts import Trait
from unbraid.report.outline import percent


def number(value: float, sign: str = "") -> str:
    """With two decimals, but fewer for a large number and more for a tiny one."""
    if 1e-9 < abs(value) < 0.005:
        return f"{value:{sign}.1g}"
    return f"{value:{sign}z,.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"


class Unit(NamedTuple):
    format: Callable[[float], str]
    name: str = ""  # follows a figure in a sentence
    is_a_share: bool = False

    def both(self, before: float, after: float) -> tuple[str, str]:
        """Two figures, with as many digits as it takes to tell them apart."""
        was, now = self.format(before), self.format(after)
        for digits in range(1, 6):
            if was != now or before == after:
                break
            was, now = (f"{e:,.{digits}{'%' if self.is_a_share else 'f'}}" for e in (before, after))
        return was, now

    def gap(self, size: float, sign: str = "") -> str:
        """A difference without its unit. Between shares it is in percentage points."""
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
