"""The self-contained HTML page."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from unbraid import __version__
from unbraid.analysis import comparison
from unbraid.analysis.labellers import Labeller
from unbraid.reading.groups import UNGROUPED
from unbraid.report import metric_tables, steering
from unbraid.report.examples import grids
from unbraid.report.payoff import Payoff
from unbraid.report.payoff import findings as payoff_findings
from unbraid.report.steering import Comparison
from unbraid.report.templating import fill
from unbraid.settings.axis_names import FLAT_AXIS
from unbraid.settings.schema import Config
from unbraid.settings.validation import users_file
from unbraid.storage.frames import variants_in
from unbraid.storage.tables import Row, read_manifest

NOTHING_TO_STEER = "No axis was found, so there is nothing to steer. Define one, or add prompts."
Names = Mapping[str, Sequence[str | None]]


def render(
    config: Config,
    metrics: pl.DataFrame,
    generations: pl.DataFrame,
    clusters: Sequence[Row],
    searched_for_codes: bool,
    names: Mapping[str, Names],
    figures: Path,
    scale: float,
    calibration: float,
    label: Labeller | None,
    finished: float,
    on_axes: str | None,
    comparisons: Sequence[Comparison],
    payoffs: Sequence[Payoff],
    guides: Sequence[str],
) -> str:
    """The page on a run that trained. `generations` and `names` are the first seed's.

    The variants in `guides` are shown by their steering alone.
    """
    columns = metric_tables.LABELLED_COLUMNS if label else metric_tables.UNLABELLED_COLUMNS
    every_metric = metrics["metric"].unique().sort().to_list()
    trained = metrics.filter(~pl.col("variant").is_in(guides))
    best = comparison.best_variant(trained) if len(trained) else None
    best_first = sorted(
        (name for name in variants_in(trained) if name != "base"), key=lambda name: name != best
    )
    groups = metrics["group"].unique(maintain_order=True).to_list()
    named = {
        variant: {g: own.get(g) or own.get(UNGROUPED, []) for g in groups}
        for variant in best_first
        for own in [names.get(variant, {})]
    }
    headline = comparison.headline(trained) if best else NOTHING_TO_STEER
    # On the benchmark, the labels say more of a flat partition than its steering does.
    leads_with_steering = bool(comparisons) and (
        bool(users_file(config)) or comparisons[0].axis["name"] != FLAT_AXIS
    )
    if leads_with_steering:
        on_steering = steering.headline(comparisons, metrics)
        is_flat = comparisons[0].axis["name"] == FLAT_AXIS
        headline = f"{headline} {on_steering}" if best and label and is_flat else on_steering
    elif searched_for_codes and not label and not any(row["chosen"] for row in clusters):
        said = "Nothing was found. " + (
            "No split of the responses was stable enough to keep."
            if clusters
            else "There were too few prompts, or too few different responses, to look for a split."
        )
        headline = said if len(best_first) == 1 else f"{headline} {said}"
    return fill(
        "report.html",
        name=config["name"],
        config=config,
        version=__version__,
        labelled=label is not None,
        headline=headline,
        best=best,
        on_axes=on_axes,
        comparisons=comparisons,
        payoffs=payoffs,
        payoff_findings=payoff_findings(payoffs),
        leads_with_steering=leads_with_steering,
        names=named,
        cautions=comparison.cautions(
            metrics,
            calibration,
            config["generate"]["split"],
            config["labeller"] is not None,
            finished,
            config["responses"]["file"] is None,
            on_the_benchmark=not users_file(config),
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
