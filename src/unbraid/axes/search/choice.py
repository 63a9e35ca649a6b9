"""Which axes are reported, and in which order."""

from collections.abc import Sequence

import numpy as np

from unbraid.axes.search.candidate import Candidate, SearchContext
from unbraid.axes.search.depth import indicators, share_explained
from unbraid.axes.search.parts.part_search import Part, find_parts
from unbraid.axes.search.parts.table import correlations
from unbraid.axes.views import IN_THE_TEXT
from unbraid.settings.schema import Discover

MOST_DEPENDENCE = 0.25  # the share of an axis's variance that may go with another axis
# Correlations between values: at which one axis repeats another, and at which it is a rougher form.
REPEATS, RESEMBLES = 0.8, 0.5
# A major axis is so stable, and the first parts leave it so much variance within prompts. A fair
# coin has 0.25.
MAJOR_STABILITY, MAJOR_VARIANCE, FIRST_PARTS = 0.85, 0.1, 10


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


def with_parts(context: SearchContext, axes: Sequence[Candidate]) -> list[Candidate]:
    """Adds the parts to the axes of the other searches.

    A clear-cut axis is exact, and may have several values, so it comes first, and the parts must
    say more than it does. A major one follows. Any other comes after the parts, unless it repeats
    one.
    """
    clear = [axis for axis in axes if not axis.reader.needs_model and axis.is_clear_cut]
    parts = find_parts(context, [axis.finer or axis for axis in clear])
    # A call makes a plainer axis than the words that come with it.
    clear = _unlike(clear, [part for part in parts if part.channel != IN_THE_TEXT], REPEATS)
    kept = [axis for axis in axes if axis.reader.needs_model or axis in clear]
    deep = _unlike([part for part in parts if not part.explained_by], clear, REPEATS)
    # Only a part that is reported may stand for a common choice, such as to loop at all.
    deep = deep[: context.settings["most_parts"]]
    rough = _unlike([axis for axis in axes if axis not in kept], kept, REPEATS)
    major = [axis for axis in rough if is_major(axis, deep[:FIRST_PARTS])]
    kept += major + _unlike(deep, major, REPEATS)
    kept += _unlike([axis for axis in rough if axis not in major], deep, REPEATS)
    common = [axis for axis in kept if axis in clear or axis in rough]
    return kept + _unlike([part for part in parts if part.explained_by], common, RESEMBLES)


def ranked(axes: Sequence[Candidate], settings: Discover) -> list[Candidate]:
    """The strategies, and then a few axes that layout, wording, length or topic explains."""
    deep, most = [axis for axis in axes if not axis.explained_by], settings["most_axes"]
    too_many = [axis for axis in deep if not isinstance(axis, Part)][most:]
    deep = [axis for axis in deep if axis not in too_many]
    explained = [axis for axis in axes if axis.explained_by]
    explained += [axis.finer for axis in deep if axis.finer]
    return deep + explained[:most]


def is_major(axis: Candidate, parts: Sequence[Candidate]) -> bool:
    """Whether it is a choice in code that most prompts leave open, and that the parts do not tell.

    Among short functions, to loop at all is such a choice. Among algorithms it follows from which
    one is used. In prose, what is so common is mostly a word of the language.
    """
    context = axis.context
    if axis.explained_by or context.is_prose or len(context.batch.vocabulary.channels) > 1:
        return False
    values = context.corpus.centred(np.eye(axis.count)[axis.values])
    told = share_explained(
        context.corpus, axis.values, [0 * axis.values, *(e.values for e in parts)]
    )
    left = (1 - told) * values.var(0).sum() / 2
    return bool(left >= MAJOR_VARIANCE and (axis.stability or 0) >= MAJOR_STABILITY)


def _unlike(axes: Sequence[Candidate], others: Sequence[Candidate], most: float) -> list[Candidate]:
    """Those of `axes` none of whose values correlates so well with a value of the others."""
    if not others:
        return list(axes)
    theirs = indicators([(each.finer or each).values for each in others])
    return [e for e in axes if np.abs(correlations(indicators([e.values]), theirs)).max() < most]
