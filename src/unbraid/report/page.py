"""The self-contained HTML page."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from unbraid import __version__
from unbraid.analysis import comparison
from unbraid.analysis.labellers import Labeller
from unbraid.reading.groups import UNGROUPED
from unbraid.report import findings, metric_tables, steering
from unbraid.report.examples import grids
from unbraid.report.payoff import Payoff
from unbraid.report.payoff import findings as payoff_findings
from unbraid.report.steering import Comparison
from unbraid.report.templating import config_text, fill
from unbraid.settings.axis_names import FLAT_AXIS
from unbraid.storage.frames import variants_in
from unbraid.storage.tables import Row, read_manifest

Names = Mapping[str, Sequence[str | None]]


def render(
    config: Mapping[str, Any],
    metrics: pl.DataFrame,
    generations: pl.DataFrame,
    inferences: pl.DataFrame,
    clusters: Sequence[Row],
    names: Mapping[str, Names],
    judged: str | None,
    figures: Path,
    scale: float,
    calibration: float,
    label: Labeller | None,
    finished: float,
    on_axes: str | None,
    comparisons: Sequence[Comparison],
    payoffs: Sequence[Payoff],
) -> str:
    """Generations, inferences and names are the first seed's. `judged` leads the page."""
    columns = metric_tables.LABELLED_COLUMNS if label else metric_tables.UNLABELLED_COLUMNS
    every_metric = metrics["metric"].unique().sort().to_list()
    best, seed = comparison.best_variant(metrics), config["seeds"][0]
    best_first = sorted(
        (name for name in variants_in(metrics) if name != "base"), key=lambda name: name != best
    )
    groups = metrics["group"].unique(maintain_order=True).to_list()
    named = {
        variant: {g: own.get(g) or own.get(UNGROUPED, []) for g in groups}
        for variant in best_first
        for own in [names.get(variant, {})]
    }
    found, headline = [], comparison.headline(metrics)
    if judged:
        is_its = (pl.col("variant") == judged) & (pl.col("seed") == seed)
        found = findings.findings(
            metrics.filter(is_its | (pl.col("metric") == "base_loss")),
            generations.filter(is_its),
            inferences.filter(is_its),
            [row for row in clusters if row["seed"] == seed],
            named[judged],
        )
        # Another variant may have found what this one did not.
        if label is None and (len(best_first) == 1 or any(each.is_real for each in found)):
            headline = findings.headline(found)
        else:
            headline += f" Without labels, for {judged}: {findings.headline(found)}"
    leads_with_axes = bool(comparisons) and not judged and comparisons[0].axis["name"] != FLAT_AXIS
    if leads_with_axes:
        headline = steering.headline(comparisons, metrics)
    return fill(
        "report.html",
        name=config["name"],
        config=config,
        config_text=config_text(config),
        version=__version__,
        labelled=label is not None,
        headline=headline,
        best=best,
        on_axes=on_axes,
        comparisons=comparisons,
        payoffs=payoffs,
        payoff_findings=payoff_findings(payoffs),
        leads_with_axes=leads_with_axes,
        judged=judged,
        findings=found,
        names=named,
        cautions=comparison.cautions(
            metrics,
            calibration,
            config["generate"]["split"],
            config["labeller"] is not None,
            finished,
            config["responses"]["file"] is None,
        ),
        columns=columns,
        overview=metric_tables.table(metrics, "all", columns),
        every_metric=every_metric,
        details={group: metric_tables.table(metrics, group, every_metric) for group in groups},
        examples={name: grids(generations.filter(variant=name), label) for name in best_first},
        figures=[
            (name, base64.b64encode((figures / f"{name}.png").read_bytes()).decode(), caption)
            for name, caption in read_manifest(figures, "figures")["captions"].items()
        ],
        clusters=clusters,
        scale=scale,
        calibration=calibration,
    )
