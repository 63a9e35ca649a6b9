"""Forward passes of any Hugging Face causal language model, up to its output layer."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import Batch
from unbraid.model.backbone.packing import allow_packing, pack
from unbraid.model.conditioning.base import Condition


@dataclass(frozen=True)
class HiddenStates:
    """The hidden states of one pass. A token that several rows share is stored once."""

    states: Tensor  # [tokens, width]: what the output layer reads
    layers: tuple[Tensor, ...]  # if asked for, each layer's output, shaped like `states`
    place: Tensor  # [rows, positions]: the index into `states` of each position

    def sums(self, values: Tensor, weights: Tensor) -> Tensor:
        """Sum each row's `values`, [tokens, width], under its `weights`, [rows, positions]."""
        by_token = values.new_zeros(len(weights), len(values), dtype=torch.float32)
        return by_token.scatter_add(1, self.place, weights.float()) @ values.float()

    def at(self, positions: Tensor) -> Tensor:
        """Return each row's state at the given position: [rows, width]."""
        return self.states.index_select(0, self.place.gather(1, positions[:, None])[:, 0])

    def predicting(self, batch: Batch) -> Tensor:
        """Return the state that predicts each response token: [response tokens, width]."""
        before = self.place[:, : batch.ids.shape[1] - 1][batch.in_response[:, 1:]]
        return self.states.index_select(0, before)


def run_on(model: PreTrainedModel, ids: Tensor, embeddings: Tensor, **inputs: Any) -> Any:
    """Run the model on `ids`, with `embeddings` in place of the ones it would look up.

    `inputs_embeds` will not do: some models embed the ids again, or scale only what they look up.
    """

    def swap(_: nn.Module, __: Any, looked_up: Tensor) -> Tensor:
        return embeddings if looked_up.shape == embeddings.shape else looked_up

    with model.get_input_embeddings().register_forward_hook(swap):
        return model(input_ids=ids, **inputs)


def read(
    model: PreTrainedModel,
    ids: Tensor,
    lengths: Tensor,
    condition: Condition | None = None,
    start: Tensor | None = None,
    keep_layers: bool = False,
    keys_and_values: list[Tensor] | None = None,
) -> HiddenStates:
    """Run one forward pass over the first `lengths` tokens of each row of `ids`.

    From its `start` position on, a row has its `condition` and shares no tokens with other rows. A
    packed pass appends each layer's keys and values to `keys_and_values`, as [2, heads, tokens,
    head size].
    """
    ids = ids[:, : int(lengths.max())]
    width = ids.shape[1]
    origin = place = torch.arange(ids.numel(), device=ids.device).view_as(ids)
    inputs: dict[str, Any] = {"use_cache": False, "output_hidden_states": keep_layers}
    embeddings = model.get_input_embeddings()(ids)
    if allow_packing(model):
        keys = ids
        if condition and condition.conditioner.reaches_the_prompt:
            keys = ids * len(ids) + condition.first_equal_rows()[:, None]
        elif start is not None:
            keys = torch.where(place[:1] == start[:, None], -2 - place, ids)
        packing = pack(keys, lengths)
        place, origin = packing.place, packing.origin[None]
        ids = ids.flatten()[origin]
        embeddings = embeddings.flatten(0, 1).index_select(0, packing.origin)[None]
        # Any mask of four dimensions keeps transformers from building one.
        inputs |= {"attention_mask": embeddings.new_zeros(1, 1, 1, 1)}
        inputs |= {"position_ids": origin % width, "packing": packing}
        inputs |= {"keys_and_values": keys_and_values}
    states = []

    def intercept(_: nn.Module, arguments: tuple[Tensor]) -> Tensor:
        states.append(arguments[0])
        return arguments[0][:, :0]

    with ExitStack() as stack:
        if condition:
            assert start is not None
            rows = origin // width
            applied = condition.applied(model, embeddings, rows, origin % width - start[rows])
            embeddings = stack.enter_context(applied)
        stack.enter_context(model.get_output_embeddings().register_forward_pre_hook(intercept))
        output = run_on(model, ids, embeddings, **inputs)
    # Gemma 3n has several streams, of which the first is the main one.
    streams = (layer[0] if layer.ndim == 4 else layer for layer in output.hidden_states or ())
    layers = tuple(layer.flatten(0, 1) for layer in streams)
    return HiddenStates(states[0].flatten(0, 1), layers, place)


def predicting_states(
    model: PreTrainedModel, batch: Batch, condition: Condition | None = None
) -> Tensor:
    """Compute the state that predicts each response token: [response tokens, width]."""
    if condition and condition.conditioner.adds_a_position:
        batch = batch.with_last_prompt_token_twice()
    start = batch.prompt_lengths - 1 if condition else None
    # The last token predicts nothing.
    return read(model, batch.ids, batch.lengths - 1, condition, start).predicting(batch)


def prompt_states(model: PreTrainedModel, batch: Batch) -> Tensor:
    """Compute the state at each prompt's last token: [rows, width]."""
    return read(model, batch.ids, batch.prompt_lengths).at(batch.prompt_lengths - 1)


def prompt_and_predicting_states(
    model: PreTrainedModel, batch: Batch, condition: Condition
) -> tuple[Tensor, Tensor]:
    """Compute `prompt_states` and `predicting_states`, in one pass where packing allows.

    Packed, the prompt without its condition costs only one more token.
    """
    conditioner = condition.conditioner
    if not allow_packing(model) or conditioner.reaches_the_prompt or conditioner.adds_a_position:
        return prompt_states(model, batch), predicting_states(model, batch, condition)
    last = batch.prompt_lengths - 1
    lengths = torch.cat([batch.prompt_lengths, batch.lengths - 1])
    start = torch.cat([torch.full_like(last, batch.ids.shape[1]), last])
    twice = replace(condition, vectors=condition.vectors.repeat(2, 1))
    reading = read(model, batch.ids.repeat(2, 1), lengths, twice, start)
    prompts, whole = (replace(reading, place=half) for half in reading.place.chunk(2))
    return prompts.at(last), whole.predicting(batch)


def normalised(states: Tensor) -> Tensor:
    """Normalise hidden states, so that one learning rate suits a head on any model."""
    return nn.functional.layer_norm(states.float(), states.shape[-1:])
