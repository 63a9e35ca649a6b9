"""What each strength would give, worked out on the base model's samples without generating."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from unbraid.model.guiding import tilting
from unbraid.model.guiding.fitting import Responses
from unbraid.model.guiding.head import Head, option_of, option_shares

RESPONSES_AT_ONCE = 128


class Replay(NamedTuple):
    """For each response, strength and axis."""

    marginal_kl: Tensor  # the sum, over its positions, of the KL of the next token's distribution
    # [..., values]: how much likelier each value's generator is to write it than the base model.
    ratios: Tensor


@torch.no_grad()
def replay(head: Head, responses: Responses, strengths: Tensor, embeddings: Tensor) -> Replay:
    """Follow the generators along these responses. `strengths` is [strengths, axes]."""
    parts = [_replay(head, some, strengths, embeddings) for some in _in_parts(responses)]
    return Replay(*map(torch.cat, zip(*parts, strict=True)))


def misses(replayed: Replay, chances: Tensor) -> Tensor:
    """Each response's part in the share of misses, as [responses, strengths, axes].

    This is importance sampling on the responses that lack the value. It cannot see a generator
    fail in a way that the base model never writes, so it is a lower bound in practice.
    """
    has_value = chances.sum(0) > 0
    lacking = (1 - chances) * has_value
    return (replayed.ratios * lacking[:, None]).sum(-1) / has_value.sum(-1).clamp(min=1)


def _in_parts(responses: Responses) -> Iterator[Responses]:
    start = 0
    for first in range(0, len(responses.lengths), RESPONSES_AT_ONCE):
        some = slice(first, first + RESPONSES_AT_ONCE)
        positions = slice(start, start := start + int(responses.lengths[some].sum()))
        own = responses.tokens[positions], responses.lengths[some], responses.outlook.at(positions)
        yield Responses(*own, responses.chances[some])


def _replay(head: Head, responses: Responses, strengths: Tensor, embeddings: Tensor) -> Replay:
    device, lengths = embeddings.device, responses.lengths.to(embeddings.device)
    tokens, outlook = responses.tokens.to(device), responses.outlook.to(device)
    progress = Responses(tokens, lengths, outlook, responses.chances).progress(
        head.tally, outlook.candidates
    )
    starts, dial = lengths.cumsum(0) - lengths, strengths.to(device)[..., None, None]
    kl = torch.zeros(len(lengths), *strengths.shape, device=device)
    ratios = torch.ones(*kl.shape, head.has_value.shape[1], 1, device=device)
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
        ratios[going] *= tilting.taken(weights, option)
        belief[going] = tilting.updated(belief[going], weights, option)
    return Replay(kl.cpu(), ratios[..., 0].cpu())


def marginal_kls(head, responses, strengths, embeddings):
    return replay(head, responses, strengths, embeddings).marginal_kl


def strengths_within(most_kl, head, responses, embeddings):
    tried = 2.0 ** torch.arange(-3, 6)
    kls = marginal_kls(
        head, responses, tried[:, None].expand(-1, len(head.has_value)), embeddings
    ).mean(0)
    return tried[((kls <= most_kl).sum(0) - 1).clamp(min=0)].tolist()
