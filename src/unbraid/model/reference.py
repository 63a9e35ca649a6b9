"""What the frozen model thinks of each sampled token."""

from collections.abc import Sequence

import torch
from transformers import PreTrainedModel

from unbraid.model.batches import Example, collate, group_by_length
from unbraid.model.passes import losses_under, response_log_probs
from unbraid.progress import track
from unbraid.tables import Row


@torch.inference_mode()
def score(model: PreTrainedModel, examples: Sequence[Example], tokens_per_pass: int) -> list[Row]:
    """Each token's surprisal, with the mean (the entropy) and variance that it has under p."""
    scores: list[Row] = [{} for _ in examples]
    groups = group_by_length([len(example) for example in examples], tokens_per_pass)
    for rows in track(groups, "scoring"):
        batch = collate([examples[row] for row in rows], model.device)
        log_probs = response_log_probs(model, batch)
        probabilities = log_probs.exp()
        entropy = -(probabilities * log_probs).nansum(1)
        variance = (probabilities * (log_probs + entropy[:, None]).square()).nansum(1)
        columns = {
            "surprisal": losses_under(log_probs, batch),
            "entropy": batch.at_response(entropy),
            "surprisal_variance": batch.at_response(variance),
        }
        for name, values in columns.items():
            for row, tokens in zip(rows, batch.to_lists(values), strict=True):
                scores[row][name] = tokens
    return scores
