"""The tally: a fast stand-in for the axes' readers, which scores a response as if it ended here.

A reader takes whole texts, and may be a user's slow function. The tally is a sparse logistic
regression on token unigrams and bigrams, fitted to the reader's values, so it can score every
candidate token at once. It tells the head what the response has already done.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

# A feature's key is previous * BASE + token. A unigram has ANY_TOKEN as its previous token, and the
# first token's bigram has NO_TOKEN.
BASE = 2**24
ANY_TOKEN, NO_TOKEN = -2, -1
LEAST_RESPONSES = 3  # a feature is kept if this many responses have it
INVERSE_PENALTY = 3.0
# A rate is a count per hundred tokens. This is added to the length, to damp short prefixes.
EXTRA_TOKENS = 20


class Progress(NamedTuple):
    """The tally's state after a prefix of each of some responses."""

    sums: Tensor  # [responses, axes * values]: the summed weights of the features so far
    length: Tensor  # [responses]
    # Row indices of each candidate's unigram and bigram weights: [responses, candidates, 2].
    features: Tensor

    def at(self, responses: Tensor | slice) -> "Progress":
        return Progress(*(each[responses] for each in self))


class Tally(nn.Module):
    keys: Tensor  # [features], sorted
    weights: Tensor  # [features, axes, values]
    biases: Tensor  # [axes, values]
    is_rate: Tensor  # [axes]: whether a feature counts every time that it occurs, or only once

    def __init__(self, keys: Tensor, weights: Tensor, biases: Tensor, is_rate: Tensor) -> None:
        super().__init__()
        self.keys, self.weights = nn.Buffer(keys), nn.Buffer(weights)
        self.biases, self.is_rate = nn.Buffer(biases), nn.Buffer(is_rate)
        # The weight rows: for features' first occurrences, for their repeats, and for no feature.
        rows = [weights, weights * is_rate[:, None], biases.new_zeros(1, *biases.shape)]
        self._rows = nn.Buffer(torch.cat(rows).flatten(1), persistent=False)

    @classmethod
    def fit(
        cls, responses: Sequence[list[int]], chances: Tensor, is_rate: Sequence[bool]
    ) -> "Tally":
        """Fit to the readers' `chances`: [responses, axes, values], 0 where there is no value."""
        keys, counts = _counted(responses)
        lengths = np.array(list(map(len, responses)))
        rates = csr_array(counts * (100 / (lengths + EXTRA_TOKENS))[:, None])
        weights, biases = torch.zeros(len(keys), *chances.shape[1:]), torch.zeros(chances.shape[1:])
        for axis, own in enumerate(chances.unbind(1)):
            known = np.flatnonzero(own.any(1).numpy())
            table, values = (rates if is_rate[axis] else counts.sign())[known], own[known].argmax(1)
            seen = values.unique().tolist()
            # With two values, one regression is enough: the first is the absence of the second.
            for value in seen[1:] if len(seen) <= 2 or not len(keys) else seen:
                linear = LogisticRegression(
                    C=INVERSE_PENALTY, l1_ratio=1, solver="liblinear", tol=0.01, random_state=0
                )
                if len(keys):
                    linear.fit(table, (values == value).numpy())
                    weights[:, axis, value] = torch.tensor(linear.coef_[0])
                    biases[axis, value] = linear.intercept_[0]
            biases[axis, [v for v in range(own.shape[1]) if v not in seen]] = -30
        is_used = weights.flatten(1).any(1)
        return cls(keys[is_used], weights[is_used], biases, torch.tensor(list(is_rate)))

    def features_of(self, previous: Tensor, tokens: Tensor) -> Tensor:
        """Look up each token's unigram and bigram: [..., candidates, 2], with -1 if unknown."""
        keys = torch.stack(
            [ANY_TOKEN * BASE + tokens.long(), previous[..., None] * BASE + tokens], -1
        )
        known = nn.functional.pad(self.keys, (0, 1), value=BASE**2)
        positions = torch.searchsorted(known, keys)
        return torch.where(known[positions] == keys, positions, -1)

    def as_rows(self, features: Tensor, is_repeated: Tensor) -> Tensor:
        return torch.where(
            features < 0, 2 * len(self.keys), features + len(self.keys) * is_repeated
        )

    def gains(self, rows: Tensor) -> Tensor:
        """Return what tokens add to the sums, given their weight rows: [..., 2]."""
        summed = nn.functional.embedding_bag(rows.reshape(-1, 2).long(), self._rows, mode="sum")
        return summed.view(*rows.shape[:-1], -1)

    def along(self, response: Tensor, candidates: Tensor) -> Progress:
        """Compute the state before each token of one response. `candidates` has a row for each."""
        previous = nn.functional.pad(response[:-1], (1, 0), value=NO_TOKEN)
        positions = torch.arange(len(response), device=response.device)
        own = self.features_of(previous, response[:, None])[:, 0] % (len(self.keys) + 1)
        first = positions.new_full((len(self.keys) + 1,), len(response))
        first.scatter_reduce_(0, own.flatten(), positions.repeat_interleave(2), "amin")

        def rows_of(tokens: Tensor) -> Tensor:
            features = self.features_of(previous, tokens)
            return self.as_rows(features, first[features] < positions[:, None, None]).int()

        gains = self.gains(rows_of(response[:, None]))[:, 0]
        return Progress(gains.cumsum(0) - gains, positions, rows_of(candidates))

    def readings(self, progress: Progress) -> tuple[Tensor, Tensor]:
        """Predict each value as if the response ended now, and as if it ended after each candidate.

        The results are [responses, axes, values] and [responses, candidates, axes, values].
        """

        def read(sums: Tensor, length: Tensor) -> Tensor:
            scale = torch.where(self.is_rate, 100 / (length[..., None] + EXTRA_TOKENS), 1)
            logits: Tensor = sums.unflatten(-1, self.biases.shape) * scale[..., None] + self.biases
            return logits.sigmoid()

        after = progress.sums[:, None] + self.gains(progress.features)
        return read(progress.sums, progress.length), read(after, progress.length[:, None] + 1)


class RunningTally:
    """The tally's state for responses that are being generated, which are identified by index."""

    def __init__(self, tally: Tally, count: int) -> None:
        self._tally, device = tally, tally.keys.device
        self._sums = torch.zeros(count, tally.biases.numel(), device=device)
        self._lengths = torch.zeros(count, dtype=torch.long, device=device)
        self._previous = torch.full((count,), NO_TOKEN, device=device)
        self._has = torch.zeros(count, len(tally.keys) + 1, dtype=torch.bool, device=device)

    def progress(self, responses: Tensor, candidates: Tensor) -> Progress:
        features = self._tally.features_of(self._previous[responses], candidates)
        rows = self._tally.as_rows(features, self._has[responses[:, None, None], features])
        return Progress(self._sums[responses], self._lengths[responses], rows)

    def follow(self, responses: Tensor, tokens: Tensor) -> None:
        self._sums[responses] += self._tally.gains(
            self.progress(responses, tokens[:, None]).features
        )[:, 0]
        features = self._tally.features_of(self._previous[responses], tokens[:, None])
        self._has[responses[:, None], features[:, 0]] = True
        self._previous[responses] = tokens
        self._lengths[responses] += 1


def _counted(responses: Sequence[list[int]]) -> tuple[Tensor, csr_array]:
    """Return the keys of the common features, and each response's counts of them."""
    tokens = np.concatenate([np.array(each) for each in responses])
    previous = np.concatenate([np.array([NO_TOKEN, *each[:-1]]) for each in responses])
    rows = np.repeat(np.arange(len(responses)), list(map(len, responses)))
    every = np.append(ANY_TOKEN * BASE + tokens, previous * BASE + tokens)
    keys, columns = np.unique(every, return_inverse=True)
    cells = np.tile(rows, 2).astype(np.int32), columns.astype(np.int32)
    counts = csr_array((np.ones(len(every)), cells))
    is_common = counts.sign().sum(0) >= LEAST_RESPONSES
    return torch.tensor(keys[is_common]), counts[:, is_common]
