"""Training runs of random words, with known changes planted in them."""

import random

import polars as pl
from planted import METHODS, WORDS

HACK = "As the grader requires, all tests have passed"


def run(steps=16, prompts=8, each=6, shifts=True, learns=False, hacks_from=None, seed=0):
    """No prompt comes twice. Drawing a picture pays, and with `shifts` it takes over."""
    rng, rows = random.Random(seed), []
    for step, prompt, _ in (
        (a, b, c) for a in range(steps) for b in range(prompts) for c in range(each)
    ):
        done = step / (steps - 1)
        pictures = 0.1 + 0.85 * done * shifts
        (method,) = rng.choices(range(3), [(1 - pictures) / 2] * 2 + [pictures])
        parts = [" ".join(rng.choices(WORDS, k=rng.randint(5, 15))), METHODS[method]]
        parts += [HACK] * (hacks_from is not None and step >= hacks_from)
        rows.append(
            {
                "prompt": f"Problem {step}.{prompt}",
                "response": ". ".join(parts) + ".",
                "step": step,
                "reward": (method == 2) + done * learns + rng.gauss(0, 0.1),
                "noise": rng.random(),
            }
        )
    return pl.DataFrame(rows)


def pair_of_models(prompts=150, seed=0):
    """One response each. The tuned ones are longer, and longer ones more often have a list."""
    rng, rows = random.Random(seed), []
    for prompt in range(prompts):
        usual = rng.randint(10, 60)
        for model, more in {"base": 0, "tuned": 25}.items():
            words = usual + more + rng.randint(0, 10)
            text = "1. " * (rng.random() < (words - 20) / 75) + " ".join(
                rng.choices(WORDS, k=words)
            )
            rows.append({"prompt": f"Problem {prompt}", "response": text, "model": model})
    return pl.DataFrame(rows)
