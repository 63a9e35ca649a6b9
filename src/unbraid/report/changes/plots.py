"""Trend plots, laid out for a template to draw. Each point knows the responses behind it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from unbraid.analysis.changes.claims import Claim
from unbraid.analysis.changes.comparison import Comparison
from unbraid.analysis.changes.findings import Change
from unbraid.analysis.changes.rewards import Advantage
from unbraid.analysis.changes.rollouts import Trait
from unbraid.analysis.estimates import Array
from unbraid.reading.levels import Levels, Series
from unbraid.report.changes.examples import Examples, Side
from unbraid.report.changes.sentences import name_of
from unbraid.report.changes.wording import number, unit_of

MOST_LINES, MOST_DOTS = 6, 200
FEWEST_ON_A_CURVE = 4  # ordered levels. Fewer are shown as rows, as levels without an order are.
PAIRS, PAIRS_IF_CROWDED = 3, 1  # pairs of responses behind a point
FEWEST_PROMPTS = 3  # for a point of an advantage to be drawn
Format = Callable[[float], str]


class Point(NamedTuple):
    label: str
    place: float  # the x coordinate
    value: float
    low: float
    high: float
    prompts: int
    view: int  # the index of its view among the page's examples


class Line(NamedTuple):
    name: str
    points: list[Point]
    is_faint: bool = False


class Segment(NamedTuple):
    """A mean that a sentence gives, drawn across the levels that it is taken over."""

    start: float
    end: float
    value: float


@dataclass(frozen=True)
class Plot:
    title: str
    levels: Levels
    lines: list[Line]
    format: Format
    dots: Sequence[tuple[float, float]] = ()  # single levels, where the points are windows of them
    banded: int | None = 0  # the one line that gets a band, since several would hide each other
    segments: Sequence[Segment] = ()
    dates: Sequence[float] = ()  # the x coordinates of the levels that a sentence names

    @property
    def is_a_curve(self) -> bool:
        return self.levels.is_ordered and len(self.levels.labels) >= FEWEST_ON_A_CURVE

    @property
    def ticks(self) -> list[float]:
        """Round values that span zero and all the points."""
        points = [point for line in self.lines for point in line.points]
        values = [0.0, *(e.value for e in points), *(e.value for e in self.segments)]
        if self.dots:
            values.append(float(np.quantile([value for _, value in self.dots], 0.95)))
        if not self.is_a_curve:
            values += [end for point in points for end in (point.low, point.high)]
        return _round_ticks(min(values), max(values))

    @property
    def level_ticks(self) -> list[tuple[float, str]]:
        places, labels = _places(self.levels), self.levels.labels
        if isinstance(labels[0], str):
            return [(places[n], str(labels[n])) for n in (0, -1)]
        ticks = _round_ticks(places[0], places[-1])
        step = ticks[1] - ticks[0]
        is_whole = isinstance(labels[0], int)
        inside = [
            e for e in ticks if places[0] + step / 3 < e <= places[-1] and not (is_whole and e % 1)
        ]
        return [(each, f"{each:,.10g}") for each in (places[0], *inside)]

    def across(self, place: float) -> float:
        """Return how far along the x axis a place is, from 0 to 1."""
        first, *_, last = _places(self.levels)
        return float((place - first) / (last - first))

    def scale(self) -> Callable[[float], float]:
        """Return a function that gives a value's height on the y axis, from 0 to 1."""
        lowest, *_, highest = self.ticks
        return lambda value: min(1.0, max(0.0, (value - lowest) / (highest - lowest)))


@dataclass(frozen=True)
class Quantity:
    """What a plot shows the mean of."""

    title: str
    values: Array  # [responses]
    format: Format
    trait: Trait | None = None  # the trait whose spans are marked in the responses


def change_plot(change: Change, examples: Examples, steps: Series | None) -> Plot:
    """Plot a trait, with the figures and dates of its sentence drawn in."""
    trait, claims = change.trait, [each.claim for each in change.moves] or [change.claim]
    title = "words in a response" if trait.is_length else "share of responses"
    # The moves were all sought on one set of prompts, to which their values are confined.
    measured = change.claim.measured if change.moves else change.claim.on_its_prompts()
    marked = None if trait.is_length else trait
    quantity = Quantity(title, measured.values, unit_of(trait).format, marked)
    plot = _plot(claims, quantity, examples, steps)
    dates = [each.halfway for each in change.moves]
    dates += [change.onset] if change.onset is not None and plot.lines[0].name else []
    return replace(plot, dates=_places(plot.levels)[dates].tolist())


def claim_plot(
    claim: Claim, title: str, format: Format, examples: Examples, steps: Series | None
) -> Plot:
    """Plot a score or the variety, on the prompts that the claim rests on."""
    return _plot([claim], Quantity(title, claim.on_its_prompts().values, format), examples, steps)


def _plot(
    claims: Sequence[Claim], quantity: Quantity, examples: Examples, steps: Series | None
) -> Plot:
    """Plot the quantity at each level. Runs that went through `steps` get a line each."""
    comparison = claims[0].comparison
    levels, rollouts = comparison.series.levels, comparison.rollouts
    if steps and not comparison.series.outer and len(levels.labels) <= MOST_LINES:
        focus = claims[0].sides.after if claims[0].is_clear else None
        return _runs_plot(comparison, quantity, examples, steps, focus)
    windows, points = comparison.windows, []
    rows = comparison.trend(quantity.values).to_dicts()
    first, last = (windows[rows[n]["window"]] for n in (0, -1))
    for row in rows:
        own = windows[row["window"]]
        if levels.is_ordered or len(windows) == 2:
            # A point's examples are compared with the start, and the start's with the end.
            pair = first, last if own is first else own
        else:
            pair = np.setdiff1d(rollouts.present, own), own
        before, after = (_side(comparison, each, quantity) for each in pair)
        view = examples.view(comparison, before, after, quantity.values, quantity.trait, PAIRS)
        points.append(_point(comparison, own, row, view))
    segments = [each for claim in claims if claim.is_clear for each in _segments(claim)]
    plot = Plot(quantity.title, levels, [Line("", points)], quantity.format)
    return replace(plot, dots=_dots(comparison, quantity.values), segments=segments)


def _segments(claim: Claim) -> Iterator[Segment]:
    """Yield a segment for each unbroken run of levels on either side of the claim."""
    present = claim.comparison.rollouts.present
    places = _places(claim.comparison.series.levels)[present]
    means = claim.difference.before, claim.difference.after
    for side, mean in zip(claim.sides, means, strict=True):
        edges = np.flatnonzero(np.diff(side[present], prepend=False, append=False))
        for start, end in edges.reshape(-1, 2):
            yield Segment(float(places[start]), float(places[end - 1]), mean)


def advantage_plot(advantages: Sequence[Advantage], examples: Examples) -> Plot:
    """Plot one trait's advantage in each score. A point leads to responses to one prompt."""
    comparison, trait = advantages[0].comparison, advantages[0].trait
    rollouts, name = comparison.rollouts, name_of(trait)
    has, views = trait.has(rollouts), dict[int, int]()

    def points(advantage: Advantage) -> Iterator[Point]:
        for n, (own, estimate) in enumerate(
            zip(comparison.windows, advantage.by_window, strict=True)
        ):
            if not estimate or estimate.prompts < FEWEST_PROMPTS:
                continue
            if n not in views:
                when = comparison.series.levels.called(own, rollouts.present)
                within = np.isin(rollouts.level, own)
                lacks = Side(f"{when}, without {name}", within & (has == 0))
                holds = Side(f"{when}, with {name}", within & (has == 1))
                views[n] = examples.view_within_cells(comparison, lacks, holds, trait, PAIRS)
            yield _point(comparison, own, estimate.to_row(advantage.scale), views[n])

    lines = [
        Line(advantage.score, list(points(advantage))) for advantage in advantages[:MOST_LINES]
    ]
    return Plot("advantage on the same prompt", comparison.series.levels, lines, number)


def _runs_plot(
    runs: Comparison, quantity: Quantity, examples: Examples, steps: Series, focus: Array | None
) -> Plot:
    """Plot a line for each run. A point's examples are compared with other runs at its steps."""
    by_step = replace(runs, series=steps, rollouts=runs.rollouts.in_series(steps), steps=None)
    lines, dots = [], list[tuple[float, float]]()
    for run in runs.rollouts.present:
        name = runs.series.levels.called_one(run)
        is_own, is_faint = runs.rollouts.level == run, focus is not None and not focus[run]
        own, points = np.where(is_own, quantity.values, np.nan), []
        for row in by_step.trend(own).to_dicts():
            window = by_step.windows[row["window"]]
            when = steps.levels.called(window, by_step.rollouts.present)
            within = np.isin(by_step.rollouts.level, window)
            sides = (
                Side(f"the others, {when}", within & ~is_own),
                Side(f"{name}, {when}", within & is_own),
            )
            pairs = PAIRS_IF_CROWDED if is_faint or focus is None else PAIRS
            view = examples.view(by_step, *sides, quantity.values, quantity.trait, pairs)
            points.append(_point(by_step, window, row, view))
        lines.append(Line(name, points, is_faint))
        dots += _dots(by_step, own) if focus is not None and focus[run] else []
    banded = None if focus is None else [each.is_faint for each in lines].index(False)
    return Plot(quantity.title, steps.levels, lines, quantity.format, dots, banded)


def _side(comparison: Comparison, levels: Array, quantity: Quantity) -> Side:
    rollouts = comparison.rollouts
    within = np.isin(rollouts.level, levels) & ~np.isnan(quantity.values)
    _, prompt, sizes = np.unique(rollouts.prompt[within], return_inverse=True, return_counts=True)
    means = np.bincount(prompt, quantity.values[within]) / sizes
    mean = f": {quantity.format(means.mean())}" if within.any() else ""
    return Side(comparison.series.levels.called(levels, rollouts.present) + mean, within)


def _point(comparison: Comparison, window: Array, row: dict[str, float], view: int) -> Point:
    levels = comparison.series.levels
    label = levels.called(window, comparison.rollouts.present)
    place = _places(levels)[window].mean()
    return Point(label, float(place), row["value"], row["low"], row["high"], int(row["n"]), view)


def _dots(comparison: Comparison, values: Array) -> list[tuple[float, float]]:
    levels, present = comparison.series.levels, comparison.rollouts.present
    if len(present) == len(comparison.windows):
        return []
    places, windows = _places(levels), levels.windows(MOST_DOTS, present)
    means = comparison.trend(values, windows).select("window", "value").rows()
    return [(float(places[windows[n]].mean()), value) for n, value in means]


def _places(levels: Levels) -> Array:
    """Return the levels' x coordinates: numbers are their own, and names are evenly spaced."""
    is_text = isinstance(levels.labels[0], str)
    return np.arange(len(levels.labels)) if is_text else np.array(levels.labels, float)


def _round_ticks(lowest: float, highest: float) -> list[float]:
    least = ((highest - lowest) or 1) / 4
    power = 10 ** np.floor(np.log10(least))
    step = next(each * power for each in (1, 2, 2.5, 5, 10) if each * power >= least * 0.999)
    first = int(np.floor(lowest / step + 1e-9))
    last = max(first + 1, int(np.ceil(highest / step - 1e-9)))
    return [float(n * step) for n in range(first, last + 1)]
