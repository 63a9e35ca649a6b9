"""Every figure as PNG and PDF, with the captions in the folder's manifest."""

from pathlib import Path

from unbraid.evaluation.frames import read_frame
from unbraid.report.comparison import coverage, families, methods
from unbraid.report.dynamics import training
from unbraid.report.latent import latent_space
from unbraid.tables import write_manifest


def run(
    metrics: Path,
    dynamics: Path,
    histories: list[Path],
    inferences: list[Path],
    samples: Path,
    labels: Path | None,
    out: Path,
) -> None:
    results = read_frame(metrics, "metrics")
    figures = {
        "methods": methods(results),
        "training": training(read_frame(histories, "history"), read_frame(dynamics, "dynamics")),
    }
    if labels:
        labelled = read_frame(samples, "samples").join(read_frame(labels, "labels"), "sample_id")
        inferred = read_frame(inferences, "inferences")
        figures |= {
            "families": families(results),
            "latent": latent_space(inferred.join(labelled, "sample_id", maintain_order="left")),
            "coverage": coverage(results),
        }
    out.mkdir(parents=True, exist_ok=True)
    for name, each in figures.items():
        each.figure.savefig(out / f"{name}.png", dpi=160)
        each.figure.savefig(out / f"{name}.pdf", metadata={"CreationDate": None})
    write_manifest(out, "figures", {}, captions={name: f.caption for name, f in figures.items()})
