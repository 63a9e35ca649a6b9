"""z as a shift of the last prompt token's embedding."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.conditioning.base import Conditioner


class EmbeddingShift(Conditioner):
    """It adds no position, so any engine that takes prompt embeddings can run it."""

    changes_only_prompt_embeddings = True

    def __init__(self, base: PreTrainedModel) -> None:
        super().__init__(base)
        vocabulary = base.config.get_text_config().vocab_size
        some_tokens = torch.arange(min(1024, vocabulary), device=base.device)
        embeddings = base.get_input_embeddings()(some_tokens).detach().float()
        self.width = embeddings.shape[1]
        # Shifts are in units of a typical embedding, so one learning rate suits many models.
        # It is stored under this name, so the name must stay.
        self.embedding_size = nn.Buffer(embeddings.square().mean().sqrt())

    def applied(
        self, model: PreTrainedModel, embeddings: Tensor, vectors: Tensor, offsets: Tensor
    ) -> AbstractContextManager[Tensor]:
        shifts = (vectors * self.embedding_size).to(embeddings.dtype)
        return nullcontext(embeddings + (offsets == 0)[..., None] * shifts)
