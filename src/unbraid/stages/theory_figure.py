"""Train on the toy model, and draw one of its two figures."""

from pathlib import Path

import polars as pl

from unbraid.theory import figures, fitting

EXPERIMENTS = {
    "information": (fitting.information_by_beta, figures.information_by_beta),
    "recovery": (fitting.recovery_by_capacity, figures.recovery_by_capacity),
}


def run(png: Path, pdf: Path, csv: Path, *, experiment: str) -> None:
    train, draw = EXPERIMENTS[experiment]
    runs = pl.DataFrame(train())
    runs.write_csv(csv)
    figure = draw(runs)
    figure.savefig(png, dpi=160)
    figure.savefig(pdf, metadata={"CreationDate": None})
