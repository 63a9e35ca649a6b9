"""z as a gate g on each direction of the generator's LoRA adapter: B diag(1 + g) A."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from peft.tuners import lora
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.backbone.adapters import unfold
from unbraid.model.backbone.hooks import hooked
from unbraid.model.conditioning.base import Conditioner

# Gates move as fast as the shared part learns, which otherwise takes up what z should.
GAIN = 2.0


class AdapterGates(Conditioner):
    """It acts on the prompt too, so under one z the generator is exactly a plain adapter."""

    reaches_the_prompt = is_an_adapter = True
    starting_deviation = 0.7  # B starts at zero, so any gates leave the base model as it is

    def __init__(self, base: PreTrainedModel) -> None:
        super().__init__(base)
        unfold(base)
        # A plain dict, so that they stay the generator's modules and not this one's.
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
    """Find each layer's A, by its weight's name. Experts see only some tokens, and get no gates."""
    return {
        f"{name}.lora_A.{adapter}.weight": down
        for name, module in model.named_modules()
        if isinstance(module, lora.Linear) and ".experts." not in name and "per_layer" not in name
        for adapter, down in module.lora_A.items()
        if isinstance(down, nn.Linear)
    }
