"""The router r(z|x), the generator g(y|x,z) and the posterior q(z|x,y), on one frozen model."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.adapters import unwrap, with_adapter
from unbraid.model.batches import Batch
from unbraid.model.gaussian import Gaussian, GaussianLatent
from unbraid.model.passes import final_states, token_losses


class Factorization(nn.Module):
    """Router and generator share one LoRA adapter, and the posterior has a second.

    The generator gets z as a shift of the last prompt token's embedding. The shift starts at
    zero, so the generator starts as the base model; and since no position is added, any engine
    that takes prompt embeddings can run it. The router reads the unshifted prompt.
    """

    def __init__(
        self, base: PreTrainedModel, dimensions: int, lora_rank: int, lora_alpha: int
    ) -> None:
        super().__init__()
        some_tokens = torch.arange(min(1024, base.config.vocab_size), device=base.device)
        embeddings = base.get_input_embeddings()(some_tokens).detach()
        self.generator = with_adapter(base, lora_rank, lora_alpha)
        self.reader = with_adapter(base, lora_rank, lora_alpha)
        self.latent = GaussianLatent(
            embeddings.shape[1], dimensions, embeddings.square().mean().sqrt()
        )
        self.to(base.device).eval()

    @property
    def device(self) -> torch.device:
        return self.latent.embedding_size.device

    def route(self, batch: Batch) -> Gaussian:
        """r(z|x), from the hidden state of the last prompt token."""
        prompts = batch.ids[:, : int(batch.prompt_lengths.max())]
        states = final_states(unwrap(self.generator), prompts)
        router: Gaussian = self.latent.router(states[range(len(states)), batch.prompt_lengths - 1])
        return router

    def infer(self, batch: Batch) -> Gaussian:
        """q(z|x,y), from the mean hidden state over the response."""
        states = final_states(unwrap(self.reader), batch.ids)
        shares = batch.in_response / batch.in_response.sum(1, keepdim=True)
        posterior: Gaussian = self.latent.posterior((shares[..., None] * states).sum(1))
        return posterior

    def token_losses(self, batch: Batch, z: Tensor) -> Tensor:
        """-log g(y_t | x, z, y_<t), as [rows, positions]."""
        return token_losses(unwrap(self.generator), batch, self.latent.shift(z))

    def learned(self) -> dict[str, nn.Parameter]:
        return {name: p for name, p in self.named_parameters() if p.requires_grad}
