"""An axis as plain data, for the tables and the page."""

from collections.abc import Sequence

import numpy as np

from unbraid.axes.axis import Axis
from unbraid.axes.contrasts import contrasts, decision_points
from unbraid.axes.markers import Marker
from unbraid.axes.words import LINE_BREAK, NUMBER, RARE, START, as_written, words_in
from unbraid.storage.tables import Row

LONGEST_NAME = 6  # words
BINS = 24
SHOWN = {START: "", RARE: "…", NUMBER: "N", LINE_BREAK: "↵"}


def described(axis: Axis, others: Sequence[Axis]) -> Row:
    searched = axis.searched
    words, points = searched.words, decision_points(axis, others)
    counts = searched.corpus.totals(np.eye(axis.count)[axis.values])
    has_several = searched.corpus.sizes > 1
    span = max(
        1,
        int(np.percentile(words.lengths, 90)),
        int(np.percentile(points, 90)) if len(points) else 1,
    )
    bins = min(BINS, span)
    return outlined(axis) | {
        "explained_by": axis.explained_by,
        "prompts_with_several": float(((counts > 0).sum(1) > 1)[has_several].mean()),
        "opening_accuracy": axis.opening_accuracy,
        "length_accuracy": axis.length_accuracy,
        "consequence": None if np.isnan(axis.consequence) else axis.consequence,
        "within": _within(axis, others),
        "decided_at": float(np.median(points)) if len(points) else None,
        "histogram": np.histogram(points.clip(max=span) - 0.5, bins, (0, span))[0].tolist(),
        "histogram_span": span,
        "contrasts": contrasts(axis, others),
    }


def outlined(axis: Axis) -> Row:
    """All that is said of a rejected candidate."""
    names, words = _names(axis), axis.searched.words
    marked = [name for name, marker in zip(names, axis.markers, strict=True) if marker.telling]
    values = [
        {
            "value_name": name,
            "share": float((axis.values == value).mean()),
            "mean_words": float(
                words.lengths[axis.values == value].sum() / max(1, (axis.values == value).sum())
            ),
            "markers": [_written(axis, words_in(key)) for key in axis.markers[value].telling],
        }
        for value, name in enumerate(names)
    ]
    if not marked:
        name = f"{axis.count} ways that no words mark"
    else:
        name = f"{marked[0]} or not" if axis.count == 2 and len(marked) == 1 else " / ".join(names)
    facts = {key: getattr(axis, key) for key in ("source", "stability", "strength", "missed")}
    return facts | {"axis_name": name, "values": values}


def _within(axis: Axis, others: Sequence[Axis]) -> str | None:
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


def _names(axis: Axis) -> list[str]:
    names = [_name(axis, marker) for marker in axis.markers]
    if names.count(None) == 1:
        rest = f"no {next(filter(None, names))}" if len(names) == 2 else "none of these"
        return [name or rest for name in names]
    if len(set(names)) < len(names):
        return [f"way {value}" + (f": {name}" if name else "") for value, name in enumerate(names)]
    return list(map(str, names))


def _name(axis: Axis, marker: Marker) -> str | None:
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


def _written(axis: Axis, phrase: Sequence[int]) -> str:
    """With the spaces and capitals of its first occurrence."""
    words = axis.searched.words
    place = int(words.places_of(phrase)[0])
    pairs = [("", ""), *as_written(axis.searched.rows["response"][int(words.rows[place])])]
    own = zip(phrase, pairs[words.positions[place] :], strict=False)
    return "".join(gap[:1] + SHOWN.get(word, text) for word, (gap, text) in own).strip()
