"""Prompts of plainly different kinds, in a group that mixes them.

One head for all would have to get every kind right at once, which restarts cannot arrange. So each
kind is searched alone. Codes that turn out alike in two kinds are then joined, so that telling
apart too many kinds does no harm.
"""

from collections.abc import Sequence

import torch
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import kneighbors_graph
from torch import Tensor
from torch.nn.functional import normalize

from unbraid.clustering.responses import Responses

NEIGHBOURS = 25
FEWEST_PROMPTS_OF_A_KIND = 50
LEAST_COSINE_TO_JOIN = 0.7


def kinds_of(responses: Responses) -> Tensor:
    """For each row, its prompt's kind: the prompts that a chain of near neighbours leads to.

    Those in too small a set go with the nearest kind.
    """
    means = responses.prompt_means(responses.features)
    if len(means) < 2 * FEWEST_PROMPTS_OF_A_KIND:
        return torch.zeros_like(responses.prompts)
    _, labels = connected_components(kneighbors_graph(means.numpy(), NEIGHBOURS), directed=False)
    sets = torch.tensor(labels).long()
    is_large = sets.bincount()[sets] >= FEWEST_PROMPTS_OF_A_KIND
    if not is_large.any():
        return torch.zeros_like(responses.prompts)
    nearest = torch.cdist(means[~is_large], means[is_large]).argmin(1)
    sets[~is_large] = sets[is_large][nearest]
    kinds: Tensor = sets.unique(return_inverse=True)[1]
    return kinds[responses.prompts]


def joined(responses: Responses, kinds: Tensor, codes_by_kind: Sequence[Tensor]) -> Tensor:
    """One numbering for all kinds' codes. Two are alike if they move the features the same way."""
    residuals = responses.shares[:, None] * responses.residuals()
    known = residuals.new_zeros(0, residuals.shape[1])
    result = torch.zeros_like(kinds)
    for kind, codes in enumerate(codes_by_kind):
        totals = residuals.new_zeros(int(codes.max()) + 1, residuals.shape[1])
        directions = normalize(totals.index_add(0, codes, residuals[kinds == kind]))
        if len(directions) == 1:
            directions = torch.zeros_like(directions)  # a lone code moves nothing
        cosines = directions @ known.T
        numbers = torch.full((len(directions),), -1)
        for new, old in zip(*linear_sum_assignment(cosines.numpy(), maximize=True), strict=True):
            if cosines[new, old] >= LEAST_COSINE_TO_JOIN:
                numbers[new] = int(old)
        is_new = numbers < 0
        numbers[is_new] = len(known) + torch.arange(int(is_new.sum()))
        known = torch.cat([known, directions[is_new]])
        result[kinds == kind] = numbers[codes]
    return result
