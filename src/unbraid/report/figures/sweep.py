"""The figure of what beta trades, for variants that differ in nothing else."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import polars as pl

from unbraid.analysis.comparison import metric_means
from unbraid.report.figures.style import GREY, Captioned, legend_below, looks, panels

MIN_SWEEP_SIZE = 3


def sweeps(variants: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, float]]:
    """Find each sweep's variants and their betas, rising, under its first variant's name."""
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
