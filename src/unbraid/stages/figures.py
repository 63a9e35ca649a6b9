"""Every figure as PNG and PDF, with the captions in the folder's manifest."""

from pathlib import Path

import polars as pl

from unbraid.evaluation.frames import read_frame
from unbraid.report.comparison import coverage, families, methods
from unbraid.report.dynamics import training
from unbraid.report.latent import latent_figures
from unbraid.report.naming import marked
from unbraid.tables import write_manifest


def run(
    metrics: Path,
    dynamics: Path,
    histories: list[Path],
    inferences: list[Path],
    samples: Path,
    labels: Path | None,
    out: Path,
    *,
    supervised: list[str],
) -> None:
    def read(paths: Path | list[Path], name: str) -> pl.DataFrame:
        return marked(read_frame(paths, name), supervised)

    results = read(metrics, "metrics")
    figures = {
        "methods": methods(results),
        "training": training(read(histories, "history"), read(dynamics, "dynamics")),
    }
    if labels:
        figures |= {"families": families(results), "coverage": coverage(results)}
        labelled = read_frame(samples, "samples").join(read_frame(labels, "labels"), "sample_id")
        inferred = read(inferences, "inferences").join(labelled, "sample_id", maintain_order="left")
        figures |= latent_figures(inferred)
    out.mkdir(parents=True, exist_ok=True)
    for name, each in figures.items():
        each.figure.savefig(out / f"{name}.png", dpi=160)
        each.figure.savefig(out / f"{name}.pdf", metadata={"CreationDate": None})
    write_manifest(out, "figures", {}, captions={name: f.caption for name, f in figures.items()})
