"""The tally: a fast stand-in for the axes' readers, which scores a response as if it ended here.

A reader takes whole texts, and may be a user's slow function. The tally is a sparse logistic
regression on token unigrams and bigrams, fitted to the reader's values, so it can score every
candidate token at once. It tells the head what the response has already done.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

# A feature's key is previous * BASE + token. A unigram has ANY_TOKEN as its previous token, and the
# first token's bigram has NO_TOKEN.
BASE = 2**24
ANY_TOKEN, NO_TOKEN = -2, -1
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

    def along(self, response: Tensor, positions: Tensor, candidates: Tensor) -> Progress:
        """Compute the state before some tokens of one response. `candidates` has a row for each."""
        response = response.long()
        previous = nn.functional.pad(response[:-1], (1, 0), value=NO_TOKEN)
        every = torch.arange(len(response), device=response.device)
        own = self.features_of(previous, response[:, None])[:, 0] % (len(self.keys) + 1)
        first = every.new_full((len(self.keys) + 1,), len(response))
        first.scatter_reduce_(0, own.flatten(), every.repeat_interleave(2), "amin")

        def rows_of(at: Tensor, tokens: Tensor) -> Tensor:
            features = self.features_of(previous[at], tokens)
            return self.as_rows(features, first[features] < at[:, None, None]).int()

        gains = self.gains(rows_of(every, response[:, None]))[:, 0]
        return Progress(
            (gains.cumsum(0) - gains)[positions], positions, rows_of(positions, candidates)
        )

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
    """The tally's state for responses that are being generated, each of which has a slot."""

    def __init__(self, tally: Tally, slots: int) -> None:
        self._tally, device = tally, tally.keys.device
        self._sums = torch.zeros(slots, tally.biases.numel(), device=device)
        self.lengths = torch.zeros(slots, dtype=torch.long, device=device)
        self._previous = torch.full((slots,), NO_TOKEN, device=device)
        self._has = torch.zeros(slots, len(tally.keys) + 1, dtype=torch.bool, device=device)

    @property
    def state(self) -> list[Tensor]:
        return [self._sums, self.lengths, self._previous, self._has]

    def start(self, slots: Tensor) -> None:
        for each in self.state:
            each.index_fill_(0, slots, NO_TOKEN if each is self._previous else 0)

    def progress(self, slots: Tensor, candidates: Tensor) -> Progress:
        features = self._tally.features_of(self._previous[slots], candidates)
        rows = self._tally.as_rows(features, self._has[slots[:, None, None], features])
        return Progress(self._sums[slots], self.lengths[slots], rows)

    def follow(self, slots: Tensor, tokens: Tensor) -> None:
        self._sums[slots] += self._tally.gains(self.progress(slots, tokens[:, None]).features)[:, 0]
        features = self._tally.features_of(self._previous[slots], tokens[:, None])[:, 0]
        self._has[slots[:, None], features] = torch.ones_like(features, dtype=torch.bool)
        self._previous[slots] = tokens
        self.lengths[slots] += 1
