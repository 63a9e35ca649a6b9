"""The marginal_kl of any strength, worked out on the base model's samples without generating."""

from collections.abc import Iterator

import torch
from torch import Tensor

from unbraid.model.guiding import tilting
from unbraid.model.guiding.fitting import Responses
from unbraid.model.guiding.head import Head, option_of, option_shares

RESPONSES_AT_ONCE = 128
# Those that an axis may get. Beyond the last, the KL rises much faster than the control.
STRENGTHS = [0, 0.06, 0.125, 0.25, 0.3, 0.36, 0.43, 0.5, 0.6, 0.75, 1]


def strengths_within(
    most_kl: float, head: Head, responses: Responses, embeddings: Tensor
) -> list[float]:
    """For each axis, the most strength whose marginal_kl on these responses is within the bound."""
    tried = torch.tensor(STRENGTHS)[:, None].expand(-1, len(head.has_value))
    kls = marginal_kls(head, responses, tried, embeddings).mean(0)
    return [STRENGTHS[max(0, count - 1)] for count in (kls <= most_kl).cumprod(0).sum(0).tolist()]


@torch.no_grad()
def marginal_kls(head: Head, responses: Responses, strengths: Tensor, embeddings: Tensor) -> Tensor:
    """Each response's estimate, as [responses, strengths, axes], from [strengths, axes].

    It is the sum, over the response's positions, of the KL from the base model's next token to the
    mixture's. That has the same mean as log p(y) - log mixture(y), with far less noise.
    """
    return torch.cat([_replay(head, some, strengths, embeddings) for some in _in_parts(responses)])


def _in_parts(responses: Responses) -> Iterator[Responses]:
    start = 0
    for first in range(0, len(responses.lengths), RESPONSES_AT_ONCE):
        some = slice(first, first + RESPONSES_AT_ONCE)
        positions = slice(start, start := start + int(responses.lengths[some].sum()))
        own = responses.tokens[positions], responses.lengths[some], responses.outlook.at(positions)
        yield Responses(*own, responses.chances[some])


def _replay(head: Head, responses: Responses, strengths: Tensor, embeddings: Tensor) -> Tensor:
    device, lengths = embeddings.device, responses.lengths.to(embeddings.device)
    tokens, outlook = responses.tokens.to(device), responses.outlook.to(device)
    on_device = Responses(tokens, lengths, outlook, responses.chances)
    progress = on_device.progress(head.tally, outlook.candidates)
    starts, dial = lengths.cumsum(0) - lengths, strengths.to(device)[..., None, None]
    kl = torch.zeros(len(lengths), *strengths.shape, device=device)
    for step in range(int(lengths.max())):
        (going,) = torch.where(lengths > step)
        here = outlook.at(starts[going] + step)
        chances = head.chances(here, progress.at(starts[going] + step), embeddings)
        # As [responses, strengths, axes, values, options].
        chances = chances.movedim(1, -1).contiguous()[:, None]
        shares = option_shares(here)[:, None, None, None]
        if step == 0:
            router = (shares * chances).sum(-1, keepdim=True)
            belief = router.repeat(1, len(strengths), 1, 1, 1)
        weights = tilting.weights(chances, shares, belief[going], router[going], dial)
        mixture = (belief[going] * weights).sum(-2, keepdim=True)
        kl[going] -= (shares * mixture.log()).sum((-2, -1))
        option = option_of(tokens[starts[going] + step], here)
        belief[going] = tilting.updated(belief[going], weights, option)
    return kl.cpu()
