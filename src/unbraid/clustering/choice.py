"""How many codes a group has, and which each response gets. It may find just one.

Any sharp split of varied text has a high value, so a split must also be stable: heads fitted on
disjoint halves of the prompts must agree, and by more than they do on a null without structure.
"""

from dataclasses import dataclass
from statistics import fmean

import torch
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from unbraid.clustering.head import best_codes, fit_heads, refine_heads, value
from unbraid.clustering.responses import Responses
from unbraid.clustering.views import all_directions, main_directions, without_structure
from unbraid.progress import track

FEWEST_PROMPTS = 10
# In nats. A base model's rare mistakes can be told apart stably, but are worth less than this.
LEAST_VALUE = 0.15
LEAST_STABILITY, LEAST_LEAD_OVER_NULL = 0.6, 0.3
ENOUGH_OF_THE_BEST_VALUE = 0.95
SPLITS, RESTARTS_IN_A_SPLIT = 3, 8


@dataclass(frozen=True)
class Candidate:
    view: str
    codes: int
    value: float  # on held-out prompts
    stability: float
    null_stability: float

    @property
    def chosen(self) -> bool:
        needed = max(LEAST_STABILITY, self.null_stability + LEAST_LEAD_OVER_NULL)
        return self.value >= LEAST_VALUE and self.stability >= needed


@dataclass(frozen=True)
class Clusters:
    codes: Tensor  # for each row; numbered from 0, the most frequent first
    candidates: list[Candidate]  # those tried, up to the first that passed
    seen: Responses  # the features that the codes were read from


def find_clusters(
    states: Responses, steering: Tensor, most_codes: int, restarts: int, seed: int
) -> Clusters:
    """Try every direction of the features, then only the main ones, and else give one code."""
    generator = torch.Generator().manual_seed(seed)
    counts, candidates = range(2, most_codes + 1), []
    one_code = torch.zeros_like(states.prompts)
    if states.prompt_count < FEWEST_PROMPTS:
        return Clusters(one_code, [], states)

    view = all_directions(states)
    held_out, rest = view.split(0.1, generator)
    heads = {k: fit_heads(rest, k, restarts, generator) for k in track(counts, "fitting heads")}
    values = {k: float(value(heads[k], held_out)[0]) for k in counts}
    count = min(
        k for k in counts if values[k] >= ENOUGH_OF_THE_BEST_VALUE * max(values.values()) - 1e-6
    )
    stability = _stability(view, count, generator)
    null = _stability(without_structure(view, generator), count, generator)
    candidates.append(Candidate("all directions", count, values[count], stability, null))
    if candidates[-1].chosen:
        rich = all_directions(states.with_features(torch.cat([states.features, steering], dim=1)))
        codes = best_codes(refine_heads(heads[count], view, rich), rich)
        return Clusters(by_frequency(codes, states), candidates, rich)

    view = main_directions(states)
    stabilities = {k: _stability(view, k, generator) for k in track(counts, "testing stability")}
    count = max(counts, key=stabilities.__getitem__)
    null = _stability(without_structure(view, generator), count, generator)
    held_out, rest = view.split(0.1, generator)
    head = fit_heads(rest, count, restarts, generator)
    held_out_value = float(value(head, held_out)[0])
    candidates.append(Candidate("main directions", count, held_out_value, stabilities[count], null))
    codes = best_codes(head, view) if candidates[-1].chosen else one_code
    return Clusters(by_frequency(codes, states), candidates, view)


def by_frequency(codes: Tensor, responses: Responses) -> Tensor:
    """Renumbered so that 0 is the most frequent, and no number is unused."""
    return codes.bincount(responses.shares).argsort(descending=True, stable=True).argsort()[codes]


def _stability(view: Responses, count: int, generator: torch.Generator) -> float:
    """The adjusted Rand index between heads fitted on disjoint halves of the prompts."""
    scores = []
    for _ in range(SPLITS):
        halves = view.split(0.5, generator)
        heads = [fit_heads(half, count, RESTARTS_IN_A_SPLIT, generator) for half in halves]
        scores.append(adjusted_rand_score(*(best_codes(each, view).numpy() for each in heads)))
    return fmean(scores)
