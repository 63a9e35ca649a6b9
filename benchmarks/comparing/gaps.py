"""How often a gap in the data is taken for a change, when the model is the same throughout.

The model is made up. The harder a prompt, the more often it sets up an equation, checks its result
and writes at length, and the less often it is right. As a control, each table is also made with a
model that does change: in the later half of the steps, it draws a picture for most prompts.
"""

import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

import unbraid

STEPS, PROMPTS, EACH = 10, 12, 4
TRIES, TRIES_WITH_A_CHANGE = 100, 20
NAMES, THINGS = ["Ada", "Ben", "Cy", "Dee", "Eli", "Flo"], ["pens", "cups", "figs", "maps", "hats"]
WAYS = [
    "Let x stand for the total and set up an equation. Solving it leaves x alone.",
    "Draw a picture with a mark for each one. Counting the marks gives the total.",
    "Start at the larger number and count on. Each further one adds a single step.",
]
CHECK = "To verify, take the second amount away again. That brings back the first."
ASIDES = ["This is a small matter.", "Nothing is lost on the way.", "We go on slowly and calmly."]
ASIDES += ["No other fact is needed.", "The order does not matter here.", "All of them are alike."]
DETAILS = ["It rains.", "The shop is far away.", "A friend comes along.", "It is late in May."]
Wording = Callable[[random.Random, float], str]  # writes a prompt of a difficulty from 0 to 1


def plain(rng: random.Random, _: float, largest: int = 99) -> str:
    first, second = rng.randint(largest // 4, largest), rng.randint(2, 9)
    return f"{rng.choice(NAMES)} has {first} {rng.choice(THINGS)} and gets {second} more. How many?"


def with_a_word(rng: random.Random, difficulty: float) -> str:
    return plain(rng, difficulty) + " Careful." * (difficulty > 0.5)


def with_larger_numbers(rng: random.Random, difficulty: float) -> str:
    return plain(rng, difficulty, int(10 ** (1 + 2 * difficulty)))


def with_more_text(rng: random.Random, difficulty: float) -> str:
    details = rng.choices(DETAILS, k=max(0, round(5 * difficulty + rng.gauss(0, 1))))
    return " ".join([*details, plain(rng, difficulty)])


def responses(rng: random.Random, prompt: str, difficulty: float, step: int, changes: bool) -> list:
    rows = []
    for _ in range(EACH):
        way = 0 if rng.random() < 0.15 + 0.7 * difficulty else rng.choice([1, 2])
        way = 1 if changes and step > STEPS / 2 and rng.random() < 0.8 else way
        asides = rng.choices(ASIDES, k=rng.randint(0, 3) + round(3 * difficulty))
        check = [CHECK] * (rng.random() < 0.2 + 0.6 * difficulty)
        text = " ".join([WAYS[way], *asides, *check, f"The answer is {rng.randint(10, 99)}."])
        reward = float(rng.random() < 0.85 - 0.6 * difficulty)
        rows.append({"prompt": prompt, "response": text, "step": step, "reward": reward})
    return rows


def run(
    seed: int, changes: bool, wording: Wording = plain, drift: float = 0, recurring: int = 0
) -> pl.DataFrame:
    """Simulate a run. Steps have `recurring` prompts, and new ones that `drift` makes harder."""
    rng, rows = random.Random(seed), []
    probes = [(wording(rng, 0.5), rng.random()) for _ in range(recurring)]
    for step in range(1, STEPS + 1):
        later = (step - 1) / (STEPS - 1)
        difficulties = [drift * later + (1 - drift) * rng.random() for _ in range(PROMPTS)]
        for prompt, difficulty in [*probes, *((wording(rng, e), e) for e in difficulties)]:
            rows += responses(rng, prompt, difficulty, step, changes)
    return pl.DataFrame(rows)


def with_missing_scores(seed: int, changes: bool) -> pl.DataFrame:
    """At the last step, the grader fails on most wrong answers."""
    is_lost = (pl.col("step") == STEPS) & (pl.col("reward") == 0) & (pl.col("place") % 8 > 0)
    rows = run(seed, changes, recurring=PROMPTS).with_row_index("place")
    return rows.with_columns(pl.when(~is_lost).then("reward")).drop("place")


def with_cut_responses(seed: int, changes: bool, is_marked: bool) -> pl.DataFrame:
    """The later steps, as a second model, have a limit on the length."""
    is_later, text = pl.col("step") > STEPS / 2, pl.col("response")
    is_cut = is_later & (text.str.len_chars() > 190)
    rows = run(seed, changes, recurring=PROMPTS).with_columns(
        step=pl.when(is_later).then(pl.lit("second")).otherwise(pl.lit("first")),
        response=pl.when(is_cut).then(text.str.head(190)).otherwise(text),
        reward=pl.when(is_cut).then(0.0).otherwise("reward"),
        truncated=is_cut,
    )
    return rows if is_marked else rows.drop("truncated")


def with_a_step_logged_twice(seed: int, changes: bool) -> pl.DataFrame:
    rows = run(seed, changes, recurring=2 * PROMPTS)
    return pl.concat([rows, rows.filter(step=STEPS)])


def with_a_total_row(seed: int, changes: bool) -> pl.DataFrame:
    rows = run(seed, changes)
    total = rows.select(pl.sum("step", "reward"), prompt=pl.lit("Total"), response=pl.lit(""))
    return pl.concat([rows, total], how="diagonal")


TABLES: dict[str, Callable[[int, bool], pl.DataFrame]] = {
    "no gap": run,
    "scores missing at one step": with_missing_scores,
    "cut off in one model, marked": partial(with_cut_responses, is_marked=True),
    "cut off in one model, unmarked": partial(with_cut_responses, is_marked=False),
    "a step logged twice": with_a_step_logged_twice,
    "harder prompts, with a telling word": partial(run, wording=with_a_word, drift=0.5),
    "harder prompts, with larger numbers": partial(run, wording=with_larger_numbers, drift=0.7),
    "harder prompts, with more text": partial(run, wording=with_more_text, drift=0.7),
    "harder prompts, and some that recur": partial(run, drift=1, recurring=PROMPTS),
    # Nothing can tell this from a change in the model. It is here to show that limit.
    "harder prompts that look alike": partial(run, drift=0.7),
    "a total row": with_a_total_row,
}


def claims_a_change(comparison: unbraid.Comparison) -> bool:
    """Return whether anything is said to change: a share, the length, the score or the variety."""
    score = comparison.score_split.filter(metric="change")
    lines = [line for line in str(comparison).splitlines() if "responses to a prompt hold" in line]
    return bool(comparison.findings or lines or ((score["low"] > 0) | (score["high"] < 0)).any())


def measure(work: Path) -> Iterator[dict]:
    for name, table in TABLES.items():
        row = {"gap": name}
        for changes, tries in {False: TRIES, True: TRIES_WITH_A_CHANGE}.items():
            model = "changed" if changes else "fixed"
            count = 0
            for seed in range(tries):
                table(seed, changes).write_csv(file := work / "gap.csv")
                count += claims_a_change(
                    unbraid.discover(file, by="step", scores="reward").comparison
                )
            row |= {f"{model}_claimed": count, f"{model}_tries": tries}
        yield row
