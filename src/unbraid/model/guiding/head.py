"""The guide's head: for each candidate token, the probability of each final value.

Call that Q(z | prefix, token). The base model's responses that have the value z are distributed as
p(token | prefix) * Q(z | prefix, token), normalised, as in FUDGE (Yang and Klein).
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.guiding.tally import Progress, Tally

HIDDEN = 128
# The initial weight of the tally's prediction in a value's logit.
FIRST_TRUST = 5.0


class Head(nn.Module):
    """An MLP with one hidden layer over a hidden state and a candidate token, shared by all axes.

    `sizes` has each axis's number of values. Every token is represented by the base model's
    embedding, and those in `tokens` also get a learned vector.
    """

    def __init__(
        self, tally: Tally, sizes: Sequence[int], tokens: Tensor, state_width: int, token_width: int
    ) -> None:
        super().__init__()
        self.tally, self.tokens = tally, nn.Buffer(tokens)
        has_value = torch.arange(max(sizes)) < torch.tensor(list(sizes))[:, None]
        self.has_value = nn.Buffer(has_value, persistent=False)
        self.mean = nn.Buffer(torch.zeros(state_width))
        self.scale = nn.Buffer(torch.ones(state_width))
        outputs = has_value.numel()
        self.of_state = nn.Linear(state_width, HIDDEN)
        self.of_progress = nn.Linear(outputs + 1, HIDDEN, bias=False)
        self.of_embedding = nn.Linear(token_width, HIDDEN, bias=False)
        self.of_token = nn.Parameter(torch.zeros(len(tokens) + 1, HIDDEN))
        self.interaction = nn.Linear(HIDDEN, HIDDEN)
        self.output, self.trust = nn.Linear(HIDDEN, outputs), nn.Linear(HIDDEN, outputs)
        for layer in (self.output, self.trust):
            nn.init.zeros_(layer.weight)
        nn.init.constant_(self.trust.bias, FIRST_TRUST)

    def standardised(self, states: Tensor) -> Tensor:
        return (states.float() - self.mean) / self.scale

    def token_vectors(self, tokens: Tensor, embeddings: Tensor) -> Tensor:
        """Embed tokens for the hidden layer. `embeddings` is the base model's embedding table."""
        distinct, inverse = tokens.long().unique(return_inverse=True)
        looked_up = nn.functional.layer_norm(embeddings[distinct].float(), embeddings.shape[1:])
        known = nn.functional.pad(self.tokens, (0, 1), value=-1)
        indices = torch.searchsorted(self.tokens, distinct)
        own = self.of_token[indices] * (known[indices] == distinct)[:, None]
        return nn.functional.embedding(inverse, self.of_embedding(looked_up) + own)

    def forward(self, states: Tensor, token_vectors: Tensor, progress: Progress) -> Tensor:
        """Compute logits, [positions, candidates, axes, values], from standardised states."""
        before, after = self.tally.readings(progress)
        so_far = torch.cat([before.flatten(1), progress.length[:, None].log1p() - 3], 1)
        context = self.of_state(states) + self.of_progress(so_far)
        gate = 1 + self.interaction(context)
        hidden = nn.functional.gelu(context[:, None] + gate[:, None] * token_vectors)
        logits: Tensor = self.output(hidden) + self.trust(hidden) * after.flatten(2)
        return torch.unflatten(logits, 2, self.has_value.shape).masked_fill(~self.has_value, -1e4)

    def chances(self, features: StepFeatures, progress: Progress, embeddings: Tensor) -> Tensor:
        """Compute Q: [positions, options, axes, values].

        The *options* are the candidates, and last all other tokens together. Those other tokens get
        the mean prediction of the less likely half of the candidates.
        """
        vectors = self.token_vectors(features.candidates, embeddings)
        chances = softmax_over_values(self(self.standardised(features.states), vectors, progress))
        unlikely = chances[:, chances.shape[1] // 2 :].mean(1, keepdim=True)
        return torch.cat([chances, unlikely], 1)


def embedding_table(model: PreTrainedModel) -> Tensor:
    return cast(Tensor, model.get_input_embeddings().weight).detach()


def softmax_over_values(logits: Tensor) -> Tensor:
    """Take a softmax over the last dimension. torch's own is slow when that one is short."""
    return logits.movedim(-1, 0).softmax(0).movedim(0, -1)


def option_shares(features: StepFeatures) -> Tensor:
    """Return the base model's probability of each candidate, and last of all other tokens."""
    shares = features.log_probs.exp()
    return torch.cat([shares, (1 - shares.sum(1, keepdim=True)).clamp(min=0)], 1)


def option_of(tokens: Tensor, features: StepFeatures) -> Tensor:
    """Return the index of each position's token among its options."""
    matches = nn.functional.pad(features.candidates == tokens[:, None], (0, 1), value=True)
    return matches.int().argmax(1)
