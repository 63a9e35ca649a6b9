"""From a candidate to an axis: its names, its figures and its examples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbraid.axes.axis import Axis, Value
from unbraid.axes.evidence.base import Feature
from unbraid.axes.features import LINE_BREAK, NUMBER, RARE, START, words_in
from unbraid.axes.search.candidate import Candidate
from unbraid.axes.search.contrasts import contrasts, decision_points
from unbraid.axes.search.markers import Marker

LONGEST_NAME = 6  # words
BINS = 24
SHOWN = {START: "", RARE: "…", NUMBER: "N", LINE_BREAK: "↵"}


def described(axis: Candidate, others: Sequence[Candidate]) -> Axis:
    """All that is reported of an axis. `others` are the other axes of its group."""
    corpus, points = axis.context.corpus, decision_points(axis, others)
    values_on_prompt = (corpus.totals(np.eye(axis.count)[axis.values]) > 0).sum(1)
    ends = [axis.context.features.word_counts, points if len(points) else [1]]
    span = max(1, *(int(np.percentile(each, 90)) for each in ends))
    return replace(
        outlined(axis),
        reader=axis.reader,
        explained_by=axis.explained_by,
        prompts_with_several=float((values_on_prompt > 1)[corpus.sizes > 1].mean()),
        opening_accuracy=axis.opening_accuracy,
        length_accuracy=axis.length_accuracy,
        consequence=None if np.isnan(axis.consequence) else axis.consequence,
        within=_within(axis, others),
        decided_at=float(np.median(points)) if len(points) else None,
        histogram=np.histogram(points.clip(max=span) - 0.5, min(BINS, span), (0, span))[0].tolist(),
        histogram_span=span,
        contrasts=contrasts(axis, others),
    )


def outlined(axis: Candidate) -> Axis:
    """Its names and shares, which is all that is reported of a rejected candidate."""
    names, values = _names(axis), []
    for number, marker in enumerate(axis.markers):
        lengths = axis.context.features.word_counts[axis.values == number]
        markers = [_written(axis, words_in(key)) for key in marker.telling]
        mean_words = float(lengths.sum() / max(1, len(lengths)))
        values.append(Value(names[number], len(lengths) / len(axis.values), mean_words, markers))
    marked = [value.name for value in values if value.markers]
    if not marked:
        name = f"{axis.count} ways that no words mark"
    else:
        name = f"{marked[0]} or not" if axis.count == 2 and len(marked) == 1 else " / ".join(names)
    return Axis(name, values, axis.source, axis.stability, axis.strength, axis.missed)


def _within(axis: Candidate, others: Sequence[Candidate]) -> str | None:
    """The value of another axis outside which this one all but never varies."""
    is_unusual = axis.values != np.bincount(axis.values).argmax()
    for other in others:
        value = np.bincount(other.values[is_unusual], minlength=1).argmax()
        inside = other.values == value
        # Two values that exclude each other would else put each axis within the other.
        is_the_rarer = is_unusual.mean() < 1 - inside.mean()
        if inside[is_unusual].mean() > 0.98 and inside.mean() < 0.8 and is_the_rarer:
            return _names(other)[value]
    return None


def _names(axis: Candidate) -> list[str]:
    names = [_name(axis, marker) for marker in axis.markers]
    if names.count(None) == 1:
        rest = f"no {next(filter(None, names))}" if len(names) == 2 else "none of these"
        return [name or rest for name in names]
    if len(set(names)) < len(names):
        return [f"way {value}" + (f": {name}" if name else "") for value, name in enumerate(names)]
    return list(map(str, names))


def _name(axis: Candidate, marker: Marker) -> str | None:
    if not marker.phrases:
        return None
    phrase = _trimmed(marker.phrases[0])
    name = f"“{_written(axis, phrase[:LONGEST_NAME])}{' …' * (len(phrase) > LONGEST_NAME)}”"
    if len(marker.phrases) > 1:
        return f"{name} and the like"
    others = (_trimmed(words_in(key)) for key in marker.telling[1:])
    second = next((each for each in others if set(each).isdisjoint(phrase)), None)
    return f"{name}, “{_written(axis, second)}”" if second and len(phrase) < 3 else name


def _trimmed(phrase: list[int]) -> list[int]:
    kept = [place for place, word in enumerate(phrase) if word not in (START, LINE_BREAK, RARE)]
    return phrase[kept[0] : kept[-1] + 1] if kept else phrase


def _written(axis: Candidate, phrase: Sequence[int]) -> str:
    """The phrase as text, with the spaces and capitals of its first occurrence."""
    words = axis.context.features
    place = int(words.places_of(phrase)[0])
    row = axis.context.rows.row(int(words.rows[place]), named=True)
    located = [Feature("", 0, 0), *axis.context.batch.vocabulary.located(row)]
    text, end_before = "", None
    for word, feature in zip(phrase, located[words.positions[place] :], strict=False):
        text += " " * (feature.start != end_before) + SHOWN.get(word, feature.name)
        end_before = feature.end
    return text.strip()
