"""The head: for each candidate token, the chance that the finished response has each value.

That chance is all that steering needs. The base model's responses with the value z are exactly
those of p(token | prefix) * Q(z | prefix, token), normalised, as in FUDGE (Yang and Klein).
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.backbone.step_features import Outlook
from unbraid.model.guiding.tally import Progress, Tally

HIDDEN = 128
# The weight that a value's logit first gives to the tally's reading of it.
FIRST_TRUST = 5.0


class Head(nn.Module):
    """One hidden layer over a state and a token, shared by all axes.

    `sizes` has each axis's number of values. `tokens` are those that get a vector of their own,
    beside what the base model's embedding says of them.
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
        """The hidden layer's input from each token. `embeddings` is the base model's table."""
        distinct, inverse = tokens.long().unique(return_inverse=True)
        looked_up = nn.functional.layer_norm(embeddings[distinct].float(), embeddings.shape[1:])
        known = nn.functional.pad(self.tokens, (0, 1), value=-1)
        places = torch.searchsorted(self.tokens, distinct)
        own = self.of_token[places] * (known[places] == distinct)[:, None]
        return nn.functional.embedding(inverse, self.of_embedding(looked_up) + own)

    def forward(self, states: Tensor, token_vectors: Tensor, progress: Progress) -> Tensor:
        """Logits as [positions, candidates, axes, values], from standardised states."""
        before, after = self.tally.readings(progress)
        so_far = torch.cat([before.flatten(1), progress.length[:, None].log1p() - 3], 1)
        context = self.of_state(states) + self.of_progress(so_far)
        gate = 1 + self.interaction(context)
        hidden = nn.functional.gelu(context[:, None] + gate[:, None] * token_vectors)
        logits: Tensor = self.output(hidden) + self.trust(hidden) * after.flatten(2)
        return torch.unflatten(logits, 2, self.has_value.shape).masked_fill(~self.has_value, -1e4)

    def chances(self, outlook: Outlook, progress: Progress, embeddings: Tensor) -> Tensor:
        """Q as [positions, options, axes, values]. The options are those of `option_shares`."""
        vectors = self.token_vectors(outlook.candidates, embeddings)
        chances = over_values(self(self.standardised(outlook.states), vectors, progress))
        unlikely = chances[:, chances.shape[1] // 2 :].mean(1, keepdim=True)
        return torch.cat([chances, unlikely], 1)


def embedding_table(model: PreTrainedModel) -> Tensor:
    return cast(Tensor, model.get_input_embeddings().weight).detach()


def over_values(logits: Tensor) -> Tensor:
    """A softmax over the last dimension. torch's own is slow over one as short as this."""
    return logits.movedim(-1, 0).softmax(0).movedim(0, -1)


def option_shares(outlook: Outlook) -> Tensor:
    """The base model's chance of each candidate, and last of all other tokens together.

    Those others are taken to lead where the less likely half of the candidates do.
    """
    shares = outlook.log_probs.exp()
    return torch.cat([shares, (1 - shares.sum(1, keepdim=True)).clamp(min=0)], 1)


def option_of(tokens: Tensor, outlook: Outlook) -> Tensor:
    """Which option each position's token is."""
    matches = nn.functional.pad(outlook.candidates == tokens[:, None], (0, 1), value=True)
    return matches.int().argmax(1)
