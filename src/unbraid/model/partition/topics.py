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

FEWEST_PROMPTS_IN_A_TOPIC, NEIGHBOURS = 50, 25


def topics_of(responses: Responses) -> Tensor:
    """For each row, its prompt's topic: the prompts that a chain of near neighbours leads to.

    Those in too small a set go with the nearest topic.
    """
    means = responses.prompt_means(responses.features)
    fewest, neighbours = FEWEST_PROMPTS_IN_A_TOPIC, NEIGHBOURS
    if len(means) < max(2 * fewest, neighbours + 1):
        return torch.zeros_like(responses.prompts)
    _, labels = connected_components(kneighbors_graph(means.numpy(), neighbours), directed=False)
    sets = torch.tensor(labels).long()
    is_large = sets.bincount()[sets] >= fewest
    if not is_large.any():
        return torch.zeros_like(responses.prompts)
    nearest = torch.cdist(means[~is_large], means[is_large]).argmin(1)
    sets[~is_large] = sets[is_large][nearest]
    topics: Tensor = sets.unique(return_inverse=True)[1]
    return topics[responses.prompts]


def joined(
    responses: Responses, topics: Tensor, codes_by_topic: Sequence[Tensor], least_cosine: float
) -> Tensor:
    """One numbering for all topics' codes. Two are alike if they move the features the same way."""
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
            if cosines[new, old] >= least_cosine:
                numbers[new] = int(old)
        is_new = numbers < 0
        numbers[is_new] = len(known) + torch.arange(int(is_new.sum()))
        known = torch.cat([known, directions[is_new]])
        result[topics == topic] = numbers[codes]
    return result
