"""Topics: sets of plainly different prompts, in a group that mixes them.

One head for all would have to get every topic right at once, which restarts cannot arrange. So
each is searched alone. Codes that turn out alike in two topics are then joined, so that telling
apart too many does no harm.
"""

from collections.abc import Sequence

import torch
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import kneighbors_graph
from torch import Tensor
from torch.nn.functional import normalize

from unbraid.model.partition.responses import Responses

MIN_PROMPTS, NEIGHBOURS = 50, 25


def topics_of(responses: Responses) -> Tensor:
    """Number each row's topic: a connected component of the prompts' nearest-neighbour graph.

    Prompts in too small a component join the nearest topic.
    """
    means = responses.prompt_means(responses.features)
    if len(means) < 2 * MIN_PROMPTS:
        return torch.zeros_like(responses.prompts)
    _, labels = connected_components(kneighbors_graph(means.numpy(), NEIGHBOURS), directed=False)
    sets = torch.tensor(labels).long()
    is_large = sets.bincount()[sets] >= MIN_PROMPTS
    if not is_large.any():
        return torch.zeros_like(responses.prompts)
    nearest = torch.cdist(means[~is_large], means[is_large]).argmin(1)
    sets[~is_large] = sets[is_large][nearest]
    topics: Tensor = sets.unique(return_inverse=True)[1]
    return topics[responses.prompts]


def joined(
    responses: Responses, topics: Tensor, codes_by_topic: Sequence[Tensor], min_cosine: float
) -> Tensor:
    """Number all topics' codes as one set, joining those that move the features the same way."""
    residuals = responses.shares[:, None] * responses.residuals()
    known = residuals.new_zeros(0, residuals.shape[1])
    result = torch.zeros_like(topics)
    for topic, codes in enumerate(codes_by_topic):
        totals = residuals.new_zeros(int(codes.max()) + 1, residuals.shape[1])
        directions = normalize(totals.index_add(0, codes, residuals[topics == topic]))
        if len(directions) == 1:
            directions = torch.zeros_like(directions)  # a lone code moves nothing
        cosines = directions @ known.T
        numbers = torch.full((len(directions),), -1)
        for new, old in zip(*linear_sum_assignment(cosines.numpy(), maximize=True), strict=True):
            if cosines[new, old] >= min_cosine:
                numbers[new] = int(old)
        is_new = numbers < 0
        numbers[is_new] = len(known) + torch.arange(int(is_new.sum()))
        known = torch.cat([known, directions[is_new]])
        result[topics == topic] = numbers[codes]
    return result
