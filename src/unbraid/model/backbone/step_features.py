"""What a guide reads of the frozen model at a decoding step. All of it comes from the logits.

The logits are a linear image of the last hidden state, so some of them can stand in for it. A guide
therefore needs no hooks into the model, and runs in any engine that takes a logits processor.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# Changing either constant would break stored heads.
PROBES, CANDIDATES = 1024, 48
# A logit counts as at most this far below the greatest, since a model may mask tokens with -inf.
LOGIT_RANGE = 100


class StepFeatures(NamedTuple):
    """The head's input at some decoding steps. Every tensor has a row for each position."""

    states: Tensor  # [positions, probes]: the centred logits of evenly spaced tokens, in float16
    candidates: Tensor  # [positions, candidates]: the likeliest tokens, the likeliest first
    log_probs: Tensor  # [positions, candidates]

    @classmethod
    def of(cls, log_probs: Tensor) -> "StepFeatures":
        """Build the features from all tokens' log-probabilities: [positions, vocabulary]."""
        vocabulary = log_probs.shape[1]
        top = log_probs.topk(min(CANDIDATES, vocabulary))
        probes = log_probs[:, :: max(1, vocabulary // PROBES)][:, :PROBES].clamp(min=-LOGIT_RANGE)
        return cls((probes - probes.mean(1, keepdim=True)).half(), top.indices.int(), top.values)

    @classmethod
    def joined(cls, parts: Sequence["StepFeatures"]) -> "StepFeatures":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def at(self, positions: Tensor | slice | list[int]) -> "StepFeatures":
        return StepFeatures(*(each[positions] for each in self))

    def to(self, device: torch.device | str) -> "StepFeatures":
        return StepFeatures(*(each.to(device) for each in self))

    def split(self, lengths: Sequence[int]) -> list["StepFeatures"]:
        parts = zip(*(each.split(list(lengths)) for each in self), strict=True)
        return [StepFeatures(*part) for part in parts]


def bytes_per_position(vocabulary: int) -> int:
    return 2 * min(PROBES, vocabulary) + 8 * min(CANDIDATES, vocabulary)
