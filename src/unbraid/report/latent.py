"""Figures of where z puts each strategy."""

import numpy as np
import polars as pl

from unbraid.evaluation.frames import variants_in
from unbraid.report.style import Captioned, looks, panels


def latent_figures(inferences: pl.DataFrame) -> dict[str, Captioned]:
    """`inferences` has each base sample's `group` and `label`, and its `z` or `code`."""
    strategy = pl.when(pl.col("label").list.len() == 1).then(pl.col("label").list.first())
    first_seed = inferences.filter(seed=inferences["seed"][0]).with_columns(strategy=strategy)
    gaussian, categorical = first_seed.drop_nulls("z"), first_seed.drop_nulls("code")
    return ({"latent": _latent_space(gaussian)} if len(gaussian) else {}) | (
        {"codes": _code_tables(categorical)} if len(categorical) else {}
    )


def _code_tables(inferences: pl.DataFrame) -> Captioned:
    groups, variants = inferences["group"].unique().sort(), variants_in(inferences)
    figure, axes = panels(len(variants), len(groups), (2.7, 1.7))
    for variant, row in zip(variants, axes, strict=True):
        for group, panel in zip(groups, row, strict=True):
            rows = inferences.filter(group=group, variant=variant)
            strategies = rows["strategy"].drop_nulls().unique().sort().to_list()
            codes = range(rows["code"].to_numpy().max() + 1)
            panel.set(title=f"{variant}: {group}", xlabel="Code", xticks=codes)
            panel.set_yticks(range(len(strategies)), strategies)
            if strategies:
                counts = [[len(rows.filter(strategy=s, code=k)) for k in codes] for s in strategies]
                panel.imshow(counts, cmap="Blues", vmin=0, aspect="auto")
                for (y, x), count in np.ndenumerate(counts):
                    colour = "white" if count > 0.6 * np.max(counts) else "black"
                    panel.text(x, y, count or "", color=colour, ha="center", va="center")
    return Captioned(
        figure,
        "Held-out base samples that follow exactly one strategy, counted by that strategy and by "
        "the code that the posterior gives them, for the first seed. Recovery shows as one dark "
        "cell in each row and each column.",
    )


def _latent_space(inferences: pl.DataFrame) -> Captioned:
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
