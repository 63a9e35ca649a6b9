"""Score unbraid and its peers on labelled tables, over three seeds.

    python -m benchmarks.strategies TABLE.parquet ... --methods unbraid NMF --out FOLDER

Only the rows of these methods and tables are added or replaced in the folder's CSV files.
BERTopic and HypotheSAEs need the packages in envs/peers.txt.
"""

import argparse
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl

from .ceiling import supervised
from .labelled import Task, part
from .records import SEEDS, Scores, record
from .scorer import score

CEILING = "supervised"
# Each module's `variants` yields named marks. A module is imported only when its method is run.
MODULES = {"unbraid": "ours", "NMF": "nmf", "HypotheSAEs": "autoencoder", "BERTopic": "topics"}


def run(method: str, task: Task, labels: dict[str, np.ndarray], cache: Path) -> Scores:
    """Score each variant of a method under each seed. The ceiling has no seed, and runs once."""
    if method == CEILING:
        return {("words", label): [phi] for label, phi in supervised(task, labels).items()}
    module = import_module(f".{MODULES[method]}", __package__)
    scores: Scores = defaultdict(list)
    for seed in SEEDS:
        for variant, marks in module.variants(task, seed, cache):
            for label, phi in score(marks, labels, task.items["prompt"]).items():
                scores[variant, label].append(phi)
    return scores


def main(arguments: list[str] | None = None) -> None:
    """Read every table first, and then save each method's scores on each as they come."""
    parser = _parser()
    given = parser.parse_args(arguments)
    tables = {}
    for file in given.tables:
        if file.stem in tables:
            parser.error(f"Two tables are named {file.stem}.")
        try:
            tables[file.stem] = part(pl.read_parquet(file))
        except (OSError, ValueError, pl.exceptions.PolarsError) as error:
            parser.error(f"{file}: {error}")
    for table, (task, labels) in tables.items():
        if given.all_turns and "messages" in task.responses.columns:
            table, task = f"{table}_all_turns", task.with_all_turns()
        for method in given.methods:
            print(f"{method} on {table}", flush=True)
            scores = run(method, task, labels, given.cache)
            name = given.unbraid_as if method == "unbraid" else method
            record(given.out, name, table, scores, given.tuned_on)
    print((given.out / "summary.csv").read_text(), end="")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.strategies",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, methods = parser.add_argument, [CEILING, *MODULES]
    add("tables", nargs="+", type=Path, help="labelled Parquet files, as labelled.py describes")
    add("--methods", nargs="+", choices=methods, default=methods, help="default: all")
    add("--out", type=Path, default="results/strategies", help="default: %(default)s")
    add("--cache", type=Path, default="results/embeddings", help="default: %(default)s")
    add("--unbraid-as", default="unbraid", metavar="NAME", help="the name for unbraid's rows")
    add(
        "--all-turns",
        action="store_true",
        help="let the peers read the other speakers too, and score that as TABLE_all_turns",
    )
    add(
        "--tuned-on",
        nargs="+",
        default=["algorithms", "refusals", "reasoning"],
        metavar="NAME",
        help="the tables whose mean chooses each method's variant; default: %(default)s",
    )
    return parser


if __name__ == "__main__":
    main()
