"""Joins the wordings of one optional step.

"Let me double-check" and "I will verify" share no word. But they stand in for each other: no
response has both, they come at the same place, and nothing else depends on which is used.
"""

import numpy as np
import polars as pl

from unbraid.axes.readers.splits import SplitReader
from unbraid.axes.search import depth
from unbraid.axes.search.candidate import LEAST_CONSEQUENCE, Candidate

FEWEST_WORDS = 4  # of a sentence that is a step
MOST_APART = 0.5  # the wordings' mean places, in standard deviations


def with_wordings_joined(axis: Candidate) -> Candidate:
    """The axis of whether the step is taken, with `axis` as its `finer`; or else `axis` itself."""
    absent = axis.absent_value
    if absent is None or axis.count < 3 or not _are_wordings(axis):
        return axis
    assert isinstance(axis.reader, SplitReader)
    reader = axis.reader.renumbered([int(value != absent) for value in range(axis.count)])
    joined = Candidate(axis.context, reader, axis.source, axis.stability, axis.strength, finer=axis)
    axis.wider, axis.is_a_choice_of_wording = [joined], True
    return joined


def _are_wordings(axis: Candidate) -> bool:
    context = axis.context
    phrases = [phrase for marker in axis.markers for phrase in marker.phrases]
    if context.is_formulaic or min(map(len, phrases)) < FEWEST_WORDS:
        return False
    first = axis.spans.group_by("row", "value").agg(pl.min("start"))
    means = first.group_by("value").agg(pl.mean("start"))["start"].to_numpy()
    if np.ptp(means) > MOST_APART * first["start"].to_numpy().std() + 1:
        return False
    words = {word for phrase in phrases for word in phrase}
    changed = depth.consequence(axis.values, context.features, context.prompts, words)
    return not changed >= LEAST_CONSEQUENCE  # it is NaN where it cannot be measured
