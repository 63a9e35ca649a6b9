"""Forward passes of any Hugging Face causal language model, up to its output layer."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.batches import Batch
from unbraid.model.packing import allow_packing, pack


@dataclass(frozen=True)
class Reading:
    """What a model made of some rows. Tokens that rows share are there once."""

    states: Tensor  # [tokens, width]: what the output layer reads
    layers: tuple[Tensor, ...]  # where asked for, each like `states`
    place: Tensor  # [rows, positions]: the token that stands here

    def sums(self, values: Tensor, weights: Tensor) -> Tensor:
        """From [tokens, width] to [rows, width], with `weights` for [rows, positions]."""
        by_token = values.new_zeros(len(weights), len(values), dtype=torch.float32)
        return by_token.scatter_add(1, self.place, weights.float()) @ values.float()

    def at(self, positions: Tensor) -> Tensor:
        """Each row's state at its position: [rows, width]."""
        return self.states.index_select(0, self.place.gather(1, positions[:, None])[:, 0])

    def predicting(self, batch: Batch) -> Tensor:
        """The state before each response token: [response tokens, width]."""
        before = self.place[:, : batch.ids.shape[1] - 1][batch.in_response[:, 1:]]
        return self.states.index_select(0, before)


def embed(model: PreTrainedModel, ids: Tensor, at: Tensor, shift: Tensor | None) -> Tensor:
    """Embed `ids`, adding each row's `shift` at the position `at`."""
    embeddings: Tensor = model.get_input_embeddings()(ids)
    if shift is None:
        return embeddings
    is_shifted = torch.arange(ids.shape[1], device=ids.device) == at[:, None]
    return embeddings + is_shifted[..., None] * shift[:, None].to(embeddings.dtype)


def read(
    model: PreTrainedModel,
    ids: Tensor,
    lengths: Tensor,
    shift: Tensor | None = None,
    at: Tensor | None = None,
    keep_layers: bool = False,
) -> Reading:
    """One pass over the first `lengths` of `ids`, with each row's `shift` at the position `at`."""
    ids = ids[:, : int(lengths.max())]
    embeddings = embed(model, ids, lengths if at is None else at, shift)
    place = torch.arange(ids.numel(), device=ids.device).view_as(ids)
    inputs: dict[str, Any] = {"inputs_embeds": embeddings}
    if allow_packing(model):
        keys = ids
        if at is not None and shift is not None:
            # From its shift on, a row is like no other.
            keys = torch.where(place[:1] == at[:, None], -2 - place, ids)
        packing = pack(keys, lengths)
        place = packing.place
        inputs = {
            "inputs_embeds": embeddings.flatten(0, 1).index_select(0, packing.origin)[None],
            "position_ids": packing.origin[None] % ids.shape[1],
            # Any mask of four dimensions keeps transformers from building one.
            "attention_mask": embeddings.new_zeros(1, 1, 1, 1),
            "packing": packing,
        }
    states = []

    def intercept(_: nn.Module, arguments: tuple[Tensor]) -> Tensor:
        states.append(arguments[0])
        return arguments[0][:, :0]

    with model.get_output_embeddings().register_forward_pre_hook(intercept):
        output = model(**inputs, use_cache=False, output_hidden_states=keep_layers)
    layers = tuple(layer.flatten(0, 1) for layer in output.hidden_states or ())
    return Reading(states[0].flatten(0, 1), layers, place)


def predicting_states(model: PreTrainedModel, batch: Batch, shift: Tensor | None = None) -> Tensor:
    """The state before each response token. `shift` is added to the last prompt token."""
    # The last token predicts nothing.
    reading = read(model, batch.ids, batch.lengths - 1, shift, batch.prompt_lengths - 1)
    return reading.predicting(batch)


def prompt_states(model: PreTrainedModel, batch: Batch) -> Tensor:
    """The state at the last prompt token."""
    return read(model, batch.ids, batch.prompt_lengths).at(batch.prompt_lengths - 1)


def prompt_and_predicting_states(
    model: PreTrainedModel, batch: Batch, shift: Tensor
) -> tuple[Tensor, Tensor]:
    """Both of the above. Packed, the unshifted prompt costs only one more token."""
    if not allow_packing(model):
        return prompt_states(model, batch), predicting_states(model, batch, shift)
    last = batch.prompt_lengths - 1
    lengths = torch.cat([batch.prompt_lengths, batch.lengths - 1])
    at = torch.cat([torch.full_like(last, -1), last])
    reading = read(model, batch.ids.repeat(2, 1), lengths, shift.repeat(2, 1), at)
    prompts, whole = (replace(reading, place=half) for half in reading.place.chunk(2))
    return prompts.at(last), whole.predicting(batch)
