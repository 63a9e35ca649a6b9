"""How the frozen model represents a response, in every layer."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.batches import Batch, Example, collate, group_by_length
from unbraid.model.passes import losses_under, response_pass
from unbraid.progress import track


def read_features(
    model: PreTrainedModel, examples: Sequence[Example], tokens_per_pass: int
) -> dict[str, Tensor]:
    """`states` and `steering`, each with a row for every example."""
    model.requires_grad_(False)
    groups = group_by_length([len(example) for example in examples], tokens_per_pass)
    states, steering = [], []
    for rows in track(groups, "reading"):
        batch = collate([examples[row] for row in rows], model.device)
        states.append(_mean_states(model, batch).cpu())
        steering.append(_steering(model, batch).cpu())
    order = torch.tensor([row for rows in groups for row in rows]).argsort()
    return {"states": torch.cat(states)[order], "steering": torch.cat(steering)[order]}


@torch.no_grad()
def _mean_states(model: PreTrainedModel, batch: Batch) -> Tensor:
    output = model.base_model(input_ids=batch.ids, use_cache=False, output_hidden_states=True)
    return torch.cat([batch.mean_over_response(layer) for layer in output.hidden_states], dim=1)


@torch.enable_grad()
def _steering(model: PreTrainedModel, batch: Batch) -> Tensor:
    """The direction which, added to each layer at every position, most favours this response.

    Tokens that the model was sure of add nothing to it, so it describes the choices made.
    """
    no_shift = model.get_input_embeddings()(batch.ids[:, 0]).mul(0).requires_grad_()
    log_probs, layers = response_pass(model, batch, no_shift, keep_layers=True)
    gradients = torch.autograd.grad(-losses_under(log_probs, batch).sum(), layers[:-1])
    return torch.nn.functional.normalize(torch.cat([each.sum(1) for each in gradients], dim=1))
