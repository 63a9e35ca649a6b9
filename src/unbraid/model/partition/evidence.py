"""How stable a split is: whether heads fitted on two halves of the prompts agree."""

from dataclasses import dataclass
from statistics import fmean, stdev

import torch
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from unbraid.model.partition.head import best_codes, conditional_entropy, mutual_information
from unbraid.model.partition.search import head_with
from unbraid.model.partition.views import View
from unbraid.settings.schema import Assign

MAX_PROMPTS_HALVED = 1000


@dataclass(frozen=True)
class Evidence:
    """Means over the halvings. Each head's information and entropy are on the other half."""

    stability: float  # the adjusted Rand index between the two halves' heads
    error: float  # its standard error, over the ways of halving
    weakest: float  # the Jaccard index of the code that they agree on least
    information: float  # I(Z;Y|X)
    entropy: float  # H(Z|X,Y)


def evidence_for(view: View, count: int, settings: Assign, generator: torch.Generator) -> Evidence:
    agreements, weakest, informations, entropies = [], [], [], []
    share, restarts = MAX_PROMPTS_HALVED / view.rich.prompt_count, settings["restarts_in_a_half"]
    for _ in range(settings["halvings"]):
        subset = view.rows(view.rich.some_prompts(share, generator))
        is_first = subset.rich.some_prompts(0.5, generator)
        halves = subset.rows(is_first), subset.rows(~is_first)
        heads = [head_with(count, half, restarts, generator) for half in halves]
        first, second = (best_codes(head, subset.rich) for head in heads)
        agreements.append(adjusted_rand_score(first.numpy(), second.numpy()))
        weakest.append(_least_overlap(first, second, count))
        for head, other_half in zip(heads, halves[::-1], strict=True):
            informations.append(float(mutual_information(head, other_half.rich)))
            entropies.append(float(conditional_entropy(head, other_half.rich)))
    error = stdev(agreements) / len(agreements) ** 0.5
    return Evidence(fmean(agreements), error, fmean(weakest), fmean(informations), fmean(entropies))


def _least_overlap(first: Tensor, second: Tensor, count: int) -> float:
    both = (first * count + second).bincount(minlength=count**2).view(count, count)
    jaccard = both / (both.sum(0) + both.sum(1, keepdim=True) - both).clamp(min=1)
    return float(torch.cat([jaccard.amax(0), jaccard.amax(1)]).min())
