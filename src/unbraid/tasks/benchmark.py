"""The six families together: drawing prompts and traces, and labelling responses."""

import random
from bisect import bisect
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate

from unbraid.seeds import stable_seed
from unbraid.tasks import addition, conversion, equations, grid, sorting, summation
from unbraid.tasks.family import SEPARATOR, Family, Size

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
    sizes: Mapping[str, Size],
    weights: Mapping[str, float],
    count: int,
    rng: random.Random,
    strategy_weights: Mapping[str, Sequence[float]] | None = None,
    separators: Sequence[str] = (SEPARATOR,),
) -> list[tuple[str, str]]:
    """Pairs of prompt and trace. Strategies are equally likely, unless they are given weights.

    A prompt comes with all of its traces, or with as even a draw of them as their weights allow.
    Their pulls on a branch token then cancel within the batch, and what is left of the gradient is
    what the model still gets wrong.
    """
    odds = [weights.get(name, 1.0) / len(FAMILIES[name].strategies) for name in sizes]
    pairs: list[tuple[str, str]] = []
    while len(pairs) < count:
        family = FAMILIES[rng.choices(list(sizes), odds)[0]]
        size, strategies = sizes[family.name], list(family.strategies)
        (prompt,) = family.prompts(size, [rng.randrange(family.count(size))])
        if strategy_weights and family.name in strategy_weights:
            strategies = _even_draw(strategies, strategy_weights[family.name], rng)
        for strategy in rng.sample(strategies, len(strategies)):
            separator = rng.choice(separators) if len(separators) > 1 else separators[0]
            pairs.append((prompt, family.trace(prompt, strategy).replace(SEPARATOR, separator)))
    return pairs[:count]


def label(prompt: str, response: str, separators: Sequence[str] = (SEPARATOR,)) -> list[str]:
    """The strategies whose trace the response equals. None means that it is invalid."""
    return [
        strategy
        for strategy, trace in _traces(prompt).items()
        if any(trace.replace(SEPARATOR, separator) == response for separator in separators)
    ]


def _even_draw(items: list[str], weights: Sequence[float], rng: random.Random) -> list[str]:
    """Systematic sampling: as many draws as items, at even steps through the weights."""
    edges, offset = list(accumulate(weights)), rng.random()
    points = ((step + offset) / len(items) * edges[-1] for step in range(len(items)))
    return [items[bisect(edges, point, hi=len(items) - 1)] for point in points]


@lru_cache(maxsize=65536)
def _traces(prompt: str) -> dict[str, str]:
    family = FAMILIES[prompt.partition(":")[0]]
    return {strategy: family.trace(prompt, strategy) for strategy in family.strategies}
