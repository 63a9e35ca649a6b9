"""pass@k and its companions as coordinates for an SVG, which needs no plotting library."""

import math
from dataclasses import dataclass

import polars as pl

TITLES = {"pass": "pass@k", "majority": "Majority vote", "distinct": "Distinct strategies"}
# Okabe and Ito's colours, after the black of independent draws.
COLOURS = ["#000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
WIDTH, HEIGHT = 220, 160  # of a panel's plotting area


@dataclass(frozen=True)
class Curve:
    name: str
    colour: str
    line: list[tuple[float, float]]
    band: list[tuple[float, float]]  # the outline of its interval


@dataclass(frozen=True)
class Panel:
    title: str
    curves: list[Curve]
    x_ticks: dict[str, float]  # each label with its place
    y_ticks: dict[str, float]


def panels_of(rows: pl.DataFrame) -> list[Panel]:
    """From rows of the payoff table that have a `k`, and the `name` of their method."""
    names = rows["name"].unique(maintain_order=True).to_list()
    metrics = (each for each in TITLES if each in rows["metric"])
    return [_panel(TITLES[each], rows.filter(metric=each).sort("k"), names) for each in metrics]


def _panel(title: str, rows: pl.DataFrame, names: list[str]) -> Panel:
    rows = rows.with_columns(pl.col("low", "high").fill_null(pl.col("value")))
    lowest, highest = min(rows["low"]), max(rows["high"])
    step = next(
        e for e in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20) if 5 * e >= highest - lowest
    )
    ticks = range(math.floor(lowest / step), math.floor(highest / step - 1e-9) + 2)

    def place(k: int, value: float) -> tuple[float, float]:
        height = (value / step - ticks[0]) / max(1, len(ticks) - 1)
        return round(WIDTH * math.log(k, max(2, *rows["k"])), 1), round(HEIGHT * (1 - height), 1)

    curves = []
    for own in rows.partition_by("name"):
        line, low, high = (list(map(place, own["k"], own[e])) for e in ("value", "low", "high"))
        colour = COLOURS[names.index(own["name"][0]) % len(COLOURS)]
        curves.append(Curve(own["name"][0], colour, line, low + high[::-1]))
    x_ticks = {str(k): place(k, 0)[0] for k in rows["k"]}
    return Panel(title, curves, x_ticks, {f"{n * step:g}": place(1, n * step)[1] for n in ticks})
