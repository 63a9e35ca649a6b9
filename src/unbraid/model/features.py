"""How the frozen model represents a response, in every layer."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.batches import Batch, Example, in_batches
from unbraid.model.passes import losses_under, response_pass

# Counts of response tokens read so far. At 0 the model has seen only the prompt.
POSITIONS = [0, 1, 2, 3, 4, 6, 8, 11, 14, 18, 24, 32]


def read_features(
    model: PreTrainedModel, examples: Sequence[Example], tokens_per_pass: int
) -> dict[str, Tensor]:
    """`states` and `steering`, each with a row for every example."""
    model.requires_grad_(False)

    def compute(batch: Batch) -> dict[str, Tensor]:
        means = [batch.mean_over_response(layer) for layer in _layers(model, batch)]
        return {"states": torch.cat(means, dim=1), "steering": _steering(model, batch)}

    return in_batches(compute, examples, model.device, tokens_per_pass, "reading")


def read_states(
    model: PreTrainedModel, examples: Sequence[Example], tokens_per_pass: int
) -> dict[str, Tensor]:
    """As [examples, places, width]: each `layer`'s mean, and a late layer at each `position`."""

    def compute(batch: Batch) -> dict[str, Tensor]:
        layers = _layers(model, batch)
        counts = torch.tensor(POSITIONS, device=model.device)
        places = counts.minimum(batch.in_response.sum(1, keepdim=True))
        late = layers[round(0.75 * (len(layers) - 1))]
        return {
            "layer": torch.stack([batch.mean_over_response(layer) for layer in layers], dim=1),
            "position": late.take_along_dim(
                (batch.prompt_lengths[:, None] - 1 + places)[..., None], 1
            ),
        }

    return in_batches(compute, examples, model.device, tokens_per_pass)


@torch.no_grad()
def _layers(model: PreTrainedModel, batch: Batch) -> tuple[Tensor, ...]:
    """The embeddings, and every layer's hidden states."""
    output = model.base_model(input_ids=batch.ids, use_cache=False, output_hidden_states=True)
    return tuple(output.hidden_states)


@torch.enable_grad()
def _steering(model: PreTrainedModel, batch: Batch) -> Tensor:
    """The direction which, added to each layer at every position, most favours this response.

    Tokens that the model was sure of add nothing to it, so it describes the choices made.
    """
    no_shift = model.get_input_embeddings()(batch.ids[:, 0]).mul(0).requires_grad_()
    log_probs, layers = response_pass(model, batch, no_shift, keep_layers=True)
    gradients = torch.autograd.grad(-losses_under(log_probs, batch).sum(), layers[:-1])
    return torch.nn.functional.normalize(torch.cat([each.sum(1) for each in gradients], dim=1))
