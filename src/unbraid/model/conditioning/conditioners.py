"""The built-in conditioners."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.backbone.adapters import unfold
from unbraid.model.backbone.hooks import decoder_layers, hooked
from unbraid.model.conditioning.base import Conditioner

# A vector's unit, as a share of the state's mean size, so that one learning rate suits all layers.
UNIT = 0.1
# The gates' gain. Slower gates would leave the shared adapter to learn what z should carry.
GAIN = 2.0


class EmbeddingShift(Conditioner):
    """Adds z to the last prompt token's embedding. Any engine that takes embeddings can run it."""

    changes_only_prompt_embeddings = True

    def __init__(self, base: PreTrainedModel) -> None:
        super().__init__(base)
        vocabulary = base.config.get_text_config().vocab_size
        some_tokens = torch.arange(min(1024, vocabulary), device=base.device)
        embeddings = base.get_input_embeddings()(some_tokens).detach().float()
        self.width = embeddings.shape[1]
        # Shifts are in units of a typical embedding, so one learning rate suits many models. Stored
        # models use this buffer's name.
        self.embedding_size = nn.Buffer(embeddings.square().mean().sqrt())

    def applied(
        self, model: PreTrainedModel, embeddings: Tensor, vectors: Tensor, offsets: Tensor
    ) -> AbstractContextManager[Tensor]:
        shifts = (vectors * self.embedding_size).to(embeddings.dtype)
        return nullcontext(embeddings + (offsets == 0)[..., None] * shifts)


class ExtraPosition(EmbeddingShift):
    """Gives z a position of its own between the prompt and the response, as published.

    The base model has never seen that position, so the generator does not start equal to it.
    """

    adds_a_position = True


class LayerVectors(Conditioner):
    """Adds a vector after every layer, at every position from the prompt's last token on."""

    def __init__(self, base: PreTrainedModel) -> None:
        super().__init__(base)
        self.width = len(decoder_layers(base)) * base.config.get_text_config().hidden_size

    @contextmanager
    def applied(
        self, model: PreTrainedModel, embeddings: Tensor, vectors: Tensor, offsets: Tensor
    ) -> Iterator[Tensor]:
        layers = decoder_layers(model)
        parts = ((offsets >= 0)[..., None] * vectors).chunk(len(layers), -1)
        adders = (partial(self._add, part) for part in parts)
        with hooked(list(zip(layers, adders, strict=True))):
            yield embeddings

    def unit(self, states: Tensor) -> Tensor | float:
        return UNIT * states.detach().abs().mean(-1, keepdim=True)

    def _add(self, vectors: Tensor, output: Any) -> Any:
        if isinstance(output, tuple):
            return self._add(vectors, output[0]), *output[1:]
        return output + (vectors * self.unit(output)).to(output.dtype)


class AdapterGates(Conditioner):
    """Gates each rank of the generator's LoRA adapter by z: B diag(1 + g) A.

    The gates act on the prompt too, so under one z the generator is exactly a plain adapter.
    """

    reaches_the_prompt = is_an_adapter = True
    starting_deviation = 0.7  # B starts at zero, so any gates leave the base model as it is

    def __init__(self, base: PreTrainedModel) -> None:
        super().__init__(base)
        unfold(base)
        # A plain dict, so that these modules are not registered as this module's children.
        self._downs = _down_projections(base)
        self._ranks = [down.out_features for down in self._downs.values()]
        self.width = sum(self._ranks)

    @contextmanager
    def applied(
        self, model: PreTrainedModel, embeddings: Tensor, vectors: Tensor, offsets: Tensor
    ) -> Iterator[Tensor]:
        pairs = zip(self._downs.values(), self._gates(vectors), strict=True)
        with hooked([(module, partial(_scale, gates)) for module, gates in pairs]):
            yield embeddings

    def as_adapter(self, model: PreTrainedModel, vector: Tensor) -> dict[str, Tensor]:
        pairs = zip(self._downs.items(), self._gates(vector), strict=True)
        return {name: gates[:, None] * module.weight for (name, module), gates in pairs}

    def _gates(self, vectors: Tensor) -> tuple[Tensor, ...]:
        return tuple((1 + GAIN * vectors).split(self._ranks, -1))


def _scale(gates: Tensor, output: Tensor) -> Tensor:
    return output * gates.reshape(output.shape).to(output.dtype)


def _down_projections(model: PreTrainedModel) -> dict[str, nn.Linear]:
    """Find each layer's LoRA A matrix. Experts see only some tokens, so they get no gates."""
    return {
        f"{name}.lora_A.{adapter}.weight": down
        for name, module in model.named_modules()
        if isinstance(module, lora.Linear) and ".experts." not in name and "per_layer" not in name
        for adapter, down in module.lora_A.items()
        if isinstance(down, nn.Linear)
    }
