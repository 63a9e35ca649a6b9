"""How often the payoff claims an advantage where only the prompts make the difference.

    python benchmarks/confounded_prompts.py [--runs 200]

Most prompts have one response. Something that a prompt's text shows makes a behaviour likelier and
a right answer rarer. The behaviour itself costs `effect`, so with 0 every claim is false.
"""

import argparse
from itertools import product

import numpy as np
import polars as pl

from unbraid.analysis.advantages import Outcomes

CAUSES = ("length", "numbers", "topic", "many topics", "a word")


def prompts_and_difficulty(
    cause: str, count: int, rng: np.random.Generator
) -> tuple[list[str], np.ndarray]:
    """Return prompts, and each one's difficulty from 0 to 1, which its text shows as `cause`."""
    words = ["".join(each) for each in product("bcdfghjklm", "aeiou", "nprstvwz", "aeiou")]
    topics = rng.integers(30 if cause == "many topics" else 4, size=count)
    hard = rng.random(count)
    if "topic" in cause:
        hard = rng.permutation(np.linspace(0, 1, topics.max() + 1))[topics]
    elif cause == "a word":
        hard = hard.round()
    texts = []
    for topic, level in zip(topics, hard, strict=True):
        size = int(6 + 40 * (level if cause == "length" else rng.random()))
        own = [words[300 + 20 * topic + n] for n in rng.integers(20, size=6)]
        own += [words[n] for n in rng.integers(300, size=size)]
        digits = 1 + 4 * (level if cause == "numbers" else rng.random())
        own += [str(int(10**digits))] + ["prove"] * int(cause == "a word" and level)
        texts.append(" ".join(own))
    return texts, hard


def advantage(cause: str, count: int, siblings: float, effect: float, seed: int) -> dict:
    """Return the behaviour's advantage. The share `siblings` of the prompts have two responses."""
    rng = np.random.default_rng(seed)
    texts, hard = prompts_and_difficulty(cause, count, rng)
    prompt = np.append(np.arange(count), np.arange(int(siblings * count)))
    has = rng.random(len(prompt)) < 0.15 + 0.7 * hard[prompt]
    right = rng.random(len(prompt)) < 0.95 - 0.7 * hard[prompt] - effect * has
    rows = pl.DataFrame(
        {"prompt_id": prompt.astype(str), "values": 1 * has[:, None], "is_right": right}
    ).with_columns(
        pl.col("values").arr.to_list(),
        score=pl.col("is_right").cast(float),
        answer=pl.lit(None, pl.String),
        problem=pl.lit(None, pl.String),
    )
    found = Outcomes.of(rows, texts={str(n): e for n, e in enumerate(texts)}).advantages(0, 1)
    return next(e for e in found if (e["metric"], e["axis_value"]) == ("advantage", 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    print("cause,prompts,with_siblings,effect,runs,not_tested,claims,mean_advantage")
    sizes = [(100, 0), (400, 0.05)]
    for cause, size, effect in product(CAUSES, sizes, (0, 0.25)):
        rows = [
            advantage(cause, *size, effect, seed) for seed in range(runs // 4 if effect else runs)
        ]
        tested = [row for row in rows if not row["reason"]]
        claims = sum(row["low"] > 0 or row["high"] < 0 for row in tested)
        mean = f"{np.mean([row['value'] for row in tested]):.3f}"
        print(
            cause,
            *size,
            effect,
            len(rows),
            len(rows) - len(tested),
            claims,
            mean,
            sep=",",
            flush=True,
        )


if __name__ == "__main__":
    main()
