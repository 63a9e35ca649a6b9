"""From the head's chances to the generator's next token, under one dial.

Following Q exactly gives the asked value every time, but the head changes its mind as a response
unfolds, and each such correction moves the mixture of the generators away from the base model. So
the generator carries a *belief*: how likely each value is to have been asked for, given the text
so far. Where the belief in a value is above the head's chance for it, closing the gap costs
`marginal_kl`, and leaving it costs misses. The *strength* is the price of a miss, in nats. At 0
the mixture is the base model, and the generators still steer as far as that allows.
"""

import torch
from torch import Tensor

# The head is never taken to be surer than this. It bounds how far a token can be promoted.
LEAST_CHANCE = 1e-4
LEAST_ROUTED = 1e-3  # likewise the router, in the price of a miss
# The head overrates small chances, so a generator that followed it exactly would put a rare choice
# off until too late. Its weights are therefore raised to a power: one and USUAL, and up to RARE
# more as the chance falls below about 1 / RARITY. These were chosen on MBPP's validation prompts.
USUAL, RARE, RARITY = 0.3, 2.5, 16
FULL_POWER_FROM = 0.25  # a strength; below it, the power falls to one


def weights(
    chances: Tensor, shares: Tensor, belief: Tensor, router: Tensor, strength: Tensor
) -> Tensor:
    """For each value, the generator's probability of each option over the base model's.

    `chances` and the result are [..., values, options], and `shares` is [..., 1, options]. The
    `belief` and the `router` are [..., values, 1], and `strength` is [..., 1, 1].
    """
    chances = chances.clamp(min=LEAST_CHANCE)
    chance = (shares * chances).sum(-1, keepdim=True)
    # Every value is asked for equally often, so a rare value's misses weigh more.
    price = strength / router.clamp(min=LEAST_ROUTED)
    # The share m of the value at which KL(chance || m) rises as fast as the misses' price falls.
    # The two forms are equal, and each is the precise one on its side.
    root = ((price - 1).square() + 4 * price * chance).sqrt()
    worthwhile = torch.where(
        price > 1, (price - 1 + root) / (2 * price), 2 * chance / (1 - price + root)
    )
    obeyed, towards = (worthwhile / belief.clamp(min=1e-9)).clamp(max=1), chances / chance
    # What is not obeyed goes to the values that the mixture would else lack.
    lack = (chance - belief).clamp(min=1e-9)
    elsewhere = (lack * towards).sum(-2, keepdim=True) / lack.sum(-2, keepdim=True)
    more = USUAL + RARE * (1 - chance).clamp(min=0) ** RARITY
    sharpened = towards ** (1 + more * (strength / FULL_POWER_FROM).clamp(max=1))
    sharpened = sharpened / (shares * sharpened).sum(-1, keepdim=True)
    return obeyed * sharpened + (1 - obeyed) * elsewhere


def updated(belief: Tensor, weights: Tensor, option: Tensor) -> Tensor:
    """The belief by Bayes' rule, once the `option` of each row was taken."""
    joint = belief * taken(weights, option)
    return joint / joint.sum(-2, keepdim=True)


def taken(weights: Tensor, option: Tensor) -> Tensor:
    """Each row's weights of its own option, with a last dimension of one."""
    return torch.take_along_dim(weights, option.view(-1, *[1] * (weights.ndim - 1)), -1)
