"""The posterior and the likelihoods that a factorization gives to held-out base samples."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from unbraid.model.backbone.batches import Example, in_batches
from unbraid.model.factorization import Factorization
from unbraid.storage.tables import Row


@torch.inference_mode()
def infer(
    model: Factorization, examples: Sequence[Example], draws: int, seed: int, tokens_per_pass: int
) -> list[Row]:
    """For each example: a z from the posterior, KL(q || r), E_q log g, and log p_phi(y|x)."""
    rng = torch.Generator().manual_seed(seed)
    longest = max(len(example.response_ids) for example in examples)
    compute = partial(model.latent.score, model, draws=draws, longest=longest, rng=rng)
    return _as_rows(in_batches(compute, examples, model.device, tokens_per_pass, "inferring"))


@torch.inference_mode()
def posterior_draws(
    model: Factorization, examples: Sequence[Example], seed: int, tokens_per_pass: int
) -> list[Row]:
    """Draw only the z of `infer`, which costs far less. A latent with codes gives no rows."""
    compute = partial(model.latent.snapshot, model, rng=torch.Generator().manual_seed(seed))
    return _as_rows(in_batches(compute, examples, model.device, tokens_per_pass))


def _as_rows(columns: dict[str, Tensor]) -> list[Row]:
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
