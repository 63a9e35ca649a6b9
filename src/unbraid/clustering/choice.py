"""Which code each response gets, if there is anything to find. Otherwise all get one.

Any sharp split of varied text has a high value, so a split must also be stable: heads fitted on
disjoint halves of the prompts must agree. And it must beat a null without structure, in that
agreement or in the gap between its codes.
"""

from dataclasses import dataclass
from statistics import fmean

import torch
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from unbraid.clustering.head import best_codes, doubt, fit_heads, value
from unbraid.clustering.responses import Responses
from unbraid.clustering.search import best_head
from unbraid.clustering.views import all_directions, main_directions, without_structure

FEWEST_PROMPTS = 10
# In nats. A base model's rare mistakes can be told apart stably, but are worth less than this.
LEAST_VALUE = 0.15
LEAST_STABILITY, LEAST_LEAD_OVER_NULL = 0.6, 0.3
MOST_DOUBT = 0.6  # as a share of the null's
SPLITS, RESTARTS_IN_A_SPLIT = 3, 4
MOST_CODES_IN_MAIN_DIRECTIONS = 6


@dataclass(frozen=True)
class Evidence:
    """From heads fitted on halves of the prompts. Value and doubt are on the other half."""

    stability: float
    value: float
    doubt: float


@dataclass(frozen=True)
class Candidate:
    view: str
    codes: int
    value: float  # on held-out prompts
    stability: float
    null_stability: float
    doubt: float
    null_doubt: float

    @property
    def chosen(self) -> bool:
        beats_null = (
            self.stability >= self.null_stability + LEAST_LEAD_OVER_NULL
            or self.doubt < MOST_DOUBT * self.null_doubt
        )
        return self.value >= LEAST_VALUE and self.stability >= LEAST_STABILITY and beats_null


@dataclass(frozen=True)
class Clusters:
    codes: Tensor  # for each row; numbered from 0, the most frequent first
    candidates: list[Candidate]  # those tried, up to the first that passed
    seen: Responses  # the features that the codes were read from


def find_clusters(
    states: Responses, gains: Tensor, most_codes: int, restarts: int, seed: int
) -> Clusters:
    """Try every direction of the features, then only the main ones, and else give one code."""
    generator = torch.Generator().manual_seed(seed)
    one_code, candidates = torch.zeros_like(states.prompts), []
    if states.prompt_count < FEWEST_PROMPTS:
        return Clusters(one_code, [], states)

    plain = all_directions(states)
    rich = all_directions(states.with_features(torch.cat([states.features, gains], dim=1)))
    head, held_out_value = best_head(plain, rich, most_codes, restarts, generator)
    count = head.shape[1]
    # The halves' heads are plain ones, which may miss the finest split. A coarser one will do.
    for tested in range(count, 1, -1):
        evidence = _evidence(plain, tested, generator)
        if evidence.stability >= LEAST_STABILITY:
            break
    null = _evidence(without_structure(plain, generator), tested, generator)
    candidates.append(_candidate("all directions", count, held_out_value, evidence, null))
    if candidates[-1].chosen:
        return Clusters(by_frequency(best_codes(head, rich), states), candidates, rich)

    view = main_directions(states)
    counts = range(2, min(most_codes, MOST_CODES_IN_MAIN_DIRECTIONS) + 1)
    found = {count: _evidence(view, count, generator) for count in counts}
    count = max(found, key=lambda each: found[each].stability)
    null = _evidence(without_structure(view, generator), count, generator)
    candidates.append(_candidate("main directions", count, found[count].value, found[count], null))
    if not candidates[-1].chosen:
        return Clusters(one_code, candidates, view)
    codes = best_codes(fit_heads(view, count, restarts, generator), view)
    return Clusters(by_frequency(codes, states), candidates, view)


def by_frequency(codes: Tensor, responses: Responses) -> Tensor:
    """Renumbered so that 0 is the most frequent, and no number is unused."""
    return codes.bincount(responses.shares).argsort(descending=True, stable=True).argsort()[codes]


def _candidate(view: str, codes: int, value: float, real: Evidence, null: Evidence) -> Candidate:
    return Candidate(view, codes, value, real.stability, null.stability, real.doubt, null.doubt)


def _evidence(view: Responses, count: int, generator: torch.Generator) -> Evidence:
    """Stability is the adjusted Rand index between the two halves' heads."""
    agreements, values, doubts = [], [], []
    for _ in range(SPLITS):
        is_first = view.some_prompts(0.5, generator)
        halves = view.rows(is_first), view.rows(~is_first)
        heads = [fit_heads(half, count, RESTARTS_IN_A_SPLIT, generator)[..., :1] for half in halves]
        agreements.append(adjusted_rand_score(*(best_codes(head, view).numpy() for head in heads)))
        for head, other_half in zip(heads, halves[::-1], strict=True):
            values.append(float(value(head, other_half)))
            doubts.append(float(doubt(head, other_half)))
    return Evidence(fmean(agreements), fmean(values), fmean(doubts))
