"""Which axes are reported, and in which order."""

from collections.abc import Sequence

from unbraid.axes.search.candidate import Candidate
from unbraid.axes.search.depth import share_explained

MOST_DEPENDENCE = 0.25  # the share of an axis's variance that may go with another axis


def independent(axes: Sequence[Candidate]) -> list[Candidate]:
    """The candidates that go with no earlier one. The others are marked as rejected."""
    kept: list[Candidate] = []
    for axis in axes:
        corpus, most = axis.context.corpus, MOST_DEPENDENCE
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


def ranked(axes: Sequence[Candidate], most: int) -> list[Candidate]:
    """At most `most` deep axes, and then as many that the opening, length or wording explains."""
    deep = [axis for axis in axes if not axis.explained_by]
    return deep[:most] + [axis for axis in axes if axis.explained_by][:most]
