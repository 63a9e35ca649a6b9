"""The figure of where in a response its code shows."""

import numpy as np
import polars as pl
from scipy.stats import entropy

from unbraid.analysis.estimates import Bootstrap
from unbraid.defaults import OPENING_TOKENS
from unbraid.report.figures.style import GREY, Captioned, legend_below, looks, panels

MAX_GROUPS, RESAMPLES = 6, 400


def information_by_position(inferences: pl.DataFrame) -> Captioned:
    """`inferences` are of categorical models, with each sample's `group` and `prompt_id`."""
    groups = inferences["group"].unique().sort().to_list()
    shown = groups[:MAX_GROUPS]
    columns = min(3, len(shown))
    size = (5.0 if columns == 1 else 3.0, 2.6)
    figure, axes = panels(-(-len(shown) // columns), columns, size, sharey=True)
    style = looks(inferences["variant"].unique(maintain_order=True).to_list())
    for group, panel in zip(shown, axes.flat, strict=False):
        for rows in inferences.filter(group=group).partition_by("variant"):
            rows, look = rows.filter(seed=rows["seed"][0]), style[rows["variant"][0]]
            so_far = np.pad(np.array(rows["kl_so_far"].to_list()), ((0, 0), (1, 0)))
            means = Bootstrap(rows["prompt_id"], RESAMPLES, 0).means(so_far, rows["prompt_id"])
            low, high = np.nanpercentile(means, [2.5, 97.5], axis=0)
            panel.plot(means[0], label=rows["variant"][0], markersize=3, **look)
            panel.fill_between(range(len(low)), low, high, color=look["color"], alpha=0.15, lw=0)
            limit = entropy(np.array(rows["router"].to_list()), axis=1).mean()
            panel.axhline(limit, color=GREY, linestyle="--", lw=0.8, label="the router's entropy")
        panel.axvspan(0, OPENING_TOKENS, color="#E6E6E6", zorder=0, lw=0, label="the opening")
        panel.set(xlabel="Response tokens read", title=group[:40] if len(groups) > 1 else "")
        panel.set_xlim(left=0)
    axes[0, 0].set_ylim(bottom=0)
    for panel in axes[:, 0]:
        panel.set_ylabel("Information, nats")
    for unused in axes.flat[len(shown) :]:
        unused.remove()
    legend_below(figure)
    left_out = f" These are the first {len(shown)} groups." if len(shown) < len(groups) else ""
    return Captioned(
        figure,
        "How much a response has told about its code after each token, on the base model's "
        "held-out samples; the band is a 95% interval. A line that reaches its height within the "
        "grey opening means that the code is settled there. One that goes on rising means that "
        f"later choices belong to it too. At the dashed line, nothing is left to tell.{left_out}",
    )
