"""The figure of what happened during training."""

import polars as pl

from unbraid.evaluation.frames import variants_in
from unbraid.report.style import GREY, Captioned, legend_below, looks, panels

LOGGED = {
    "reconstruction": "R, as a share of the base model's",
    "kl": "KL(q ‖ r), nats",
    "effective_beta": "Effective β",
}
FROM_SNAPSHOTS = {"validity": "Validity", "alignment": "Alignment"}
POINTS = 40


def training(history: pl.DataFrame, dynamics: pl.DataFrame) -> Captioned:
    dynamics = dynamics.filter(group="all").drop_nulls("value")
    titles = LOGGED | (FROM_SNAPSHOTS if len(dynamics) else {})
    figure, axes = panels(2 if len(dynamics) else 1, 3, (2.7, 2.2))
    panel_of = dict(zip(titles, axes.flat, strict=False))
    style = looks(variants_in(history))
    for steps in history.partition_by("variant", "seed"):
        variant, seed = steps.select("variant", "seed").row(0)
        curve = _smoothed(steps)
        for name in LOGGED:
            look = style[variant] | {"markevery": 0.25, "markersize": 4}
            panel_of[name].plot(curve["step"], curve[name], label=variant, **look)
        for name in FROM_SNAPSHOTS if len(dynamics) else ():
            points = dynamics.filter(variant=variant, seed=seed, metric=name).sort("step")
            panel_of[name].plot(points["step"], points["value"], markersize=4, **style[variant])
    for name, panel in panel_of.items():
        panel.set(title=titles[name], xlabel="Step")
        if name in FROM_SNAPSHOTS:
            panel.set_ylim(0, 1.03)
    for name in ("reconstruction", "effective_beta"):
        panel_of[name].axhline(1, color=GREY, linewidth=0.8, zorder=0)
    panel_of["kl"].axhline(0, color=GREY, linewidth=0.8, zorder=0)
    if len(positive := history.filter(pl.col("effective_beta") > 0)["effective_beta"].to_numpy()):
        panel_of["effective_beta"].set_yscale("log")
        panel_of["effective_beta"].set_ylim(
            min(0.05, positive.min() / 2), max(2, 2 * positive.max())
        )
        panel_of["effective_beta"].yaxis.set_major_formatter("{x:g}")
        panel_of["effective_beta"].minorticks_off()
    # The first steps of a variant that stresses near-certain tokens can be far off the scale.
    panel_of["reconstruction"].set_ylim(0, 1.6)
    for unused in axes.flat[len(titles) :]:
        unused.remove()
    legend_below(figure)
    snapshots = " Validity and alignment come from snapshots, on held-out prompts."
    return Captioned(
        figure,
        "Training, one line for each variant and seed. R falls below 1 when z helps the generator "
        "(inverse weights leave the base model an R near 0, so theirs jumps off the scale). "
        "A KL that returns to 0 is a collapse, which is "
        "optimal once the effective β is above the grey line at 1."
        + (snapshots if len(dynamics) else ""),
    )


def _smoothed(steps: pl.DataFrame) -> pl.DataFrame:
    window = (pl.col("step") - 1) // max(1, len(steps) // POINTS)
    return (
        steps.group_by(window.alias("window"))
        .agg(
            pl.mean("step", "kl", "effective_beta"),
            reconstruction=pl.sum("reconstruction") / pl.sum("base_reconstruction"),
        )
        .sort("step")
    )
