"""Compare the strategies by their verdicts, and measure pass@k for each way to generate."""

from pathlib import Path
from typing import Any

import polars as pl

from unbraid.analysis.payoff import measure_payoff
from unbraid.axes.axes import Axes
from unbraid.storage.frames import Table, read_judged, write_csv


def run(
    responses: Path,
    verdicts: Path,
    prompts: Path,
    found: Path | None,
    values: Path | None,
    steered: list[Path],
    steered_verdicts: list[Path],
    out: Path,
    csv: Path,
    by_prompt: Path,
    *,
    split: str,
    names: dict[str, Any],
) -> None:
    trials = None
    if judged := [read_judged(*pair) for pair in zip(steered, steered_verdicts, strict=True)]:
        trials = pl.concat(judged).with_columns(length=pl.col("response_ids").list.len())
    axes = Axes.load(found).named(names) if found else None
    tables = Table(responses), Table(values) if values else None, Table(verdicts), Table(prompts)
    results = measure_payoff(axes, *tables, split, trials, (out, by_prompt))
    write_csv(results.payoff.frame(), csv, figures=5)
