"""The figure of what happened during training."""

from typing import Any

import polars as pl
from matplotlib.axes import Axes

from unbraid.report.figures.style import GREY, Captioned, legend_below, looks, panels
from unbraid.storage.frames import variants_in

LOGGED = {
    "kl": "KL(q ‖ r), nats",
    "reconstruction": "R, as a share of the base model's",
    "effective_beta": "Effective β",
}
FROM_SNAPSHOTS = {"validity": "Validity", "alignment": "Alignment"}
POINTS = 40


def training(history: pl.DataFrame, dynamics: pl.DataFrame) -> Captioned:
    dynamics = dynamics.filter(group="all").drop_nulls("value")
    dynamics = dynamics.filter(pl.col("step").n_unique().over("metric") > 1)
    sampled = {name: title for name, title in FROM_SNAPSHOTS.items() if name in dynamics["metric"]}
    titles = sampled | LOGGED
    figure, axes = panels(2 if sampled else 1, 3, (2.7, 2.2))
    panel_of = dict(zip(titles, axes.flat, strict=False))
    style = looks(variants_in(history))
    for variant in variants_in(history):
        curves = _smoothed(history.filter(variant=variant))
        look = style[variant] | {"label": variant, "markersize": 4}
        for name in LOGGED:
            _line(panel_of[name], curves.rename({name: "value"}), look | {"markevery": 0.25})
        for name in sampled:
            _line(panel_of[name], dynamics.filter(variant=variant, metric=name), look)
    for name, panel in panel_of.items():
        panel.set(title=titles[name], xlabel="Step")
        if name in FROM_SNAPSHOTS:
            panel.set_ylim(0, 1.03)
    for name in ("reconstruction", "effective_beta"):
        panel_of[name].axhline(1, color=GREY, linewidth=0.8, zorder=0)
    panel_of["kl"].axhline(0, color=GREY, linewidth=0.8, zorder=0)
    if len(positive := history.filter(pl.col("effective_beta") > 0)["effective_beta"].to_numpy()):
        panel = panel_of["effective_beta"]
        panel.set(yscale="log", ylim=(min(0.05, positive.min() / 2), max(2, 2 * positive.max())))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
    # The first steps of a variant that stresses near-certain tokens can be far off the scale.
    panel_of["reconstruction"].set_ylim(0, 1.6)
    for unused in axes.flat[len(titles) :]:
        unused.remove()
    legend_below(figure)
    snapshots = (
        " The published fidelity is validity. It and alignment come from snapshots, on held-out "
        "prompts. The ELBO fails quietly: validity stays high, while KL and alignment say that z "
        "holds nothing."
    )
    return Captioned(
        figure,
        "Training: a line is the mean over seeds, and its band their range. A KL that returns to 0 "
        "is a collapse, which is optimal once the effective β is above the grey line at 1. R falls "
        "below 1 when z helps the generator (inverse weights leave the base model an R near 0, so "
        "theirs jumps off the scale)." + (snapshots if sampled else ""),
    )


def _line(panel: Axes, points: pl.DataFrame, look: dict[str, Any]) -> None:
    value = pl.col("value")
    over_seeds = points.group_by("step").agg(value.mean(), low=value.min(), high=value.max())
    step, mean, low, high = over_seeds.sort("step")
    panel.plot(step, mean, **look)
    panel.fill_between(step, low, high, color=look["color"], alpha=0.2, lw=0)


def _smoothed(steps: pl.DataFrame) -> pl.DataFrame:
    window = (pl.col("step") - 1) // (pl.max("step") // POINTS).clip(1)
    return steps.group_by("seed", window.alias("window")).agg(
        pl.mean("step", "kl", "effective_beta"),
        reconstruction=pl.sum("reconstruction") / pl.sum("base_reconstruction"),
    )
