"""The six families together: drawing prompts and traces, and labelling responses."""

import random
from collections.abc import Mapping
from functools import lru_cache

from unbraid.seeds import stable_seed
from unbraid.tasks import addition, conversion, equations, grid, sorting, summation
from unbraid.tasks.family import Family, Size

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


def draw_traces(
    sizes: Mapping[str, Size], weights: Mapping[str, float], count: int, rng: random.Random
) -> list[tuple[str, str]]:
    """Pairs of prompt and trace, in which every strategy is equally likely.

    A prompt comes with all of its traces. Their pulls on a branch token then cancel within the
    batch, and what is left of the gradient is what the model still gets wrong.
    """
    odds = [weights.get(name, 1.0) / len(FAMILIES[name].strategies) for name in sizes]
    pairs: list[tuple[str, str]] = []
    while len(pairs) < count:
        family = FAMILIES[rng.choices(list(sizes), odds)[0]]
        size = sizes[family.name]
        (prompt,) = family.prompts(size, [rng.randrange(family.count(size))])
        strategies = rng.sample(list(family.strategies), len(family.strategies))
        pairs += [(prompt, family.trace(prompt, strategy)) for strategy in strategies]
    return pairs[:count]


def label(prompt: str, response: str) -> list[str]:
    """The strategies whose trace the response equals. None means that it is invalid."""
    return [strategy for strategy, trace in _traces(prompt).items() if trace == response]


@lru_cache(maxsize=65536)
def _traces(prompt: str) -> dict[str, str]:
    family = FAMILIES[prompt.partition(":")[0]]
    return {strategy: family.trace(prompt, strategy) for strategy in family.strategies}
