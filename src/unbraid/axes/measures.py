"""Length and layout as axes. Training often changes them, so a comparison always measures them."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from unbraid.axes.axis import LAYOUT, LENGTH, MEASURE, Axis, Value
from unbraid.axes.features import Array
from unbraid.axes.readers.base import Reader
from unbraid.axes.readers.surface import LengthReader, PatternReader, count_words

# The elements of Markdown, in which models write.
CODE_BLOCK = "a code block"
LAYOUTS = {
    "a numbered list": r"(?m)^[ \t]*(?:\*\*)?[0-9]{1,3}[.)](?:\*\*)?[ \t]",
    "a bulleted list": r"(?m)^[ \t]*[-*•][ \t]",
    "a heading": r"(?m)^#{1,6}[ \t].*",
    "bold text": r"\*\*[^*\s][^*\n]*\*\*",
    CODE_BLOCK: r"```",
    "a table": r"(?m)^\|?(?: *:?-{3,}:? *\|)+",
    "more than one paragraph": r"\S[ \t\r]*\n[ \t\r]*\n\s*\S",
}
LEAST_SHARE = 0.005  # a layout gets an axis if this share has it, and this share lacks it


def measure_axes(texts: pl.Series, known: Sequence[Axis]) -> Iterator[Axis]:
    """Yield axes for the length and for each layout that varies, except those already `known`."""
    words, measured = count_words(texts), [each for each in known if each.source == MEASURE]
    if np.ptp(words) and not any(isinstance(each.reader, LengthReader) for each in measured):
        median = min(int(np.median(words)), int(words.max()) - 1)
        name, reader = f"over {median} words", LengthReader(median)
        yield _measure(name, reader, words > median, words, LENGTH)
    for name, pattern in LAYOUTS.items():
        has = (layout := PatternReader(pattern, skips_code=name != CODE_BLOCK)).holds(texts)
        if LEAST_SHARE <= has.mean() <= 1 - LEAST_SHARE and name not in (e.name for e in measured):
            yield _measure(name, layout, has, words, LAYOUT)


def _measure(name: str, reader: Reader, has: Array, words: Array, explained_by: str) -> Axis:
    """Return a two-valued axis. `has` and `words` give each response's value and length."""

    def value(name: str, own: Array, is_absence: bool) -> Value:
        mean_words = float(words[own].mean()) if own.any() else None
        return Value(name, float(own.mean()), mean_words, [], is_absence)

    values = [value(f"not: {name}", ~has, True), value(name, has, False)]
    return Axis(name, values, MEASURE, reader=reader, explained_by=explained_by)


def length_basis(words: Array) -> Array:
    """Return a spline basis, [responses, knots], that can fit any smooth function of the length."""
    logs = np.log1p(words)
    knots = np.quantile(logs, [0, 0.1, 0.3, 0.5, 0.7, 0.9])
    return np.asarray((logs[:, None] - np.unique(knots)).clip(0))
