"""A linear softmax head h(z|x,y), fitted to tell a prompt's responses apart.

The head maximises the mutual information I(Z;Y|X) = H(Z|X) - H(Z|X,Y). Identifying the prompt earns
nothing, and a penalised linear head cannot afford separate codes for each prompt, so a code means
the same on all prompts. Several heads are fitted at once, as one tensor: [dimensions, codes,
heads].
"""

import torch
from torch import Tensor

from unbraid.model.partition.responses import Responses

RATE, MOMENTUM = 0.5, 0.9
LAST_PENALTY = 0.003
# The penalty on I(Z;X). Of two equally informative splits, it prefers the one whose codes have the
# same shares on all prompts. If strategies are uneven, that rules out swapping their codes.
ROUTER_PENALTY = 0.5


def mutual_information(heads: Tensor, responses: Responses) -> Tensor:
    """Compute I(Z;Y|X) in nats, for each head."""
    return _mean(*_information(heads, responses, 0.0), responses)


def conditional_entropy(heads: Tensor, responses: Responses) -> Tensor:
    """Compute H(Z|X,Y), which is near 0 if there is a gap between the codes."""
    log_h = _log_outputs(heads, responses)
    return _mean(log_h.exp(), -log_h, responses)


def penalised_information(
    heads: Tensor, responses: Responses, penalty: float = LAST_PENALTY
) -> Tensor:
    """Compute the objective. It ranks heads better than held-out information does."""
    information = _mean(*_information(heads, responses, ROUTER_PENALTY), responses)
    return information - penalty * heads.square().sum((0, 1))


def penalised_gradient(heads: Tensor, responses: Responses, penalty: float) -> Tensor:
    """Compute the objective's gradient by hand, as autograd's overhead dominates small steps."""
    h, information = _information(heads, responses, ROUTER_PENALTY)
    by_logit = h * (information - (h * information).sum(1, keepdim=True))
    weighted = by_logit.flatten(1) * (responses.shares / responses.prompt_count)[:, None]
    return (responses.features.T @ weighted).view_as(heads) - 2 * penalty * heads


def fit_heads(
    responses: Responses, codes: int, restarts: int, generator: torch.Generator
) -> Tensor:
    """Fit heads from random starts, and sort them best first."""
    heads = 1e-3 * torch.randn(responses.features.shape[1], codes, restarts, generator=generator)
    return _anneal(heads, responses, first_penalty=0.06, steps=200)


def heads_from(splits: list[Tensor], codes: int, responses: Responses) -> Tensor:
    """Fit heads that start at these splits of the rows, and sort them best first."""
    targets = torch.eye(codes)[torch.stack(splits, dim=1)].mT.flatten(1)
    shares = responses.shares @ targets / responses.prompt_count
    # Start a rare code as sharp as a common one, or the penalty would erase it before it can grow.
    targets = (targets - shares) / shares.clamp(min=0.05)
    heads = responses.weighted(responses.features).T @ responses.weighted(targets)
    return _anneal(heads.view(-1, codes, len(splits)), responses, first_penalty=0.01, steps=70)


def best_codes(heads: Tensor, responses: Responses, rank: int = 0) -> Tensor:
    """Give each row its likeliest code under the head of this `rank`."""
    return (responses.features @ heads[..., rank]).argmax(1)


def _log_outputs(heads: Tensor, responses: Responses) -> Tensor:
    return (responses.features @ heads.flatten(1)).view(-1, *heads.shape[1:]).log_softmax(1)


def _information(
    heads: Tensor, responses: Responses, router_penalty: float
) -> tuple[Tensor, Tensor]:
    """Return h(z|x,y), and terms whose mean under h is I(Z;Y|X) - router_penalty * I(Z;X)."""
    log_h = _log_outputs(heads, responses)
    h = log_h.exp()
    by_prompt = responses.prompt_means(h.flatten(1)) + 1e-12
    offsets = (1 + router_penalty) * by_prompt.log() - router_penalty * by_prompt.mean(0).log()
    return h, log_h - offsets.index_select(0, responses.prompts).view_as(h)


def _mean(h: Tensor, terms: Tensor, responses: Responses) -> Tensor:
    return responses.shares @ (h * terms).sum(1) / responses.prompt_count


def _anneal(heads: Tensor, responses: Responses, first_penalty: float, steps: int) -> Tensor:
    """Fit by SGD with momentum under a decreasing L2 penalty, and sort the heads best first.

    The schedule lets the most regular split grow first. Adam grows every direction alike, and ends
    in meaningless splits.
    """
    heads, velocity = heads.clone(), torch.zeros_like(heads)
    # Without this constant push, a head could decay towards zero and be slow to recover.
    nudge = 1e-5 * torch.randn(heads.shape, generator=torch.Generator().manual_seed(0))
    for step in range(steps):
        penalty = first_penalty * (LAST_PENALTY / first_penalty) ** min(1.0, step / (0.7 * steps))
        velocity = MOMENTUM * velocity + penalised_gradient(heads, responses, penalty) + nudge
        heads += RATE * min(1.0, 3 * (1 - step / steps)) * velocity
    return heads[..., penalised_information(heads, responses).argsort(descending=True, stable=True)]
