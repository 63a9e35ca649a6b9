"""Figures of the latent z: which strategies it holds, where it shows, and how it was trained."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import entropy

from unbraid.analysis.estimates import Bootstrap
from unbraid.defaults import OPENING_TOKENS
from unbraid.report.figures.style import GREY, Captioned, legend_below, looks, panels
from unbraid.storage.frames import variants_in

HOW_TO_READ = (
    "A point is the posterior's z for a held-out base sample that follows exactly one strategy, "
    "on its panel's first two principal components, for the first seed. Training never saw the "
    "colours. One island for each colour means that z holds the strategy."
)
MAX_GROUPS, RESAMPLES = 6, 400
LOGGED = {
    "kl": "KL(q ‖ r), nats",
    "reconstruction": "R, as a share of the base model's",
    "effective_beta": "Effective β",
}
FROM_SNAPSHOTS = {"validity": "Validity", "alignment": "Alignment"}
POINTS = 40


def with_strategies(inferences: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """Keep the first seed's rows, with each sample's `group` and any single `strategy`."""
    strategy = pl.when(pl.col("label").list.len() == 1).then(pl.col("label").list.first())
    known = samples.select("sample_id", "group", strategy=strategy)
    first_seed = inferences.filter(pl.col("seed") == pl.col("seed").first())
    return first_seed.join(known, "sample_id", maintain_order="left")


def code_tables(inferences: pl.DataFrame) -> Captioned:
    groups, variants = inferences["group"].unique().sort(), variants_in(inferences)
    size = (2.0 + 0.8 / len(variants), 1.35)
    figure, axes = panels(len(groups), len(variants), size, sharey="row")
    for group, row in zip(groups, axes, strict=True):
        strategies = inferences.filter(group=group)["strategy"].drop_nulls().unique().sort()
        row[0].set_ylabel(group, weight="bold")
        for variant, panel in zip(variants, row, strict=True):
            rows = inferences.filter(group=group, variant=variant)
            codes = rows["code"].unique().sort().to_list()
            panel.set_title(variant if group == groups[0] else "")
            panel.set_xticks(range(len(codes)), codes)
            panel.set_yticks(range(len(strategies)), strategies)
            if len(strategies):
                counts = [[len(rows.filter(strategy=s, code=k)) for k in codes] for s in strategies]
                panel.imshow(counts, cmap="Blues", vmin=0, aspect="auto")
                for (y, x), count in np.ndenumerate(counts):
                    colour = "white" if count > 0.6 * np.max(counts) else "black"
                    panel.text(x, y, count or "", color=colour, ha="center", va="center")
    for panel in axes[-1]:
        panel.set_xlabel("Code")
    figure.align_ylabels()
    return Captioned(
        figure,
        "Held-out base samples that follow exactly one strategy, counted by that strategy and by "
        "the code that the posterior gives them, for the first seed. Recovery shows as one dark "
        "cell in each row and each column.",
    )


def latent_spaces(inferences: pl.DataFrame) -> Captioned:
    figure = _scatter(inferences.with_columns(title="variant"))
    return Captioned(figure, f"The end of training, for each Gaussian variant. {HOW_TO_READ}")


def latent_over_training(snapshots: pl.DataFrame, variant: str) -> Captioned:
    rows = snapshots.filter(variant=variant).sort("step", maintain_order=True)
    figure = _scatter(rows.with_columns(title=pl.format("step {}", "step")))
    figure.suptitle(variant)
    return Captioned(
        figure,
        f"{variant}, the most consistent Gaussian variant, from the start of training to its end. "
        f"{HOW_TO_READ}",
    )


def _scatter(inferences: pl.DataFrame) -> Figure:
    """Draw a row of panels for each group, and a column for each `title`."""
    groups = inferences["group"].unique().sort()
    titles = inferences["title"].unique(maintain_order=True)
    figure, axes = panels(len(groups), len(titles), (1.3 + 1.3 / len(titles), 1.3))
    for group, row in zip(groups, axes, strict=True):
        strategies = inferences.filter(group=group)["strategy"].drop_nulls().unique().sort()
        style = looks(strategies.to_list())
        for title, panel in zip(titles, row, strict=True):
            points = inferences.filter(group=group, title=title)
            plane = _principal_plane(np.array(points["z"].to_list()))
            for name in strategies:
                x, y = plane[points["strategy"].eq_missing(name).to_numpy()].T
                colour, marker = style[name]["color"], style[name]["marker"]
                panel.scatter(x, y, 7, colour, marker=marker, linewidths=0, label=name)
            panel.set(xticks=[], yticks=[], title=title if group == groups[0] else "")
        row[0].set_ylabel(group)
        if len(strategies):
            row[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2)
    return figure


def _principal_plane(z: np.ndarray) -> np.ndarray:
    centred = z - z.mean(0)
    components = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    components *= np.where(components[0] < 0, -1, 1)  # so that like panels face the same way
    return np.pad(components, [(0, 0), (0, 2 - components.shape[1])])


def information_by_position(inferences: pl.DataFrame) -> Captioned:
    """Draw where in a response its code shows, from the `inferences` of categorical models."""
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
