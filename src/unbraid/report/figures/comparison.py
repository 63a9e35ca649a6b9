"""Figures that compare the finished models."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from unbraid.report.figures.style import GREY, Captioned, legend_below, looks, panels
from unbraid.storage.frames import variants_in

TITLES = {
    "validity": "Validity",
    "alignment": "Alignment",
    "consistency": "Consistency",
    "kl": "KL(q ‖ r), nats",
    "loss_explained": "Loss explained by z, nats",
    "marginal_kl": "marginal_kl, nats",
}
SHARES = ("validity", "alignment", "consistency")
MIN_NATS_SHOWN = 0.05  # or rounding errors would fill an axis
INTERVALS = "A dot is one seed, and its bar a 95% interval over prompts."


def methods(metrics: pl.DataFrame) -> Captioned:
    labelled = "validity" in metrics["metric"]
    names = [*SHARES, "kl", "marginal_kl"] if labelled else ["kl", "loss_explained", "marginal_kl"]
    variants = [name for name in variants_in(metrics) if labelled or name != "base"]
    width = 1.75 if labelled else 2.6
    figure, axes = panels(1, len(names), (width, 0.5 + 0.27 * len(variants)), sharey=True)
    for name, panel in zip(names, axes[0], strict=True):
        _dots(panel, metrics.filter(group="all"), name, variants)
        panel.set_title(TITLES[name])
    reading = (
        "A good factorization has alignment and consistency far right of the grey tick, which "
        "marks chance, while it keeps the base model's validity and a marginal_kl near 0."
        if labelled
        else "A useful z explains part of the base model's loss, and leaves marginal_kl near 0."
    )
    return Captioned(
        figure,
        f"Every variant, averaged over groups. {reading} KL near 0 means that z carries nothing. "
        + INTERVALS,
    )


def families(metrics: pl.DataFrame) -> Captioned:
    groups = metrics.filter(pl.col("group") != "all")["group"].unique(maintain_order=True)
    variants = variants_in(metrics)
    size = (max(1.5, 7 / len(groups)), 0.6 + 0.24 * len(variants))
    figure, axes = panels(2, len(groups), size, sharey=True, sharex="row")
    for group, column in zip(groups, axes.T, strict=True):
        column[0].set_title(group)
        for name, panel in zip(["consistency", "marginal_kl"], column, strict=True):
            _dots(panel, metrics.filter(group=group), name, variants)
            panel.set_xlabel(TITLES[name])
    return Captioned(
        figure,
        "Consistency in each family, with chance as a grey tick. A model that drops strategies "
        "is consistent too: that shows as a tick further right than the base model's, and as a "
        f"larger marginal_kl below. {INTERVALS}",
    )


def coverage(metrics: pl.DataFrame) -> Captioned:
    rows = metrics.filter(pl.col("metric").str.starts_with("coverage_at_"), group="all")
    rows = rows.with_columns(k=pl.col("metric").str.strip_prefix("coverage_at_").cast(int))
    figure, ((panel,),) = panels(1, 1, (5.0, 2.8))
    style = looks(variants_in(rows))
    for variant in variants_in(rows):
        means = rows.filter(variant=variant).group_by("k").agg(pl.mean("value", "low", "high"))
        k, value, low, high = means.sort("k")
        panel.fill_between(k, low, high, color=style[variant]["color"], alpha=0.12, linewidth=0)
        panel.plot(k, value, label=variant, **style[variant])
    panel.set(xlabel="Samples on one prompt", ylabel="Share of strategies seen", ylim=(0, 1.02))
    panel.set_xticks(rows["k"].unique())
    legend_below(figure, columns=4)
    return Captioned(
        figure,
        "How many of a family's strategies a few samples show, when their z are chosen far "
        "apart; the mean over families and seeds, in a band of 95% over prompts. Above the grey "
        "line, choosing z finds strategies sooner than sampling the base model does.",
    )


def _dots(panel: Axes, metrics: pl.DataFrame, name: str, variants: list[str]) -> None:
    style = looks(variants)
    metrics = metrics.drop_nulls("value")
    for position, variant in enumerate(variants):
        rows = metrics.filter(variant=variant, metric=name)
        heights = position + np.linspace(-0.4, 0.4, len(rows) + 2)[1:-1]
        colour, marker = style[variant]["color"], style[variant]["marker"]
        panel.hlines(heights, rows["low"], rows["high"], color=colour, linewidth=1.2)
        panel.plot(rows["value"], heights, marker, color=colour, markersize=4.5)
        if len(chance := metrics.filter(variant=variant, metric=f"{name}_chance")):
            tick = chance["value"].to_numpy().mean()
            # This zorder is over the grid, and under the markers.
            panel.plot(tick, position, "|", color=GREY, markersize=12, zorder=1.8)
    panel.set_yticks(range(len(variants)), variants)
    panel.set_ylim(len(variants) - 0.5, -0.5)
    panel.grid(axis="x", color="#E6E6E6")
    panel.set_axisbelow(True)
    if name in SHARES:
        panel.set_xlim(-0.03, 1.04)
        panel.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "", "0.5", "", "1"])
    else:
        panel.axvline(0, color=GREY, linewidth=0.8, zorder=1)
        panel.update_datalim([(MIN_NATS_SHOWN, 0)], updatey=False)
        panel.autoscale_view(scaley=False)
