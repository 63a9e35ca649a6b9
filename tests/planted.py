"""Responses of random words, with known choices planted in them."""

import random

import polars as pl

from unbraid.seeds import stable_id

WORDS = [a + b + c for a in "bdkmst" for b in "aeiou" for c in "lnrx"]
OPENINGS = ["Sure thing!", "Okay, so:", "Good question."]
METHODS = [
    "Let us set up an equation for the unknown, and solve it",
    "Try each candidate in turn until one of them works out",
    "Draw <b>a picture</b> that shows how all these parts relate",
]
CHECKS = [
    "Let me double-check the result by substituting it back",
    "To be safe, I will verify that this answer is correct",
]


def planted(prompts=80, each=8, structure=True, seed=0):
    rng, rows = random.Random(seed), []

    def filler(fewest, most):
        return " ".join(rng.choices(WORDS, k=rng.randint(fewest, most))) + "."

    for prompt in (f"Problem {n}" for n in range(prompts) for _ in range(each)):
        truth = {"opening": rng.randrange(3), "method": rng.randrange(3), "check": rng.randrange(2)}
        truth["wording"] = rng.randrange(2)
        parts = [OPENINGS[truth["opening"]], filler(15, 25), METHODS[truth["method"]] + "."]
        parts += [filler(5, 60), *[rng.choice(CHECKS) + "."] * truth["check"], filler(3, 5)]
        parts += [["Hence", "Thus"][truth["wording"]], filler(2, 4)]
        response = " ".join(parts) if structure else filler(10, 120)
        rows.append({"prompt": prompt, "response": response} | truth)
    return pl.DataFrame(rows)


def with_ids(rows):
    ids = [stable_id(prompt) for prompt in rows["prompt"]]
    return rows.with_columns(prompt_id=pl.Series(ids), sample_id=pl.int_range(len(rows)).cast(str))
