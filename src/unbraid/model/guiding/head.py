"""The guide's head: for each candidate token, the probability of each final value.

Call that Q(z | prefix, token). The base model's responses that have the value z are distributed as
p(token | prefix) * Q(z | prefix, token), normalised, as in FUDGE (Yang and Klein).
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.guiding.tally import Progress, Tally

HEAD_FILE = "head.safetensors"
EARLIER_HEAD = (
    "This guide is from release 0.5, and reads hidden states that vLLM does not show. To fit one "
    "that vLLM can run, delete the run's states/ and jobs/guided/, and run it again."
)
HIDDEN = 128
# The initial weight of the tally's prediction in a value's logit.
FIRST_TRUST = 5.0


class Head(nn.Module):
    """An MLP with one hidden layer over a step's state and a candidate token, shared by all axes.

    A state is a step's probed logits, followed by their mean over the response so far. The mean
    recalls what the response has been doing, which the logits of one step do not.
    `sizes` has each axis's number of values, and `token_vectors` a row for each token.
    """

    reads_hidden_states = False  # as the heads of release 0.5 do

    def __init__(
        self, tally: Tally, sizes: Sequence[int], token_vectors: Tensor, state_width: int
    ) -> None:
        super().__init__()
        self.tally, self.token_vectors = tally, nn.Buffer(token_vectors)
        has_value = torch.arange(max(sizes)) < torch.tensor(list(sizes))[:, None]
        self.has_value = nn.Buffer(has_value, persistent=False)
        outputs = has_value.numel()
        self.of_state = nn.Linear(state_width, HIDDEN)
        self.of_progress = nn.Linear(outputs + 1, HIDDEN, bias=False)
        self.interaction = nn.Linear(HIDDEN, HIDDEN)
        self.output, self.trust = nn.Linear(HIDDEN, outputs), nn.Linear(HIDDEN, outputs)
        for layer in (self.output, self.trust):
            nn.init.zeros_(layer.weight)
        nn.init.constant_(self.trust.bias, FIRST_TRUST)

    @classmethod
    def of_weights(cls, stored: Mapping[str, Tensor], sizes: Sequence[int]) -> "Head":
        """Build a head from its `state_dict`."""
        tally = Tally(*(stored[f"tally.{e}"] for e in ("keys", "weights", "biases", "is_rate")))
        head = cls(tally, sizes, stored["token_vectors"], stored["of_state.weight"].shape[1])
        head.load_state_dict(stored)
        return head.requires_grad_(False)

    def inputs(self, states: Tensor, positions: Tensor) -> Tensor:
        """Turn the states at some positions of one response into what `forward` takes."""
        return (
            states
            if self.reads_hidden_states
            else with_history(states, positions.to(states.device))
        )

    def forward(self, states: Tensor, token_vectors: Tensor, progress: Progress) -> Tensor:
        """Compute logits: [positions, candidates, axes, values]."""
        before, after = self.tally.readings(progress)
        so_far = torch.cat([before.flatten(1), progress.length[:, None].log1p() - 3], 1)
        context = self.of_state(states.float()) + self.of_progress(so_far)
        gate = 1 + self.interaction(context)
        hidden = nn.functional.gelu(context[:, None] + gate[:, None] * token_vectors)
        logits: Tensor = self.output(hidden) + self.trust(hidden) * after.flatten(2)
        return torch.unflatten(logits, 2, self.has_value.shape).masked_fill(~self.has_value, -1e4)

    def chances(self, features: StepFeatures, progress: Progress) -> Tensor:
        """Compute Q: [positions, options, axes, values].

        The *options* are the candidates, and last all other tokens together. Those other tokens get
        the mean prediction of the less likely half of the candidates.
        """
        vectors = nn.functional.embedding(features.candidates, self.token_vectors)
        chances = softmax_over_values(self(features.states, vectors, progress))
        unlikely = chances[:, chances.shape[1] // 2 :].mean(1, keepdim=True)
        return torch.cat([chances, unlikely], 1)


def with_history(states: Tensor, positions: Tensor) -> Tensor:
    """Append the running mean to one response's states. Each stands for the gap before it too."""
    gaps = positions.diff(prepend=positions.new_full((1,), -1))[:, None]
    return torch.cat([states.float(), (gaps * states.float()).cumsum(0) / gaps.cumsum(0)], 1)


def head_sizes(sizes: Mapping[str, Sequence[int]]) -> list[int]:
    """List the sizes of the head's axes: every group's axes, and last one that tells the group."""
    return [*(size for own in sizes.values() for size in own), len(sizes)]


def softmax_over_values(logits: Tensor) -> Tensor:
    """Take a softmax over the last dimension. torch's own is slow when that one is short."""
    return logits.movedim(-1, 0).softmax(0).movedim(0, -1)


def option_shares(features: StepFeatures) -> Tensor:
    """Return the base model's probability of each candidate, and last of all other tokens."""
    shares = features.log_probs.exp()
    return torch.cat([shares, (1 - shares.sum(1, keepdim=True)).clamp(min=0)], 1)


def option_of(tokens: Tensor, candidates: Tensor) -> Tensor:
    """Return the index of each position's token among its options."""
    matches = nn.functional.pad(candidates == tokens[:, None], (0, 1), value=True)
    return matches.int().argmax(1)
