"""The reference pass: the frozen model's surprisal at each sampled token."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import Batch, Example, in_batches
from unbraid.model.backbone.logits import entropy_and_variance, in_chunks, surprisal_of
from unbraid.model.backbone.passes import predicting_states
from unbraid.storage.tables import Row

COLUMNS = ("surprisal", "entropy", "surprisal_variance")
# Nats a token by which two engines may disagree. Rounding to bfloat16 on both sides stays below it.
MAX_GAP = 0.08


@torch.inference_mode()
def score(model: PreTrainedModel, examples: Sequence[Example], tokens_per_pass: int) -> list[Row]:
    """Give each token's surprisal, and that surprisal's mean (the entropy) and variance under p."""
    keys = [(tuple(example.prompt_ids), tuple(example.response_ids)) for example in examples]
    distinct = dict(zip(keys, examples, strict=True))
    longest = max(len(example.response_ids) for example in examples)

    def compute(batch: Batch) -> dict[str, Tensor]:
        scores = token_scores(model, batch, predicting_states(model, batch))
        return {n: batch.from_response(s, longest) for n, s in zip(COLUMNS, scores, strict=True)}

    columns = in_batches(compute, list(distinct.values()), model.device, tokens_per_pass, "scoring")
    score_of = {
        key: {name: columns[name][row, : len(key[1])].tolist() for name in COLUMNS}
        for row, key in enumerate(distinct)
    }
    return [score_of[key] for key in keys]


def token_scores(model: PreTrainedModel, batch: Batch, states: Tensor) -> list[Tensor]:
    """Compute the COLUMNS from the predicting `states`, each as [rows, positions]."""
    targets = batch.targets
    scores = in_chunks(model, states, lambda log_probs, span: scores_of(log_probs, targets[span]))
    return [batch.at_response(values) for values in scores]


def scores_of(log_probs: Tensor, tokens: Tensor) -> list[Tensor]:
    return [surprisal_of(log_probs, tokens), *entropy_and_variance(log_probs)]
