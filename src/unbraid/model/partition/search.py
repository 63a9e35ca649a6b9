"""Search for the best split of one topic's responses, and for its number of codes.

Gradient steps cannot make large changes to a split, so `swaps`, `divisions` and `halved` propose
some. The first two rest on one fact: the difference between two strategies' responses to a prompt
points a similar way on all prompts. Which response has which strategy is then a sign for each
prompt, and the right signs make those differences agree most.
"""

from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from unbraid.model.partition.head import (
    best_codes,
    fit_heads,
    heads_from,
    mutual_information,
    penalised_information,
)
from unbraid.model.partition.responses import Responses, View
from unbraid.settings.schema import Assign

RESTARTS_KEPT = 2
MAX_ROUNDS = 4  # of undoing swaps
# One more code must add this many nats, measured on this held-out share of the prompts.
INFORMATION_PER_CODE, HELD_OUT_SHARE = 0.025, 0.15
# Signs are relaxed to unit vectors of this many dimensions, which have fewer local optima.
RELAXED_DIMENSIONS = 8
TURNS, ROUNDING_TURNS = 60, 5
# A swap on a smaller share of the prompts is left to the head.
MIN_SWAP = 0.01
CODES_DIVIDED = 3
POWER_STEPS = 15


def best_head(
    view: View, max_codes: int, settings: Assign, generator: torch.Generator
) -> tuple[Tensor, float]:
    """Add codes until two in a row gain too little. Return the head and held-out information."""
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

    On those features the right split scores best, but a random start seldom finds it. So the starts
    are heads fitted on the plain features, and divisions of `fewer`, a split with one code less.
    """
    heads, rich = fit_heads(view.plain, count, restarts, generator), view.rich
    starts = [best_codes(heads, view.plain, rank) for rank in range(min(restarts, RESTARTS_KEPT))]
    if fewer is None:
        fewer = best_codes(fit_heads(view.plain, count - 1, 1, generator), view.plain)
    starts += [*divisions(fewer, count - 1, rich, generator), halved(fewer, count - 1, rich)]
    return _without_swaps(heads_from(starts, count, rich)[..., :1], rich, generator)


def _without_swaps(head: Tensor, responses: Responses, generator: torch.Generator) -> Tensor:
    """Undo swaps for as long as that raises the objective."""
    for _ in range(MAX_ROUNDS):
        if not (splits := swaps(best_codes(head, responses), responses, generator)):
            break
        rival = heads_from(splits, head.shape[1], responses)[..., :1]
        if penalised_information(rival, responses) <= penalised_information(head, responses):
            break
        head = rival
    return head


def swaps(codes: Tensor, responses: Responses, generator: torch.Generator) -> list[Tensor]:
    """For each pair of codes that seem swapped on some prompts, propose the split without that.

    A head can give two strategies the codes 0 and 1 on one kind of prompt, and 1 and 0 on another,
    at almost no cost.
    """
    splits = []
    for first, second in combinations(codes.unique().tolist(), 2):
        is_flipped = _flipped(codes == first, codes == second, responses, generator)
        if responses.shares @ is_flipped.float() > MIN_SWAP * responses.prompt_count:
            splits.append(torch.where(is_flipped, first + second - codes, codes))
    return splits


def divisions(
    codes: Tensor, count: int, responses: Responses, generator: torch.Generator
) -> list[Tensor]:
    """Propose splits with a new code, `count`, taken from the codes that explain least."""
    cells = responses.prompts * count + codes
    zeros = torch.zeros(responses.prompt_count * count)
    within = responses.shares / zeros.index_add(0, cells, responses.shares)[cells]
    unexplained = codes.bincount(-responses.shares * within.log())
    # In each prompt, a code's likeliest response stands against its others.
    ranks = responses.shares + 1e-4 * torch.rand(len(codes), generator=generator)
    is_top = ranks == zeros.scatter_reduce(0, cells, ranks, "amax")[cells]
    splits = []
    for code in unexplained.argsort(descending=True)[:CODES_DIVIDED]:
        top, others = (codes == code) & is_top, (codes == code) & ~is_top
        is_moved = others ^ _flipped(top, others, responses, generator)
        splits.append(codes.masked_fill(is_moved, count))
    return splits


def halved(codes: Tensor, count: int, responses: Responses) -> Tensor:
    """Propose a split with a new code, `count`, cut from another along its widest direction.

    This suits responses that never repeat, and `divisions` suits those that do.
    """
    widest, beyond = -1.0, torch.zeros_like(codes, dtype=torch.bool)
    for code in codes.unique():
        rows = codes == code
        features, weights = responses.features[rows], responses.shares[rows, None]
        means, _ = _mean_of(rows, responses)
        residuals = (features - means[responses.prompts[rows]]) * weights**0.5
        direction = residuals[residuals.norm(dim=1).argmax()]
        for _ in range(POWER_STEPS):
            direction = normalize(residuals.T @ (residuals @ direction), dim=0)
        if (width := float((residuals @ direction).norm())) > widest:
            middle = (weights * features).sum(0) / weights.sum()
            widest, beyond = width, rows & ((responses.features - middle) @ direction > 0)
    return codes.masked_fill(beyond, count)


def _flipped(
    first: Tensor, second: Tensor, responses: Responses, generator: torch.Generator
) -> Tensor:
    """Mask the rows of these two sets that should change sides."""
    (mean_a, share_a), (mean_b, share_b) = (_mean_of(rows, responses) for rows in (first, second))
    weights = torch.minimum(share_a, share_b)
    has_both = weights[:, 0] > 0
    flips = torch.zeros_like(has_both)
    if has_both.sum() > 1:
        flips[has_both] = _signs((weights * (mean_a - mean_b))[has_both], generator) < 0
    return (first | second) & flips[responses.prompts]


def _mean_of(rows: Tensor, responses: Responses) -> tuple[Tensor, Tensor]:
    """Return, for each prompt, the mean features of these rows and their share of its samples."""
    shares = responses.prompt_means(rows[:, None].float())
    weighted = responses.shares[rows, None] * responses.features[rows]
    totals = torch.zeros(responses.prompt_count, weighted.shape[1])
    totals.index_add_(0, responses.prompts[rows], weighted)
    return totals / shares.clamp(1e-9), shares


def _signs(differences: Tensor, generator: torch.Generator) -> Tensor:
    """Find the signs s, most of them +1, that maximise the length of sum(s * differences)."""
    self_terms = differences.square().sum(1, keepdim=True)

    def pull(spins: Tensor) -> Tensor:
        """Return the direction of each prompt's spin that agrees best with the other prompts."""
        return normalize(differences @ (differences.T @ spins) - self_terms * spins)

    spins = normalize(torch.randn(len(differences), RELAXED_DIMENSIONS, generator=generator))
    for _ in range(TURNS):
        spins = normalize(pull(spins) + spins / 2)
    signs = (spins @ torch.linalg.svd(spins, full_matrices=False)[2][:1].T).sign()
    for _ in range(ROUNDING_TURNS):
        signs = pull(signs)
    result: Tensor = signs[:, 0] if signs.sum() >= 0 else -signs[:, 0]
    return result
