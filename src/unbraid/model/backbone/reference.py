"""What the frozen model thinks of each sampled token."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import Batch, Example, in_batches
from unbraid.model.backbone.logits import entropy_and_variance, in_chunks, surprisal_of
from unbraid.model.backbone.passes import predicting_states
from unbraid.storage.tables import Row

COLUMNS = ("surprisal", "entropy", "surprisal_variance")
# Between two engines, in nats a token. Rounding to bfloat16 on both sides stays below this.
MOST_GAP = 0.08


@torch.inference_mode()
def score(model: PreTrainedModel, examples: Sequence[Example], tokens_per_pass: int) -> list[Row]:
    """Each token's surprisal, with the mean (the entropy) and variance that it has under p."""
    keys = [(tuple(each.prompt_ids), tuple(each.response_ids)) for each in examples]
    distinct = dict(zip(keys, examples, strict=True))
    longest = max(len(each.response_ids) for each in examples)
    compute = partial(_scores, model, longest)
    columns = in_batches(compute, list(distinct.values()), model.device, tokens_per_pass, "scoring")
    lists = {name: values.tolist() for name, values in columns.items()}
    score_of = {
        key: {name: lists[name][row][: len(key[1])] for name in COLUMNS}
        for row, key in enumerate(distinct)
    }
    return [score_of[key] for key in keys]


def token_scores(model: PreTrainedModel, batch: Batch, states: Tensor) -> list[Tensor]:
    """The COLUMNS, each as [rows, positions]."""
    targets = batch.targets
    scores = in_chunks(model, states, lambda log_probs, some: scores_of(log_probs, targets[some]))
    return [batch.at_response(each) for each in scores]


def scores_of(log_probs: Tensor, tokens: Tensor) -> list[Tensor]:
    return [surprisal_of(log_probs, tokens), *entropy_and_variance(log_probs)]


def _scores(model: PreTrainedModel, longest: int, batch: Batch) -> dict[str, Tensor]:
    scores = token_scores(model, batch, predicting_states(model, batch))
    return {n: batch.from_response(each, longest) for n, each in zip(COLUMNS, scores, strict=True)}
