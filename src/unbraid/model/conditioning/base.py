"""The base class of conditioners, which feed z into the generator's forward passes."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel


class Conditioner(nn.Module, ABC):
    """Applies a vector of size `width`, which the latent makes from z, to the generator's passes.

    A conditioner is built from the generator. A vector of zeros must leave the generator unchanged.
    The conditioner's weights and buffers are stored under their own names.
    """

    width: int
    # The standard deviation of a code's initial vector: enough to tell codes apart, and too little
    # to change the model.
    starting_deviation: ClassVar[float] = 0.05
    # vLLM can run the conditioner if this or `is_an_adapter` is True.
    changes_only_prompt_embeddings: ClassVar[bool] = False
    # If False, tokens before the prompt's last are unaffected, so rows can share them.
    reaches_the_prompt: ClassVar[bool] = False
    # If True, the generator under one z is a plain adapter, which `as_adapter` returns.
    is_an_adapter: ClassVar[bool] = False
    # If True, the prompt's last token is repeated, to give z a position of its own.
    adds_a_position: ClassVar[bool] = False

    def __init__(self, base: PreTrainedModel) -> None:
        super().__init__()

    @abstractmethod
    def applied(
        self, model: PreTrainedModel, embeddings: Tensor, vectors: Tensor, offsets: Tensor
    ) -> AbstractContextManager[Tensor]:
        """Wrap one forward pass of `model`, and yield the embeddings to run it on.

        Every tensor's shape starts with [rows, tokens]. Offsets count from the prompt's last token.
        """

    def as_adapter(self, model: PreTrainedModel, vector: Tensor) -> dict[str, Tensor]:
        """Return the weights to replace in `model`, so that it acts as it does under `vector`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Condition:
    """A conditioner, with its vector for each row of a batch."""

    conditioner: Conditioner
    vectors: Tensor  # [rows, the conditioner's width]

    def select(self, rows: Tensor | list[int] | slice) -> "Condition":
        return replace(self, vectors=self.vectors[rows])

    def row_keys(self) -> list[bytes]:
        """Return a hashable key for each row. Rows with the same vector have the same key."""
        return [vector.tobytes() for vector in self.vectors.numpy(force=True)]

    def first_equal_rows(self) -> Tensor:
        """Return, for each row, the index of the first row that has the same vector."""
        first: dict[bytes, int] = {}
        rows = [first.setdefault(key, row) for row, key in enumerate(self.row_keys())]
        return torch.tensor(rows, device=self.vectors.device)

    def applied(
        self, model: PreTrainedModel, embeddings: Tensor, rows: Tensor, offsets: Tensor
    ) -> AbstractContextManager[Tensor]:
        """Wrap one forward pass. `rows` gives the batch row of each token."""
        vectors = self.vectors.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        return self.conditioner.applied(model, embeddings, vectors, offsets)
