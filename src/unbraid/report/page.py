"""The self-contained HTML page."""

import base64
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import yaml
from jinja2 import Environment, StrictUndefined

from unbraid import __version__
from unbraid.evaluation.frames import variants_in
from unbraid.report import summary
from unbraid.report.examples import grids
from unbraid.tables import Row, read_manifest


def render(
    config: Mapping[str, Any],
    metrics: pl.DataFrame,
    generations: pl.DataFrame,
    clusters: Sequence[Row],
    figures: Path,
    scale: float,
    calibration: float,
    label: Callable[[str, str], list[str]] | None,
) -> str:
    columns = summary.LABELLED_COLUMNS if label else summary.UNLABELLED_COLUMNS
    every_metric = metrics["metric"].unique().sort().to_list()
    first_seed = generations.filter(seed=config["seeds"][0])
    best = summary.best_variant(metrics)
    best_first = sorted(
        (name for name in variants_in(metrics) if name != "base"), key=lambda name: name != best
    )
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        config=config,
        config_text=config_text(config),
        version=__version__,
        labelled=label is not None,
        headline=summary.headline(metrics),
        best=best,
        cautions=summary.cautions(metrics, calibration, config["generate"]["split"]),
        columns=columns,
        overview=summary.table(metrics, "all", columns),
        every_metric=every_metric,
        details={
            group: summary.table(metrics, group, every_metric)
            for group in metrics["group"].unique(maintain_order=True)
        },
        examples={name: grids(first_seed.filter(variant=name), label) for name in best_first},
        figures=[
            (name, base64.b64encode((figures / f"{name}.png").read_bytes()).decode(), caption)
            for name, caption in read_manifest(figures, "figures")["captions"].items()
        ],
        clusters=clusters,
        scale=scale,
        calibration=calibration,
    )


def config_text(config: Mapping[str, Any]) -> str:
    return yaml.safe_dump(
        dict(config), sort_keys=False, default_flow_style=None, allow_unicode=True
    )
