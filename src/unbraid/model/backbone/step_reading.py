"""Compute the step features of finished responses, by a forward pass."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import Example, collate, group_by_prompt
from unbraid.model.backbone.hidden_states import captured_states, capturing_states
from unbraid.model.backbone.logits import in_chunks
from unbraid.model.backbone.passes import read
from unbraid.model.backbone.step_features import StepFeatures


@torch.no_grad()
def read_step_features(
    model: PreTrainedModel,
    examples: Sequence[Example],
    tokens_per_pass: int,
    positions: Callable[[int], Tensor] = torch.arange,
    hidden_states: bool = False,
) -> list[StepFeatures]:
    """Compute, for each example, the features before some response tokens. They go to the CPU.

    `positions` maps a response's length to the indices of those tokens. `hidden_states` is for a
    head that reads them in place of the logits.
    """
    found: dict[int, StepFeatures] = {}
    for rows in group_by_prompt(examples, tokens_per_pass):
        batch = collate([examples[row] for row in rows], model.device)
        with capturing_states(model, hidden_states) as outputs:
            reading = read(model, batch.ids, batch.lengths - 1)
        numbers = torch.arange(len(reading.states), device=model.device)
        lengths = [len(examples[row].response_ids) for row in rows]
        by_response = replace(reading, states=numbers).predicting(batch).split(lengths)
        wanted = [own[positions(len(own))] for own in by_response]
        tokens = torch.cat(wanted)
        features = StepFeatures(
            *in_chunks(model, reading.states[tokens], lambda each, _: list(StepFeatures.of(each)))
        )
        if outputs:
            features = features._replace(states=captured_states(outputs, tokens))
        found.update(zip(rows, features.to("cpu").split(list(map(len, wanted))), strict=True))
    return [found[row] for row in range(len(examples))]
