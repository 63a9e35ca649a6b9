"""The best split of one topic's responses, and into how many codes."""

import torch
from torch import Tensor

from unbraid.model.partition.head import (
    best_codes,
    fit_heads,
    heads_from,
    mutual_information,
    penalised_information,
)
from unbraid.model.partition.moves import divisions, halved, swaps
from unbraid.model.partition.responses import Responses
from unbraid.model.partition.views import View
from unbraid.settings.schema import Assign

RESTARTS_KEPT = 2
MAX_ROUNDS = 4  # of undoing swaps
# One more code must add so many nats, on this share of the prompts, which is held out.
INFORMATION_PER_CODE, HELD_OUT_SHARE = 0.025, 0.15


def best_head(
    view: View, max_codes: int, settings: Assign, generator: torch.Generator
) -> tuple[Tensor, float]:
    """Add codes until two in a row do not pay. Returns the head and its held-out information."""
    held_out = view.rich.some_prompts(HELD_OUT_SHARE, generator)
    fitted, unseen = view.rows(~held_out), view.rich.rows(held_out)
    codes = torch.zeros_like(fitted.rich.prompts)
    heads, information, best = {}, {}, 2
    for count in range(2, max_codes + 1):
        heads[count] = head_with(count, fitted, settings["restarts"], generator, codes)
        information[count] = float(mutual_information(heads[count], unseen))
        codes = best_codes(heads[count], fitted.rich)
        best = max(information, key=lambda size: information[size] - INFORMATION_PER_CODE * size)
        if count >= best + 2:
            break
    everywhere = heads_from([best_codes(heads[best], view.rich)], best, view.rich)
    return _without_swaps(everywhere, view.rich, generator), information[best]


def head_with(
    count: int, view: View, restarts: int, generator: torch.Generator, fewer: Tensor | None = None
) -> Tensor:
    """Fit a head with `count` codes on the rich features.

    Those make the right split the best one, but a random start seldom finds it in them. So the
    starts are random heads on the plain features, and divisions of a split with one code `fewer`.
    """
    heads, rich = fit_heads(view.plain, count, restarts, generator), view.rich
    starts = [best_codes(heads, view.plain, rank) for rank in range(min(restarts, RESTARTS_KEPT))]
    if fewer is None:
        fewer = best_codes(fit_heads(view.plain, count - 1, 1, generator), view.plain)
    starts += [*divisions(fewer, count - 1, rich, generator), halved(fewer, count - 1, rich)]
    return _without_swaps(heads_from(starts, count, rich)[..., :1], rich, generator)


def _without_swaps(head: Tensor, responses: Responses, generator: torch.Generator) -> Tensor:
    """Undo swaps while that raises what fitting maximises."""
    for _ in range(MAX_ROUNDS):
        if not (splits := swaps(best_codes(head, responses), responses, generator)):
            break
        rival = heads_from(splits, head.shape[1], responses)[..., :1]
        if penalised_information(rival, responses) <= penalised_information(head, responses):
            break
        head = rival
    return head
