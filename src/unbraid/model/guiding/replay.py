"""Measure a guide's marginal_kl by replaying the base model's responses, and choose strengths."""

from collections.abc import Iterable

import torch
from torch import Tensor

from unbraid.model.guiding import tilting
from unbraid.model.guiding.fitting import Responses
from unbraid.model.guiding.head import Head, option_of, option_shares

# The strengths that an axis may get. Beyond the last, the KL rises much faster than control.
STRENGTHS = [0, 0.06, 0.125, 0.25, 0.3, 0.36, 0.43, 0.5, 0.6, 0.75, 1]


def strengths_within(most_kl: float, head: Head, parts: Iterable[Responses]) -> list[float]:
    """Return, for each axis, the largest strength whose marginal_kl is at most `most_kl`."""
    tried = torch.tensor(STRENGTHS)[:, None].expand(-1, len(head.has_value))
    kls = torch.cat([marginal_kls(head, part, tried) for part in parts]).mean(0)
    return [STRENGTHS[max(0, count - 1)] for count in (kls <= most_kl).cumprod(0).sum(0).tolist()]


@torch.no_grad()
def marginal_kls(head: Head, responses: Responses, strengths: Tensor) -> Tensor:
    """Estimate marginal_kl without generating, from responses that have all their positions.

    `strengths` is [strengths, axes], and the result is [responses, strengths, axes]. An estimate is
    the sum, over a response's positions, of the KL from the base model's next token to the
    mixture's. That has the same mean as log p(y) - log mixture(y), with far less noise.
    """
    device = head.token_vectors.device
    lengths, tokens = responses.counts.to(device), responses.drawn.to(device)
    features = responses.features.to(device)
    sums = torch.zeros(len(lengths), features.states.shape[1], device=device)
    progress = responses.progress(head.tally, features.candidates)
    starts, dial = lengths.cumsum(0) - lengths, strengths.to(device)[..., None, None]
    kl = torch.zeros(len(lengths), *strengths.shape, device=device)
    for step in range(int(lengths.max())):
        (going,) = torch.where(lengths > step)
        here = features.at(starts[going] + step)
        if not head.reads_hidden_states:
            sums[going] += here.states
            here = here._replace(
                states=torch.cat([here.states.float(), sums[going] / (step + 1)], 1)
            )
        chances = head.chances(here, progress.at(starts[going] + step))
        # The shape is [responses, strengths, axes, values, options].
        chances = chances.movedim(1, -1).contiguous()[:, None]
        shares = option_shares(here)[:, None, None, None]
        if step == 0:
            router = (shares * chances).sum(-1, keepdim=True)
            belief = router.repeat(1, len(strengths), 1, 1, 1)
        weights = tilting.weights(chances, shares, belief[going], router[going], dial)
        mixture = (belief[going] * weights).sum(-2, keepdim=True)
        kl[going] -= (shares * mixture.log()).sum((-2, -1))
        option = option_of(tokens[starts[going] + step], here.candidates)
        belief[going] = tilting.updated(belief[going], weights, option)
    return kl.cpu()
