"""What every factorization has: a router and a generator, as two roles of one adapter."""

from abc import ABC, abstractmethod

import torch
from peft import PeftModel
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.adapters import unwrap, with_adapter
from unbraid.model.batches import Batch
from unbraid.model.logits import token_losses
from unbraid.model.passes import prompt_and_predicting_states, prompt_states
from unbraid.tables import Row


class Factorization(nn.Module, ABC):
    """The generator gets z as a shift of the last prompt token's embedding.

    The shift starts at zero, so the generator starts as the base model; and since no position is
    added, any engine that takes prompt embeddings can run it. The router reads the prompt as it is.
    """

    def __init__(self, base: PreTrainedModel, lora_rank: int, lora_alpha: int) -> None:
        super().__init__()
        some_tokens = torch.arange(min(1024, base.config.vocab_size), device=base.device)
        embeddings = base.get_input_embeddings()(some_tokens).detach().float()
        self.width: int = embeddings.shape[1]
        self.base = base
        self.generator = with_adapter(base, lora_rank, lora_alpha)
        # Shifts are in units of a typical embedding, so one learning rate suits many models.
        self.embedding_size = nn.Buffer(embeddings.square().mean().sqrt())

    @abstractmethod
    def unit_shift(self, z: Tensor) -> Tensor:
        """The shift that z asks for, in units of a typical embedding."""

    @abstractmethod
    def columns(self, z: Tensor) -> Row:
        """One z, as the tables hold it."""

    def place_of(self, group: str) -> int:
        """The number by which a batch names this group."""
        return 0

    def adapters(self) -> dict[str, PeftModel]:
        return {"generator": self.generator}

    @property
    def device(self) -> torch.device:
        return self.embedding_size.device

    def shift(self, z: Tensor) -> Tensor:
        return self.unit_shift(z.to(self.device)) * self.embedding_size

    def router_input(self, batch: Batch) -> Tensor:
        return normalised(prompt_states(unwrap(self.generator), batch))

    def both_roles(self, batch: Batch, z: Tensor) -> tuple[Tensor, Tensor]:
        """In one pass: the router's input, and the generator's state before each response token."""
        prompts, rest = prompt_and_predicting_states(unwrap(self.generator), batch, self.shift(z))
        return normalised(prompts), rest

    def token_losses(self, batch: Batch, z: Tensor) -> Tensor:
        """-log g(y_t | x, z, y_<t), as [rows, positions]."""
        return token_losses(unwrap(self.generator), batch, self.shift(z))

    def learned(self) -> dict[str, nn.Parameter]:
        return {name: p for name, p in self.named_parameters() if p.requires_grad}


def normalised(states: Tensor) -> Tensor:
    """Hidden states differ in size from model to model; a head's learning rate should not."""
    return nn.functional.layer_norm(states.float(), states.shape[-1:])


def zero_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer
