"""The guide while it runs: it follows some responses, and reweights each one's next token.

Every engine uses this class. It needs only torch, and never waits for a GPU.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from unbraid.model.backbone.step_features import CANDIDATES, StepFeatures
from unbraid.model.guiding import tilting
from unbraid.model.guiding.head import Head, option_of, option_shares
from unbraid.model.guiding.tally import RunningTally

OPEN = -1  # in place of a value that is left to the model


class Asked(NamedTuple):
    """What some requests ask for. Every tensor is [requests, axes asked at once]."""

    axes: Tensor  # indices among the head's axes
    values: Tensor  # OPEN where a request asks for fewer axes than another
    strengths: Tensor

    def at(self, requests: Tensor) -> "Asked":
        return Asked(*(each[requests] for each in self))


class Guide:
    """The state of up to `slots` responses, each of which asks for up to `width` axes.

    `start` gives slots to new responses. At each step, `tilts` reweights their next tokens, and
    `follow` takes the tokens that were drawn. `tilts` may be repeated before that, and its last
    call counts. If a response asks for several axes, their weights multiply.
    """

    def __init__(self, head: Head, slots: int, width: int) -> None:
        self._head, self.tally = head, RunningTally(head.tally, slots)
        zeros, values = head.token_vectors.new_zeros, head.has_value.shape[1]
        candidates = min(CANDIDATES, len(head.token_vectors))
        indices = zeros(slots, width, dtype=torch.long)
        self._asked = Asked(indices, indices.clone(), zeros(slots, width))
        self._router, self._belief = zeros(slots, width, values, 1), zeros(slots, width, values, 1)
        probes = 0 if head.reads_hidden_states else head.of_state.in_features // 2
        self._means, self._steps = zeros(slots, probes), zeros(slots, 1)
        # What `follow` needs of the latest step.
        self._next_means = zeros(slots, probes)
        self._candidates = zeros(slots, candidates, dtype=torch.int32)
        self._weights = zeros(slots, width, values, candidates + 1)

    def start(self, slots: Tensor, asked: Asked) -> None:
        for ours, theirs in zip(self._asked, asked, strict=True):
            ours[slots] = theirs
        self._steps.index_fill_(0, slots, 0)
        self._means.index_fill_(0, slots, 0)
        self.tally.start(slots)

    def copy(self, source: int, target: int) -> None:
        """Put one slot's whole state in another."""
        so_far = self._means, self._steps, self._router, self._belief, *self.tally.state
        latest_step = self._next_means, self._candidates, self._weights
        for each in (*self._asked, *so_far, *latest_step):
            each[target] = each[source]

    def tilts(self, slots: Tensor, features: StepFeatures) -> Tensor:
        """Return what to add to the candidate tokens' logits: [slots, candidates]."""
        asked, progress = self._asked.at(slots), self.tally.progress(slots, features.candidates)
        rows = torch.arange(len(slots), device=slots.device)[:, None]
        if not self._head.reads_hidden_states:
            means = self._means[slots].lerp(features.states.float(), 1 / (self._steps[slots] + 1))
            self._next_means[slots] = means
            features = features._replace(states=torch.cat([features.states.float(), means], 1))
        # The shape is [slots, asked axes, values, options].
        chances = self._head.chances(features, progress).movedim(1, -1)[rows, asked.axes]
        shares = option_shares(features)[:, None, None]
        is_new = self._steps[slots, None, None] == 0
        expected = (shares * chances).sum(-1, keepdim=True)
        self._router[slots] = router = expected.where(is_new, self._router[slots])
        self._belief[slots] = belief = expected.where(is_new, self._belief[slots])
        weights = tilting.weights(chances, shares, belief, router, asked.strengths[..., None, None])
        self._candidates[slots], self._weights[slots] = features.candidates, weights
        values = asked.values[..., None]
        own = torch.take_along_dim(weights, values.clamp(min=0)[..., None], 2)[:, :, 0]
        logits = own.log().where(values != OPEN, 0).sum(1)
        return logits[:, :-1] - logits[:, -1:]

    def follow(self, slots: Tensor, tokens: Tensor) -> None:
        option = option_of(tokens, self._candidates[slots])
        self._belief[slots] = tilting.updated(self._belief[slots], self._weights[slots], option)
        self._means[slots] = self._next_means[slots]
        self._steps[slots] += 1
        self.tally.follow(slots, tokens)
