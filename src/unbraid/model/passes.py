"""Forward passes of any Hugging Face causal language model."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.batches import Batch


def embed(model: PreTrainedModel, ids: Tensor, at: Tensor, shift: Tensor | None) -> Tensor:
    """Embed `ids`, adding each row's `shift` at the position `at`."""
    embeddings: Tensor = model.get_input_embeddings()(ids)
    if shift is None:
        return embeddings
    is_shifted = torch.arange(ids.shape[1], device=ids.device) == at[:, None]
    return embeddings + is_shifted[..., None] * shift[:, None]


def response_pass(
    model: PreTrainedModel, batch: Batch, shift: Tensor | None = None, keep_layers: bool = False
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The log-distribution behind each response token, [tokens, vocabulary], and any layers kept.

    `shift` is added to the embedding of the last prompt token.
    """

    def keep_response(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0][:, : batch.ids.shape[1] - 1][batch.in_response[:, 1:]][None]

    # The last token predicts nothing, so it is read only for the sake of its hidden states.
    ids = batch.ids if keep_layers else batch.ids[:, :-1]
    embeddings = embed(model, ids, batch.prompt_lengths - 1, shift)
    # A hook, because some models cap or scale their logits after the output layer.
    with model.get_output_embeddings().register_forward_pre_hook(keep_response):
        output = model(inputs_embeds=embeddings, use_cache=False, output_hidden_states=keep_layers)
    return output.logits[0].float().log_softmax(-1), output.hidden_states or ()


def response_log_probs(model: PreTrainedModel, batch: Batch, shift: Tensor | None = None) -> Tensor:
    return response_pass(model, batch, shift)[0]


def losses_under(log_probs: Tensor, batch: Batch) -> Tensor:
    """Minus the log-probability of each response token: [rows, positions]."""
    targets = batch.ids[batch.in_response]
    return batch.at_response(nn.functional.nll_loss(log_probs, targets, reduction="none"))


def token_losses(model: PreTrainedModel, batch: Batch, shift: Tensor | None = None) -> Tensor:
    return losses_under(response_log_probs(model, batch, shift), batch)


def final_states(model: PreTrainedModel, ids: Tensor) -> Tensor:
    """The last layer's hidden states: [rows, positions, width]."""
    states: Tensor = model.base_model(input_ids=ids, use_cache=False).last_hidden_state
    return states
