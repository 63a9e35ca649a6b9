"""Train on the toy model, and draw one of its two figures."""

from collections.abc import Callable, Iterable
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from unbraid.report.figures.style import save
from unbraid.research.theory import fitting
from unbraid.storage.tables import Row

EXPERIMENTS: dict[str, tuple[Callable[[], Iterable[Row]], Callable[[pl.DataFrame], Figure]]] = {
    "information": (fitting.information_by_beta, fitting.plot_information_by_beta),
    "recovery": (fitting.recovery_by_capacity, fitting.plot_recovery_by_capacity),
}


def run(png: Path, pdf: Path, csv: Path, *, experiment: str) -> None:
    train, draw = EXPERIMENTS[experiment]
    runs = pl.DataFrame(train())
    runs.write_csv(csv)
    save(draw(runs), png, pdf)
