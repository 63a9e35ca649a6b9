"""How z reaches the generator."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel


class Conditioner(nn.Module, ABC):
    """Applies a vector of `width`, which the latent makes from z, to the generator's passes.

    It is built from the generator. A vector of zeros must leave the generator as it was. Its
    weights and buffers are stored under their own names.
    """

    width: int
    # A code's vector starts this large: enough to tell codes apart, too little to move the model.
    starting_deviation: ClassVar[float] = 0.05
    # vLLM takes prompt embeddings and adapters, and nothing else.
    changes_only_prompt_embeddings: ClassVar[bool] = False
    # If False, no vector may change a token before the prompt's last, so rows can share those.
    reaches_the_prompt: ClassVar[bool] = False
    # Under one z, the generator is a plain adapter: `as_adapter` gives it.
    is_an_adapter: ClassVar[bool] = False
    # The generator then gets the prompt's last token twice.
    adds_a_position: ClassVar[bool] = False

    def __init__(self, base: PreTrainedModel) -> None:
        super().__init__()

    @abstractmethod
    def applied(
        self, model: PreTrainedModel, embeddings: Tensor, vectors: Tensor, offsets: Tensor
    ) -> AbstractContextManager[Tensor]:
        """Surrounds one forward pass of `model`, and gives the embeddings to run it on.

        The tensors start with [rows, tokens]. An offset counts from the prompt's last token.
        """

    def as_adapter(self, model: PreTrainedModel, vector: Tensor) -> dict[str, Tensor]:
        """The weights of `model` to replace, for exactly this vector's effect."""
        raise NotImplementedError


@dataclass(frozen=True)
class Condition:
    """A conditioner, with its vector for each row of a batch."""

    conditioner: Conditioner
    vectors: Tensor  # [rows, the conditioner's width]

    def select(self, rows: Tensor | list[int] | slice) -> "Condition":
        return replace(self, vectors=self.vectors[rows])

    def row_keys(self) -> list[bytes]:
        """A key for each row, which is equal for rows that have the same vector."""
        return [vector.tobytes() for vector in self.vectors.numpy(force=True)]

    def first_alike(self) -> Tensor:
        """For each row, the index of the first row that has the same vector."""
        first: dict[bytes, int] = {}
        rows = [first.setdefault(key, row) for row, key in enumerate(self.row_keys())]
        return torch.tensor(rows, device=self.vectors.device)

    def applied(
        self, model: PreTrainedModel, embeddings: Tensor, rows: Tensor, offsets: Tensor
    ) -> AbstractContextManager[Tensor]:
        """Surround one forward pass. `rows` says which row each token belongs to."""
        vectors = self.vectors.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        return self.conditioner.applied(model, embeddings, vectors, offsets)
