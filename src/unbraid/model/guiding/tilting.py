"""Turn the head's predictions into the generator's next-token weights, at a given strength.

Following Q exactly gives the requested value every time. But the head revises its predictions as a
response unfolds, and every revision moves the mixture of the generators away from the base model.
So the generator keeps a *belief*: the posterior over which value was requested, given the text so
far. Where the belief in a value exceeds the head's prediction, closing the gap costs `marginal_kl`,
and leaving it costs misses. The *strength* is the price of a miss, in nats. At 0 the mixture equals
the base model, and the generators still steer as far as that allows.
"""

import torch
from torch import Tensor

# The floor of the head's probabilities. It bounds how far a token can be promoted.
LEAST_CHANCE = 1e-4
LEAST_ROUTED = 1e-3  # the floor of the router's probabilities, in the price of a miss
# The head overestimates small probabilities, so following it exactly would put off a rare choice
# until too late. The weights are therefore raised to this power, which was tuned on validation
# prompts. A higher one magnifies the head's errors, and gets a value by writing nonsense.
POWER = 1.6
FULL_POWER_FROM = 0.25  # below this strength, the power falls linearly to 1


def weights(
    chances: Tensor, shares: Tensor, belief: Tensor, router: Tensor, strength: Tensor
) -> Tensor:
    """Return, for each value, the ratio of the generator's to the base model's probabilities.

    `chances` and the result are [..., values, options], and `shares` is [..., 1, options]. The
    `belief` and the `router` are [..., values, 1], and `strength` is [..., 1, 1].
    """
    chances = chances.clamp(min=LEAST_CHANCE)
    chance = (shares * chances).sum(-1, keepdim=True)
    # Every value is asked for equally often, so a rare value's misses weigh more.
    price = strength / router.clamp(min=LEAST_ROUTED)
    # Solve for the value's share m at which KL(chance || m) rises as fast as the cost of misses
    # falls. The two forms are equal, and each is numerically stable on its side.
    root = ((price - 1).square() + 4 * price * chance).sqrt()
    worthwhile = torch.where(
        price > 1, (price - 1 + root) / (2 * price), 2 * chance / (1 - price + root)
    )
    obeyed, towards = (worthwhile / belief.clamp(min=1e-9)).clamp(max=1), chances / chance
    # Give the remaining probability to the values that are under-represented in the mixture.
    lack = (chance - belief).clamp(min=1e-9)
    elsewhere = (lack * towards).sum(-2, keepdim=True) / lack.sum(-2, keepdim=True)
    sharpened = towards ** (1 + (POWER - 1) * (strength / FULL_POWER_FROM).clamp(max=1))
    sharpened = sharpened / (shares * sharpened).sum(-1, keepdim=True)
    return obeyed * sharpened + (1 - obeyed) * elsewhere


def updated(belief: Tensor, weights: Tensor, option: Tensor) -> Tensor:
    """Update the belief by Bayes' rule, given the `option` that each row took."""
    taken = torch.take_along_dim(weights, option.view(-1, *[1] * (weights.ndim - 1)), -1)
    joint = belief * taken
    return joint / joint.sum(-2, keepdim=True)
