"""How often a report claims a payoff when the scores are random.

    python benchmarks/false_claims.py FOUND [FOUND ...] [--runs 200]

Each FOUND is a folder of `unbraid discover`. Its responses, groups and axes stay as they are, and
each run gives them new scores, of one of the KINDS in turn. Prompts differ in difficulty.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from unbraid.analysis.payoff import measure_payoff
from unbraid.library.results import Published, Results
from unbraid.report.payoff import payoffs
from unbraid.storage.frames import Table

# Each kind draws the scores from the ease of each response's prompt, which is between 0 and 1.
KINDS: dict[str, Callable[[np.random.Generator, np.ndarray], np.ndarray]] = {
    "flags": lambda rng, ease: rng.random(len(ease)) < ease,
    "rare successes": lambda rng, ease: rng.random(len(ease)) < 0.08 * ease,
    "ratings": lambda rng, ease: 1 + rng.binomial(9, ease),
    "heavy tails": lambda rng, ease: rng.lognormal(ease, 2),
}


def claims_anything(found: Results, scores: np.ndarray) -> bool:
    rows = [{"score": e, "is_right": bool(e) if e in (0, 1) else None} for e in scores.tolist()]
    settings = {"names": ["score"], "passing_score": None}
    verdicts = Table.write(None, "verdicts", [rows], settings)
    tables = found.responses, found.values, verdicts, found.prompts
    results = measure_payoff(found.fitted, *tables, "test")
    return any(each.claims for each in payoffs(results, found.fitted.as_named()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    print("table,groups,axes,scores,runs,runs_with_a_claim")
    for folder in arguments.folders:
        prompts = pl.read_parquet(folder / "responses.parquet")["prompt_id"].rank("dense")
        found = Published.of_folder(folder).results
        groups = found.fitted.groups.values()
        rng, runs, claims = np.random.default_rng(0), Counter[str](), Counter[str]()
        for run in range(arguments.runs):
            kind, ease = list(KINDS)[run % len(KINDS)], rng.random(len(prompts) + 1)[prompts]
            claims[kind] += claims_anything(found, 1.0 * KINDS[kind](rng, ease))
            runs[kind] += 1
        sizes = f"{len(groups)},{sum(len(each.axes) for each in groups)}"
        for kind in runs:
            print(f"{folder.name},{sizes},{kind},{runs[kind]},{claims[kind]}", flush=True)


if __name__ == "__main__":
    main()
