"""Draw prompts and traces from the task families, and label responses.

A *decoy* is a choice of wording that has nothing to do with a response's strategy.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product

from unbraid.research.benchmark.families import (
    addition,
    conversion,
    equations,
    grid,
    search,
    sorting,
    summation,
    verification,
)
from unbraid.research.benchmark.family import AND, SEPARATOR, Family, Size
from unbraid.seeds import stable_seed

FAMILIES: dict[str, Family] = {
    module.FAMILY.name: module.FAMILY
    for module in (summation, sorting, grid, equations, conversion, addition, verification, search)
}
# Every small Llama's vocabulary starts with these tokens, in this order.
VOCABULARY = [*list(FAMILIES)[:6], "ans", "x", "r", *"0123456789", *":;,+-*/=>()"]
OPENINGS = ["well, let me see", "ok, here is the plan", "good question, i can do it"]
ANSWER_WORDS = ["ans", "result"]
RESTATING = "we have"


def vocabulary(families: Iterable[str], separators: Sequence[str], buried: bool) -> list[str]:
    """List every token that these families' prompts and traces are made of."""
    phrases = [*OPENINGS, *ANSWER_WORDS, RESTATING] if buried else []
    words = re.findall("[a-z]+|.", " ".join(phrases))
    return list(dict.fromkeys([*VOCABULARY, *separators, *families, *words]))


def draw_prompts(name: str, size: Size, limit: int, seed: int) -> list[str]:
    """Draw up to `limit` distinct prompts of one family."""
    family = FAMILIES[name]
    count = family.count(size)
    rng = random.Random(stable_seed(seed, "prompts", name))
    return family.prompts(size, rng.sample(range(count), min(limit, count)))


def draw_prompt(sizes: Mapping[str, Size], weights: Mapping[str, float], rng: random.Random) -> str:
    """Draw a family by `weights`, and then one of its prompts."""
    (name,) = rng.choices(list(sizes), [weights.get(name, 1.0) for name in sizes])
    family = FAMILIES[name]
    return family.prompts(sizes[name], [rng.randrange(family.count(sizes[name]))])[0]


def trace_distribution(
    prompt: str,
    strategy_weights: Mapping[str, Sequence[float]],
    separators: Sequence[str] = (SEPARATOR,),
    buried: bool = False,
) -> dict[str, float]:
    """Give each trace's probability. Strategies are equally likely unless they have weights."""
    family = _family(prompt)
    weights = strategy_weights.get(family.name, family.weights or [1.0] * len(family.strategies))
    distribution: dict[str, float] = defaultdict(float)
    for strategy, weight in zip(family.strategies, weights, strict=True):
        ways = list(wordings(prompt, family.trace(prompt, strategy), separators, buried))
        for text, _ in ways if weight else ():
            distribution[text] += weight / sum(weights) / len(ways)
    return dict(distribution)


def label(
    prompt: str, response: str, separators: Sequence[str] = (SEPARATOR,), buried: bool = False
) -> list[str]:
    """Name the strategies whose trace the response equals. An invalid response has none."""
    return [name for name, _ in _responses(prompt, tuple(separators), buried).get(response, [])]


def choices_in(
    prompt: str, response: str, separators: Sequence[str], buried: bool
) -> dict[str, set[str]]:
    """Return a response's value on each strategy axis and decoy, or nothing if it is invalid."""
    found = defaultdict(set)
    for name, wording in _responses(prompt, tuple(separators), buried).get(response, []):
        strategy = dict(zip(_family(prompt).strategy_axes, name.split(AND), strict=True))
        for axis, value in (strategy | wording).items():
            found[axis].add(value)
    return dict(found)


def verdict(row: Mapping[str, str], response: str) -> tuple[bool, str | None]:
    """Return whether the final answer is right, however it was reached, and that answer."""
    given = response.rpartition(":")[2]
    return given == _family(row["prompt"]).answer(row["prompt"]), given


def _family(prompt: str) -> Family:
    return FAMILIES[prompt.partition(":")[0]]


@lru_cache(maxsize=8192)
def _responses(
    prompt: str, separators: tuple[str, ...], buried: bool
) -> dict[str, list[tuple[str, dict[str, str]]]]:
    """Map each valid response to the strategies and wordings that give it."""
    family, found = _family(prompt), defaultdict(list)
    for name in family.strategies:
        trace = family.trace(prompt, name)
        for text, wording in wordings(prompt, trace, separators, buried):
            found[text].append((name, wording))
    return dict(found)


def wordings(
    prompt: str, trace: str, separators: Sequence[str], buried: bool
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield every way to write the trace, each with the choices that it made.

    A buried trace has a random opening and then the problem again, so its strategy shows late.
    """
    openings, words = (OPENINGS, ANSWER_WORDS) if buried else ([""], ANSWER_WORDS[:1])
    for separator, opening, word in product(separators, openings, words):
        steps = [opening, f"{RESTATING} {prompt.partition(':')[2]}"] if buried else []
        text = SEPARATOR.join([*steps, trace.replace("ans:", f"{word}:")])
        choices = {"opening": opening, "separator": separator, "answer word": word}
        yield text.replace(SEPARATOR, separator), choices
