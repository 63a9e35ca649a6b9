"""Which axes are reported, and in which order."""

from __future__ import annotations

from collections.abc import Sequence

from unbraid.axes.axis import Axis
from unbraid.axes.depth import share_explained


def independent(axes: Sequence[Axis]) -> list[Axis]:
    """One that goes with an earlier one is marked as rejected."""
    kept: list[Axis] = []
    for axis in axes:
        corpus, most = axis.searched.corpus, axis.searched.settings["most_dependence"]
        shared = max(
            (
                share_explained(corpus, a.values, [b.values])
                for other in kept
                for a, b in [(axis, other), (other, axis)]
            ),
            default=0,
        )
        if shared > most:
            axis.missed = f"{shared:.0%} of it goes with another axis, where {most:.0%} may"
        else:
            kept.append(axis)
    return kept


def ranked(axes: Sequence[Axis], most: int) -> list[Axis]:
    """Those that the opening, the length or the wording explains come last."""
    deep = [axis for axis in axes if not axis.explained_by]
    return deep[:most] + [axis for axis in axes if axis.explained_by][:most]
