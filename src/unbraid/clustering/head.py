"""A linear softmax head h(z|x,y), fitted to tell a prompt's responses apart.

Its value is H(Z|X) - H(Z|X,Y). What only identifies the prompt earns nothing, and a penalised
linear head cannot afford a code book for each prompt, so one code means one thing throughout.
Restarts run side by side, as one tensor of heads: [dimensions, codes, restarts].
"""

import torch
from torch import Tensor

from unbraid.clustering.responses import Responses

RATE, MOMENTUM = 0.5, 0.9
LAST_PENALTY = 0.003


def value(heads: Tensor, responses: Responses) -> Tensor:
    """In nats, for each restart."""
    h, information = _information(heads, responses)
    return responses.shares @ (h * information).sum(1) / responses.prompt_count


def value_gradient(heads: Tensor, responses: Responses) -> Tensor:
    """Written out, because autograd's overhead adds up over these many small steps."""
    h, information = _information(heads, responses)
    by_logit = h * (information - (h * information).sum(1, keepdim=True))
    weighted = by_logit.flatten(1) * (responses.shares / responses.prompt_count)[:, None]
    return (responses.features.T @ weighted).view_as(heads)


def fit_heads(
    responses: Responses, codes: int, restarts: int, generator: torch.Generator
) -> Tensor:
    """Heads from random starts, best first."""
    heads = 1e-3 * torch.randn(responses.features.shape[1], codes, restarts, generator=generator)
    return _best_first(_anneal(heads, responses, first_penalty=0.06, steps=300), responses)


def refine_heads(heads: Tensor, before: Responses, after: Responses) -> Tensor:
    """Carry heads over to richer features of the same rows, and improve them there. Best first.

    Rich features make the right split the best one, but a random start seldom finds it in them.
    """
    outputs = _log_outputs(heads, before).exp().flatten(1) - 1 / heads.shape[1]
    carried = 4 * after.weighted(after.features).T @ after.weighted(outputs)
    carried = _anneal(carried.view(-1, *heads.shape[1:]), after, first_penalty=0.03, steps=150)
    # A return to a strong penalty melts the least regular part of a split. It may melt too much.
    reheated = _anneal(carried, after, first_penalty=0.1, steps=150)
    return _best_first(torch.cat([carried, reheated], dim=2), after)


def best_codes(heads: Tensor, responses: Responses) -> Tensor:
    return (responses.features @ heads[..., 0]).argmax(1)


def _log_outputs(heads: Tensor, responses: Responses) -> Tensor:
    return (responses.features @ heads.flatten(1)).view(-1, *heads.shape[1:]).log_softmax(1)


def _information(heads: Tensor, responses: Responses) -> tuple[Tensor, Tensor]:
    """h(z|x,y), and its log ratio to h(z|x), the mean over the prompt's responses."""
    log_h = _log_outputs(heads, responses)
    h = log_h.exp()
    log_mean_h = (responses.prompt_means(h.flatten(1)) + 1e-12).log()
    return h, log_h - log_mean_h.index_select(0, responses.prompts).view_as(h)


def _anneal(heads: Tensor, responses: Responses, first_penalty: float, steps: int) -> Tensor:
    """Plain SGD under a penalty that eases, which lets the most regular split grow first.

    Adam grows every direction alike, and ends in splits that mean nothing.
    """
    heads, velocity = heads.clone(), torch.zeros_like(heads)
    for step in range(steps):
        penalty = first_penalty * (LAST_PENALTY / first_penalty) ** min(1.0, step / (0.7 * steps))
        velocity = MOMENTUM * velocity + value_gradient(heads, responses) - 2 * penalty * heads
        heads += RATE * min(1.0, 3 * (1 - step / steps)) * velocity
    return heads


def _best_first(heads: Tensor, responses: Responses) -> Tensor:
    """By the training merit: the held-out value barely tells a good restart from a bad one."""
    merit = value(heads, responses) - LAST_PENALTY * heads.square().sum((0, 1))
    return heads[..., merit.argsort(descending=True, stable=True)]
