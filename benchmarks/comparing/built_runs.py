"""Two built runs: in one only the strategies' shares change, and in the other only the skill.

Responses are the benchmark's traces of equations, and a wrong one ends in another number.
"""

import random
from collections.abc import Iterator

import numpy as np
import polars as pl

import unbraid
from unbraid.research.benchmark import traces

STEPS, PROMPTS, EACH, SEEDS = 40, 16, 8, (0, 1, 2)
FAMILY = traces.FAMILIES["solve"]
EVEN, SKILL = [0.45, 0.45, 0.1], [0.2, 0.3, 0.8]
# Each run's final shares and accuracies, and the part of the score's change that should grow.
RUNS = {
    "shares": ([0.1, 0.1, 0.8], SKILL, "from_shares"),
    "skill": (EVEN, [0.6, 0.7, 1.0], "within_strategies"),
}


def built(shares: list[float], skill: list[float], seed: int) -> pl.DataFrame:
    rng, rows = random.Random(seed), []
    for step in range(STEPS):
        done = step / (STEPS - 1)
        weights = np.add(np.multiply(EVEN, 1 - done), np.multiply(shares, done))
        chances = np.add(np.multiply(SKILL, 1 - done), np.multiply(skill, done))
        for prompt in (
            traces.draw_prompt({"solve": {"largest": 30}}, {}, rng) for _ in range(PROMPTS)
        ):
            for strategy in rng.choices(range(3), weights, k=EACH):
                text = FAMILY.trace(prompt, list(FAMILY.strategies)[strategy])
                text += "1" if rng.random() > chances[strategy] else ""
                reward = float(traces.verdict({"prompt": prompt}, text)[0])
                rows.append({"step": step, "prompt": prompt, "response": text, "reward": reward})
    return pl.DataFrame(rows)


def measure() -> Iterator[dict]:
    for name, (shares, skill, right_part) in RUNS.items():
        for seed in SEEDS:
            found = unbraid.discover(built(shares, skill, seed), by="step", scores="reward")
            parts = dict(found.comparison.score_split["metric", "value"].rows())
            yield (
                {"run": name, "seed": seed} | parts | {"right": parts[right_part] / parts["change"]}
            )
