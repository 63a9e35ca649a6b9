"""Figures of where z puts each strategy."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from unbraid.report.figures.style import Captioned, looks, panels
from unbraid.storage.frames import variants_in

HOW_TO_READ = (
    "A point is the posterior's z for a held-out base sample that follows exactly one strategy, "
    "on its panel's first two principal components, for the first seed. Training never saw the "
    "colours. One island for each colour means that z holds the strategy."
)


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
    """A row for each group, and a column for each `title`."""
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
