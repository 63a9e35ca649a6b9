"""From a candidate to an axis: its names, its figures and its examples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbraid.axes.axis import ENVIRONMENT, Axis, Value
from unbraid.axes.readers.part import StepReader
from unbraid.axes.search.candidate import Candidate
from unbraid.axes.search.contrasts import contrasts, decision_points
from unbraid.axes.search.names import axis_name, marker_names, value_names
from unbraid.axes.search.parts.part_search import Part
from unbraid.axes.views import RESPONSE, SENTENCE

BINS = 24


def described(axis: Candidate, found: Sequence[Candidate]) -> Axis:
    """All that is reported of an axis. `found` are its group's found axes, in their order."""
    others = [each for each in found if each is not axis]
    corpus, points = axis.context.corpus, decision_points(axis, others)
    values_on_prompt = (corpus.totals(np.eye(axis.count)[axis.values]) > 0).sum(1)
    ends = [axis.context.features.word_counts, points if len(points) else [1]]
    span = max(1, *(int(np.percentile(each, 90)) for each in ends))
    return replace(
        outlined(axis),
        reader=axis.reader,
        explained_by=_explanation(axis),
        prompts_with_several=float((values_on_prompt > 1)[corpus.sizes > 1].mean()),
        opening_accuracy=axis.opening_accuracy,
        length_accuracy=axis.length_accuracy,
        consequence=None if np.isnan(axis.consequence) else axis.consequence,
        decided_at=float(np.median(points)) if len(points) else None,
        histogram=np.histogram(points.clip(max=span) - 0.5, min(BINS, span), (0, span))[0].tolist(),
        histogram_span=span,
        contrasts=contrasts(axis, others),
        unit=SENTENCE if isinstance(axis.reader, StepReader) else RESPONSE,
        parent=next(
            (found.index(e) for e in axis.wider if e in found and not _explanation(e)), None
        ),
        phrases=axis.phrases if axis.is_found else [],
    )


def outlined(axis: Candidate) -> Axis:
    """Its names and shares, which is all that is reported of a rejected candidate."""
    names, values = value_names(axis), []
    for number, name in enumerate(names):
        lengths = axis.context.features.word_counts[axis.values == number]
        share, words = len(lengths) / len(axis.values), float(lengths.sum() / max(1, len(lengths)))
        is_absence = number == axis.absent_value
        values.append(Value(name, share, words, marker_names(axis, number), is_absence))
    name = axis_name(axis, names)
    return Axis(name, values, axis.source, axis.stability, axis.strength, axis.missed)


def _explanation(axis: Candidate) -> str | None:
    is_the_environments = isinstance(axis, Part) and axis.merit.is_the_environments
    return ENVIRONMENT if is_the_environments else axis.explained_by
