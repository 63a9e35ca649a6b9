"""How well a split into some number of codes holds up, when halves of the prompts make it apart."""

from dataclasses import dataclass
from statistics import fmean, stdev

import torch
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from unbraid.clustering.head import best_codes, doubt, value
from unbraid.clustering.search import head_with
from unbraid.clustering.views import View

SPLITS, RESTARTS_IN_A_SPLIT = 3, 4
MOST_TESTED = 1000  # prompts in the two halves together


@dataclass(frozen=True)
class Evidence:
    """Value and doubt are each head's on the other half."""

    stability: float  # the adjusted Rand index between the two halves' heads
    error: float  # its standard error, over the ways of halving
    weakest: float  # the Jaccard index of the code that they agree on least
    value: float
    doubt: float


def evidence_for(view: View, count: int, generator: torch.Generator) -> Evidence:
    agreements, weakest, values, doubts = [], [], [], []
    for _ in range(SPLITS):
        some = view.rows(view.rich.some_prompts(MOST_TESTED / view.rich.prompt_count, generator))
        is_first = some.rich.some_prompts(0.5, generator)
        halves = some.rows(is_first), some.rows(~is_first)
        heads = [head_with(count, half, RESTARTS_IN_A_SPLIT, generator) for half in halves]
        first, second = (best_codes(head, some.rich) for head in heads)
        agreements.append(adjusted_rand_score(first.numpy(), second.numpy()))
        weakest.append(_least_overlap(first, second, count))
        for head, other_half in zip(heads, halves[::-1], strict=True):
            values.append(float(value(head, other_half.rich)))
            doubts.append(float(doubt(head, other_half.rich)))
    error = stdev(agreements) / SPLITS**0.5
    return Evidence(fmean(agreements), error, fmean(weakest), fmean(values), fmean(doubts))


def _least_overlap(first: Tensor, second: Tensor, count: int) -> float:
    both = (first * count + second).bincount(minlength=count**2).view(count, count)
    jaccard = both / (both.sum(0) + both.sum(1, keepdim=True) - both).clamp(min=1)
    return float(torch.cat([jaccard.amax(0), jaccard.amax(1)]).min())
