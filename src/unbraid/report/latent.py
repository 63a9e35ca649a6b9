"""The figure of the latent space."""

import numpy as np
import polars as pl

from unbraid.report.comparison import variants_in
from unbraid.report.style import Captioned, looks, panels


def latent_space(inferences: pl.DataFrame) -> Captioned:
    """`inferences` has each base sample's `z`, `group` and `label`."""
    inferences = inferences.filter(seed=inferences["seed"][0])
    strategy = pl.when(pl.col("label").list.len() == 1).then(pl.col("label").list.first())
    inferences = inferences.with_columns(strategy=strategy)
    groups, variants = inferences["group"].unique().sort(), variants_in(inferences)
    figure, axes = panels(len(groups), len(variants), (1.45 + 1 / len(variants), 1.4))
    for group, row in zip(groups, axes, strict=True):
        strategies = inferences.filter(group=group)["strategy"].drop_nulls().unique().sort()
        style = looks(strategies.to_list())
        for variant, panel in zip(variants, row, strict=True):
            points = inferences.filter(group=group, variant=variant)
            plane = _principal_plane(np.array(points["z"].to_list()))
            for name in strategies:
                x, y = plane[points["strategy"].eq_missing(name).to_numpy()].T
                colour, marker = style[name]["color"], style[name]["marker"]
                panel.scatter(x, y, 7, colour, marker=marker, linewidths=0, label=name)
            panel.set(xticks=[], yticks=[], title=variant if group == groups[0] else "")
        row[0].set_ylabel(group)
        if len(strategies):
            row[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2)
    return Captioned(
        figure,
        "Where the posterior puts held-out base samples that follow exactly one strategy: the "
        "first two principal components of z, for the first seed. Training never saw the "
        "colours. One island for each colour means that z holds the strategy.",
    )


def _principal_plane(z: np.ndarray) -> np.ndarray:
    centred = z - z.mean(0)
    components = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    return np.pad(components, [(0, 0), (0, 2 - components.shape[1])])
