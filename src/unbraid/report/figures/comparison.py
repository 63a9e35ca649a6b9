"""Figures that compare the finished models: by metric, by beta, and by the guide's strength."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from textwrap import shorten
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from unbraid.analysis.variants import metric_means
from unbraid.axes.strategies import NamedAxis
from unbraid.reading.groups import group_among
from unbraid.report.figures.style import COLOURS, GREY, Captioned, legend_below, looks, panels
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
MIN_SWEEP_SIZE = 3
COLUMNS, MOST_PANELS = 4, 24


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


def sweeps(variants: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, float]]:
    """Find the sets of variants that differ only in beta, and return their betas in order.

    Each set is keyed by its first variant's name.
    """
    alike: dict[str, dict[str, float]] = defaultdict(dict)
    for name, row in variants.items():
        key = "effective_beta" if row["effective_beta"] else "beta"
        alike[repr(sorted({**row, key: "any"}.items()))][name] = row[key]
    return {
        next(iter(betas)): dict(sorted(betas.items(), key=lambda item: item[1]))
        for betas in alike.values()
        if len(set(betas.values())) >= MIN_SWEEP_SIZE
    }


def beta_sweep(metrics: pl.DataFrame, found: Mapping[str, Mapping[str, float]]) -> Captioned:
    means = metric_means(metrics)
    base = means.filter(variant="base").row(0, named=True)
    means = means.with_columns(reconstruction=1 - pl.col("loss_explained") / base["base_loss"])
    figure, (axes,) = panels(1, 3, (2.6, 2.6), sharey=True)
    names = {
        "reconstruction": ("Loss given z, as a share of the base's", 1),
        "validity": ("Validity", base["validity"]),
        "marginal_kl": ("marginal_kl, nats", 0),
    }
    style = looks(list(found))
    for (metric, (name, of_base)), panel in zip(names.items(), axes, strict=True):
        for title, betas in found.items():
            order = pl.DataFrame({"variant": list(betas), "beta": list(betas.values())})
            line = order.join(means, "variant", maintain_order="left").drop_nulls("alignment")
            panel.plot(line[metric], line["alignment"], label=title, **style[title])
            for at, (beta, x, y) in enumerate(line.select("beta", metric, "alignment").rows()):
                # On the side away from its neighbours, where the line is not.
                is_peak = y >= fmean(line["alignment"][max(at - 1, 0) : at + 2])
                offset = (0, 7 if is_peak else -13)
                panel.annotate(
                    f"{beta:g}", (x, y), offset, textcoords="offset points", size=8, ha="center"
                )
        panel.axvline(of_base, color=GREY, linewidth=0.8, zorder=0)
        panel.set(xlabel=name, ylim=(0, 1.08))
        panel.margins(x=0.18)
    axes[0].set_ylabel("Alignment")
    legend_below(figure)
    return Captioned(
        figure,
        "A sweep of β, whose value stands beside each point; means over families and seeds, on "
        "held-out prompts. The grey line is the base model. Left: the more of the loss z takes "
        "up, the further left a point lies. Middle and right: what that costs in fidelity. The "
        "best point is high and near the grey line.",
    )


def control_against_kl(
    steering: pl.DataFrame, axes: Mapping[str, Sequence[NamedAxis]]
) -> Captioned:
    """Draw a panel for each axis, with a line for each guided model in the `steering` table."""
    parts = steering.partition_by("group", "axis")[:MOST_PANELS]
    rows, columns = math.ceil(len(parts) / COLUMNS), min(len(parts), COLUMNS)
    figure, grid = panels(rows, columns, (2.3, 2.1), sharey=True)
    for panel in grid.flat[len(parts) :]:
        panel.set_visible(False)
    for panel, own in zip(grid.flat, parts, strict=False):
        keys, control = ["variant", "seed", "method", "setting"], own.filter(metric="control")
        points = control.join(own.filter(metric="marginal_kl").select(*keys, kl="value"), keys)
        for line in points.sort("kl").partition_by("variant", "seed"):
            panel.plot(line["kl"], line["value"], ".-", color=COLOURS[0], label="other strengths")
            chosen = line.filter(pl.col("method") != "dial").row(0, named=True)
            errors = [[chosen["value"] - chosen["low"]], [chosen["high"] - chosen["value"]]]
            how = {"fmt": "o", "color": COLOURS[1], "label": "chosen strength", "zorder": 3}
            panel.errorbar(chosen["kl"], chosen["value"], errors, **how)
        if len(checked := control.filter(method="generator")):
            panel.axhline(checked["value"].mean(), color=COLOURS[2], ls="--", label="checked")
        chance = control.filter(method="independent")["value"][0]
        panel.axhline(chance, color=GREY, ls=":", label="no steering")
        group, place = own.select("group", "axis").row(0)
        name = axes[group_among(axes, group)][place]["name"]
        name = f"{group}: {name}" if steering["group"].n_unique() > 1 else name
        panel.set(title=shorten(name, 30, placeholder="…"), xlim=(0, None), ylim=(None, 1.02))
    figure.supylabel("Control", fontsize="medium")
    for panel in grid.flat:
        panel.set_xlabel("marginal_kl, nats")
        panel.locator_params(axis="x", nbins=3)
    legend_below(figure)
    return Captioned(
        figure,
        "How often a first draw had the value asked for, against the mixture's distance from the "
        "base model, at several strengths of the guide. Up and to the left is better. The strength "
        "was chosen on validation prompts, and its bar is a 95% interval over prompts. The dashed "
        "line is the generator, which redraws its misses.",
    )
