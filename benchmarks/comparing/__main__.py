"""Measure comparisons of models and steps. Each part writes a CSV file of its name.

    python -m benchmarks.comparing flaw split gaps callback --work FOLDER --out FOLDER
    python -m benchmarks.comparing null forecast million --tables FOLDER --work FOLDER --out FOLDER

It needs the extra `trl`. results/published/compare/README.md describes the two tables.
"""

import argparse
import logging
from pathlib import Path

import polars as pl

from unbraid.storage.frames import write_csv

from . import built_runs, callback_cost, flawed_reward, forecast, gaps, million, shuffled

PARTS = {
    "flaw": lambda work, _: flawed_reward.measure(work),
    "split": lambda *_: built_runs.measure(),
    "gaps": lambda work, _: gaps.measure(work),
    "callback": lambda work, _: callback_cost.measure(work),
    "null": shuffled.measure,
    "forecast": forecast.measure,
    "million": million.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--tables", type=Path, help="has grpo_runs.parquet and sft_and_dpo.parquet")
    parser.add_argument("--work", type=Path, required=True, help="keeps the training runs")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    logging.getLogger("unbraid").setLevel(logging.ERROR)
    for folder in (arguments.work, arguments.out):
        folder.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts:
        rows = []
        for row in PARTS[part](arguments.work, arguments.tables):
            print(row, flush=True)
            rows.append(row)
        write_csv(pl.DataFrame(rows), arguments.out / f"{part}.csv", 4)


if __name__ == "__main__":
    main()
