"""The six families together: drawing prompts and traces, and labelling responses."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product

from unbraid.benchmark.families import addition, conversion, equations, grid, sorting, summation
from unbraid.benchmark.family import SEPARATOR, Family, Size
from unbraid.seeds import stable_seed

FAMILIES: dict[str, Family] = {
    module.FAMILY.name: module.FAMILY
    for module in (summation, sorting, grid, equations, conversion, addition)
}
# Everything that a prompt or a trace is made of.
VOCABULARY = [*FAMILIES, "ans", "x", "r", *"0123456789", *":;,+-*/=>()"]


def draw_prompts(name: str, size: Size, most: int, seed: int) -> list[str]:
    """Up to `most` distinct prompts of one family."""
    family = FAMILIES[name]
    count = family.count(size)
    rng = random.Random(stable_seed(seed, "prompts", name))
    return family.prompts(size, rng.sample(range(count), min(most, count)))


def draw_prompt(sizes: Mapping[str, Size], weights: Mapping[str, float], rng: random.Random) -> str:
    """Any prompt of a family that is drawn by `weights`."""
    (name,) = rng.choices(list(sizes), [weights.get(name, 1.0) for name in sizes])
    family = FAMILIES[name]
    return family.prompts(sizes[name], [rng.randrange(family.count(sizes[name]))])[0]


def trace_distribution(
    prompt: str,
    strategy_weights: Mapping[str, Sequence[float]],
    separators: Sequence[str] = (SEPARATOR,),
) -> dict[str, float]:
    """Each trace's probability. Strategies are equally likely, unless their family has weights."""
    traces = _traces(prompt).values()
    weights = strategy_weights.get(_family(prompt).name, [1.0] * len(traces))
    distribution: dict[str, float] = defaultdict(float)
    for (trace, weight), separator in product(zip(traces, weights, strict=True), separators):
        if weight:
            share = weight / sum(weights) / len(separators)
            distribution[trace.replace(SEPARATOR, separator)] += share
    return dict(distribution)


def label(prompt: str, response: str, separators: Sequence[str] = (SEPARATOR,)) -> list[str]:
    """The strategies whose trace the response equals. None means that it is invalid."""
    return [
        strategy
        for strategy, trace in _traces(prompt).items()
        if any(trace.replace(SEPARATOR, separator) == response for separator in separators)
    ]


def _family(prompt: str) -> Family:
    return FAMILIES[prompt.partition(":")[0]]


@lru_cache(maxsize=65536)
def _traces(prompt: str) -> dict[str, str]:
    family = _family(prompt)
    return {strategy: family.trace(prompt, strategy) for strategy in family.strategies}
