"""The categorical latent: a few codes for each group, so that sums over z are exact."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.batches import Batch
from unbraid.model.factorization import Factorization, zero_linear
from unbraid.prompts.groups import UNGROUPED
from unbraid.tables import Row

# Enough to tell the codes apart, and too little to move the generator off the base model.
STARTING_NOISE = 0.05


class CategoricalFactorization(Factorization):
    """A z is a pair of integers: the group's place in `codes`, and a code of that group."""

    def __init__(
        self, base: PreTrainedModel, codes: Mapping[str, int], lora_rank: int, lora_alpha: int
    ) -> None:
        super().__init__(base, lora_rank, lora_alpha)
        self.codes = dict(codes)
        counts = torch.tensor(list(codes.values()))
        most = int(counts.max())
        self.in_use = nn.Buffer(torch.arange(most) < counts[:, None], persistent=False)
        self.router = zero_linear(self.width, len(codes) * most)
        self.group_reader = zero_linear(self.width, len(codes))
        self.latent = nn.Parameter(STARTING_NOISE * torch.randn(len(codes), most, self.width))
        self.to(base.device).eval()

    def route(self, batch: Batch, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """log r(z|x) within each row's group, and the log-probability of each group.

        The second lets a stored model tell a prompt's group. It never moves the adapter.
        `states` is the router's input, where it is at hand.
        """
        states = self.router_input(batch) if states is None else states
        logits = self.router(states).view(-1, *self.in_use.shape)[range(len(states)), batch.groups]
        log_router = logits.masked_fill(~self.in_use[batch.groups], -torch.inf).log_softmax(1)
        return log_router, self.group_reader(states.detach()).log_softmax(1)

    def losses_by_code(self, batch: Batch, wanted: Tensor | None = None) -> Tensor:
        """-log g under each code, as [codes, rows, positions].

        It is 0 outside `wanted`, which is [rows, codes] and by default all of each row's group.
        """
        wanted = self.in_use[batch.groups] if wanted is None else wanted
        losses = batch.surprisal.new_zeros(self.in_use.shape[1], *batch.ids.shape)
        rows, codes = torch.where(wanted)
        some = batch.select(rows)
        losses[codes, rows] = self.token_losses(some, pair(some.groups, codes))
        return losses

    def place_of(self, group: str) -> int:
        return 0 if UNGROUPED in self.codes else list(self.codes).index(group)

    def unit_shift(self, z: Tensor) -> Tensor:
        return self.latent[z[..., 0], z[..., 1]]

    def columns(self, z: Tensor) -> Row:
        return {"code": int(z[1])}


def pair(groups: Tensor, codes: Tensor | int) -> Tensor:
    return torch.stack([groups, torch.zeros_like(groups) + codes], dim=-1)


def categorical_kl(q: Tensor, log_router: Tensor) -> Tensor:
    return (torch.xlogy(q, q) - q * log_router.masked_fill(q == 0, 0)).sum(-1)
