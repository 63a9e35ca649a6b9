"""Fit the tally to the values that the axes' readers gave some responses."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from unbraid.model.guiding.tally import ANY_TOKEN, BASE, EXTRA_TOKENS, NO_TOKEN, Tally

LEAST_RESPONSES = 3  # a feature is kept if this many responses have it
INVERSE_PENALTY = 3.0
# The regression holds all its responses' counts in memory, so it takes only this many tokens.
MOST_TOKENS = 8_000_000


def fit_tally(responses: Sequence[Tensor], chances: Tensor, is_rate: Sequence[bool]) -> Tally:
    """Fit to the readers' `chances`: [responses, axes, values], 0 where there is no value."""
    count = max(1, sum(total <= MOST_TOKENS for total in accumulate(map(len, responses))))
    responses, chances = responses[:count], chances[:count]
    keys, counts = _counted(responses)
    lengths = np.array(list(map(len, responses)))
    rates = csr_array(counts * (100 / (lengths + EXTRA_TOKENS))[:, None]) if any(is_rate) else None
    weights, biases = torch.zeros(len(keys), *chances.shape[1:]), torch.zeros(chances.shape[1:])
    for axis, own in enumerate(chances.unbind(1)):
        known = np.flatnonzero(own.any(1).numpy())
        table = (rates if rates is not None and is_rate[axis] else counts.sign())[known]
        values = own[known].argmax(1)
        seen = values.unique().tolist()
        # With two values, one regression is enough: the first is the absence of the second.
        for value in [] if not len(keys) else seen[1:] if len(seen) <= 2 else seen:
            linear = LogisticRegression(
                C=INVERSE_PENALTY, l1_ratio=1, solver="liblinear", tol=0.01, random_state=0
            )
            linear.fit(table, (values == value).numpy())
            weights[:, axis, value] = torch.tensor(linear.coef_[0])
            biases[axis, value] = linear.intercept_[0]
        biases[axis, [v for v in range(own.shape[1]) if v not in seen]] = -30
    is_used = weights.flatten(1).any(1)
    return Tally(keys[is_used], weights[is_used], biases, torch.tensor(list(is_rate)))


def _counted(responses: Sequence[Tensor]) -> tuple[Tensor, csr_array]:
    """Return the keys of the common features, and each response's counts of them."""
    own_keys, own_counts = [], []
    for response in responses:
        tokens = response.long().numpy()
        previous = np.append(NO_TOKEN, tokens[:-1])
        every = np.append(ANY_TOKEN * BASE + tokens, previous * BASE + tokens)
        distinct, times = np.unique(every, return_counts=True)
        own_keys.append(distinct)
        own_counts.append(times.astype(np.float32))
    keys, with_it = np.unique(np.concatenate(own_keys), return_counts=True)
    columns = np.concatenate([np.searchsorted(keys, e).astype(np.int32) for e in own_keys])
    starts = np.cumsum([0, *map(len, own_keys)], dtype=np.int32)
    counts = csr_array((np.concatenate(own_counts), columns, starts), (len(responses), len(keys)))
    is_common = with_it >= LEAST_RESPONSES
    return torch.tensor(keys[is_common]), counts[:, is_common]
