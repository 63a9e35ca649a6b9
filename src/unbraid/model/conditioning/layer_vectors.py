"""z as a vector added after every layer, at every position from the prompt's last."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.backbone.hooks import hooked
from unbraid.model.backbone.layers import decoder_layers
from unbraid.model.conditioning.base import Conditioner

# A vector's unit, as a share of the state's mean size, so that one learning rate suits all layers.
UNIT = 0.1


class LayerVectors(Conditioner):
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
