"""Plots over levels, as the data that `templates/page/plot.js` draws.

A point is one line in one window of levels. Its responses are those that meet the plot's filter,
the line's and the window's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import urlencode

import numpy as np

from unbraid.analysis.changes.claims import Claim, Measurement
from unbraid.analysis.changes.comparison import Comparison, Totals
from unbraid.analysis.changes.findings import Change
from unbraid.analysis.changes.rewards import Advantage
from unbraid.analysis.estimates import Array
from unbraid.reading.levels import Levels, Series
from unbraid.report.browsing.addresses import Query, at_levels, versus
from unbraid.report.browsing.colours import distinct_colours
from unbraid.report.changes.sentences import name_of
from unbraid.report.changes.wording import SCORE, SHARE, WORDS, Unit, unit_of
from unbraid.storage.tables import Row

FEWEST_ON_A_CURVE = 4  # ordered levels. Fewer are shown as rows, as levels without an order are.
FEWEST_PROMPTS = 3  # for a point of an advantage to be drawn
UNITS = {SHARE: "share", WORDS: "words"}
Point = list[float | None]


def plotted_in(change: Change) -> Measurement:
    """Return a change's quantity at all levels, on the prompts that its sentence rests on."""
    # The moves were all sought on one set of prompts, to which their values are confined.
    return change.claim.measured if change.moves else change.claim.on_its_prompts()


def change_plot(change: Change, query: Query, steps: Series | None) -> Row:
    """Plot a trait, with the figures and dates of its sentence drawn in."""
    trait = change.trait
    name = name_of(trait).removeprefix("a response that ")
    title = "Words in a response" if trait.is_length else f"Share of responses: {name}"
    plot = mean_plot(change.claims, plotted_in(change), title, unit_of(trait), query, steps)
    levels, dates = change.comparison.series.levels, [each.halfway for each in change.moves]
    if change.onset is not None and steps:
        levels, dates = steps.levels, [change.onset]
    return plot | {"dates": _places(levels)[dates].tolist()}


def mean_plot(
    claims: Sequence[Claim],
    measured: Measurement,
    title: str,
    unit: Unit,
    query: Query,
    steps: Series | None,
) -> Row:
    """Plot a quantity at each level. Runs that went through `steps` get a line each."""
    comparison = measured.comparison
    if steps and not comparison.series.outer:
        focus = next((each.sides.after for each in claims if each.is_clear), None)
        by_step, lines = _lines_of_runs(measured, steps, focus)
        return _plot(by_step, title, unit, query, _windows(by_step), lines)
    rows = comparison.trend(measured.values).to_dicts()
    line = _line(comparison.series, [_point(row["window"], row) for row in rows])
    windows = _windows(comparison, [rows[n]["window"] for n in (0, -1)])
    segments = [each for claim in claims if claim.is_clear for each in _segments(claim)]
    return _plot(comparison, title, unit, query, windows, [line]) | {"segments": segments}


def advantage_plots(advantage: Advantage, query: Query) -> list[Row]:
    """Plot an advantage in each window of levels, if it could be measured in any."""
    comparison, estimates = advantage.comparison, enumerate(advantage.by_window)
    points = [
        _point(window, estimate.to_row(advantage.scale))
        for window, estimate in estimates
        if estimate and estimate.prompts >= FEWEST_PROMPTS
    ]
    title = f"Advantage in {advantage.score} of {name_of(advantage.trait)}, on the same prompt"
    lines = [_line(comparison.series, points)]
    return [_plot(comparison, title, SCORE, query, _windows(comparison), lines)] * bool(points)


def _plot(
    comparison: Comparison,
    title: str,
    unit: Unit,
    query: Query,
    windows: list[Row],
    lines: list[Row],
) -> Row:
    levels = comparison.series.levels
    return {
        "title": title,
        "unit": UNITS.get(unit, "number"),
        "column": levels.column,
        "isCurve": levels.is_ordered and len(levels.labels) >= FEWEST_ON_A_CURVE,
        "hasNumbers": not isinstance(levels.labels[0], str),
        "query": urlencode(query),
        "windows": windows,
        "lines": lines,
        "segments": [],
        "dates": [],
    }


def _windows(comparison: Comparison, ends: Sequence[int] = ()) -> list[Row]:
    """Describe the windows. Given the first and last with a point, set each against another."""
    levels, present, found = comparison.series.levels, comparison.rollouts.present, []
    places = _places(levels)
    colours = [] if levels.is_ordered else distinct_colours(len(levels.labels))
    for number, own in enumerate(comparison.windows):
        query = at_levels(levels, own, present)
        if ends and levels.is_ordered:  # against the start, and the start against the end
            other = comparison.windows[ends[number == ends[0]]]
            query += versus(at_levels(levels, other, present)) if other is not own else []
        elif ends:
            query += versus(at_levels(levels, np.setdiff1d(present, own), present))
        found.append(
            {
                "label": levels.called(own, present),
                "x": float(places[own].mean()),
                "colour": colours[own[0]] if colours else None,
                "query": urlencode(query),
            }
        )
    return found


def _line(series: Series, points: list[Point]) -> Row:
    """Return a plot's only line. Within one run, it has that run's colour."""
    outer = series.outer
    colour = distinct_colours(len(outer.labels))[series.place] if outer else None
    name = outer.called_one(series.place) if outer else ""
    return {"name": name, "colour": colour, "query": "", "isFaint": False, "points": points}


def _lines_of_runs(
    measured: Measurement, steps: Series, focus: Array | None
) -> tuple[Comparison, list[Row]]:
    """Return the runs' responses as a comparison of steps, and a line for each run."""
    runs = measured.comparison
    by_step = replace(runs, series=steps, rollouts=runs.rollouts.in_series(steps), steps=None)
    levels, present, count = runs.series.levels, runs.rollouts.present, len(by_step.windows)
    window = runs.rollouts.level * count + by_step.window_of_level()[by_step.rollouts.level]
    totals = Totals.of(replace(runs.rollouts, level=window), measured.values)
    rows = totals.means(np.arange(len(levels.labels) * count), by_prompt=True).to_dicts()
    lines = []
    for run in present:
        others = at_levels(levels, present[present != run], present)
        own = [_point(row["window"] % count, row) for row in rows if row["window"] // count == run]
        line = _line(Series(steps.levels, levels, run), own)
        query = at_levels(levels, np.array([run]), present) + versus(others)
        is_faint = focus is not None and not focus[run]
        lines.append(line | {"query": urlencode(query), "isFaint": bool(is_faint)})
    return by_step, [each for each in lines if each["points"]]


def _point(window: int, row: Row) -> Point:
    """Return a point as its window, value, interval, prompts and, if known, responses."""
    figures = (float(f"{row[name]:.6g}") for name in ("value", "low", "high"))
    return [window, *figures, row["n"], row.get("responses")]


def _segments(claim: Claim) -> Iterator[list[float]]:
    """Yield the start, end and mean of each unbroken run of levels on either side of the claim."""
    present = claim.comparison.rollouts.present
    places = _places(claim.comparison.series.levels)[present]
    means = claim.difference.before, claim.difference.after
    for side, mean in zip(claim.sides, means, strict=True):
        edges = np.flatnonzero(np.diff(side[present], prepend=False, append=False))
        for start, end in edges.reshape(-1, 2):
            yield [float(places[start]), float(places[end - 1]), mean]


def _places(levels: Levels) -> Array:
    """Return the levels' x coordinates: numbers are their own, and names are evenly spaced."""
    is_text = isinstance(levels.labels[0], str)
    return np.arange(len(levels.labels)) if is_text else np.array(levels.labels, float)
