"""The report, and beside it the whole config that it describes."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from unbraid.evaluation.frames import read_frame
from unbraid.report.naming import marked
from unbraid.report.page import config_text, render
from unbraid.sampling.calibration import calibration
from unbraid.tables import read_rows
from unbraid.tasks.benchmark import label

if TYPE_CHECKING:
    from unbraid.config.schema import Config


def run(
    metrics: Path,
    generations: Path,
    reference: Path,
    clusters: list[Path],
    figures: Path,
    out: Path,
    resolved_config: Path,
    *,
    config: Config,
    supervised: list[str],
) -> None:
    scores = read_rows(reference, "reference")
    page = render(
        config,
        marked(read_frame(metrics, "metrics"), supervised),
        marked(read_frame(generations, "generations"), supervised),
        [row for path in clusters for row in read_rows(path, "clusters")],
        figures,
        scores[0]["scale"],
        calibration(scores),
        partial(label, separators=config["benchmark"]["separators"])
        if config["prompts"]["file"] is None
        else None,
    )
    out.write_text(page, encoding="utf-8")
    resolved_config.write_text(config_text(config), encoding="utf-8")
