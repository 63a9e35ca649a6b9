"""The guided generator's dial: what each strength gains in control, and costs in fidelity."""

import math
from collections.abc import Mapping, Sequence
from textwrap import shorten

import polars as pl

from unbraid.axes.strategies import NamedAxis
from unbraid.reading.groups import group_among
from unbraid.report.figures.style import COLOURS, GREY, Captioned, legend_below, panels

COLUMNS, MOST_PANELS = 4, 24
RIVALS = ["opening", "instruction", "vector"]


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
            chosen = line.filter(method="generator").row(0, named=True)
            errors = [[chosen["value"] - chosen["low"]], [chosen["high"] - chosen["value"]]]
            how = {"fmt": "o", "color": COLOURS[1], "label": "chosen strength", "zorder": 3}
            panel.errorbar(chosen["kl"], chosen["value"], errors, **how)
        if len(rivals := control.filter(pl.col("method").is_in(RIVALS))):
            panel.axhline(rivals["value"].max(), color=COLOURS[2], ls="--", label="best rival")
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
        "How often the value asked for came, against how far the generators' mixture lies from the "
        "base model, at several strengths of the guide. Up and to the left is better. The strength "
        "was chosen on validation prompts, and its bar is a 95% interval over prompts. A rival has "
        "no router, and so no marginal_kl.",
    )
