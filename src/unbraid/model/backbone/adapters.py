"""LoRA adapters on a frozen model."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from peft.tuners import lora
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from unbraid.model.backbone.hooks import decoder_layers
from unbraid.model.backbone.products import OneDnnLinear

ADAPTER_FILE = "adapter_model.safetensors"
MAMBA = {"falcon_h1", "falcon_mamba", "mamba", "mamba2", "nemotron_h"}
# Up to this many weights, one matrix product with W + BA is cheaper than three with W, A and B.
MAX_WEIGHTS_TO_FOLD = 128 * 256


def with_adapter(
    base: PreTrainedModel, rank: int, alpha: int, frozen_share: float = 0
) -> PeftModel:
    """Add a LoRA adapter to a copy of the model that shares its frozen weights.

    Every adapter gets its own copy, so no pass has to switch adapters. Never merge the result,
    which would write into the shared weights. The lowest `frozen_share` of the layers get no
    adapter.
    """
    base.requires_grad_(False)
    twin = copy.deepcopy(base, memo={id(weight): weight for weight in base.parameters()})
    config = LoraConfig(
        r=rank,
        lora_alpha=alpha,
        target_modules="all-linear",
        exclude_modules=_excluded_layers(base, frozen_share) or None,
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in base.modules()),
        task_type="CAUSAL_LM",
    )
    adapted = get_peft_model(twin, config)
    assert isinstance(adapted, PeftModel)
    for module in adapted.modules():
        if type(module) is lora.Linear and type(module.base_layer) in (nn.Linear, OneDnnLinear):
            weight = cast(nn.Linear, module.base_layer).weight
            # In bfloat16, adding BA to W would round the update away.
            folds = weight.dtype == torch.float32 and weight.numel() <= MAX_WEIGHTS_TO_FOLD
            module.__class__ = FoldedLinear if folds else LeanLinear
            for down in module.lora_A.values():
                down.__class__ = _CastingLinear
    return adapted


def _excluded_layers(base: PreTrainedModel, frozen_share: float) -> list[str]:
    """Name the layers that get no adapter: frozen, outside the text model, or in a fused kernel."""
    is_wrapper = base.config.get_text_config() is not base.config
    text_modules = set(base.get_decoder().modules() if is_wrapper else base.modules())
    if frozen_share:
        layers = list(decoder_layers(base))
        text_modules -= {
            e for own in layers[: int(frozen_share * len(layers))] for e in own.modules()
        }
    fused = "out_proj" if base.config.model_type in MAMBA else None
    return [
        name
        for name, module in base.named_modules()
        if isinstance(module, nn.Linear)
        and (module not in text_modules or name.rpartition(".")[2] == fused)
    ]


def unwrap(model: PeftModel | PreTrainedModel) -> PreTrainedModel:
    """Return the Hugging Face model inside any peft wrapper. Its layers still apply the adapter."""
    return cast(PreTrainedModel, model.get_base_model() if isinstance(model, PeftModel) else model)


def save_adapter(
    adapted: PeftModel,
    folder: Path,
    pin: Mapping[str, str | None] | None = None,
    replaced: Mapping[str, Tensor] | None = None,
) -> None:
    """Save the adapter as peft would, but name the base model by `pin`, not by a local path.

    `replaced` holds weights to store in place of the adapter's, by their names in `unwrap`'s model.
    """
    config = copy.copy(adapted.active_peft_config)
    config.base_model_name_or_path = pin["name"] if pin else None
    config.revision = pin["revision"] if pin else None
    config.save_pretrained(str(folder))
    state = adapted.state_dict()
    for name, weight in (replaced or {}).items():
        state[f"base_model.model.{name}"] = weight.detach()
    weights = get_peft_model_state_dict(adapted, state, save_embedding_layers=False)
    save_file(weights, folder / ADAPTER_FILE)


def unfold(model: nn.Module) -> None:
    """Replace each `FoldedLinear` by a layer that calls A as a module, so that hooks on A run."""
    for module in model.modules():
        if type(module) is FoldedLinear:
            module.__class__ = LeanLinear  # type: ignore[assignment]


class FoldedLinear(lora.Linear):
    """A LoRA layer that does a single matrix product, with W + BA."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        (name,) = self.active_adapters
        up, down = (cast(Tensor, half[name].weight) for half in (self.lora_B, self.lora_A))
        weight = self.weight.addmm(up, down, alpha=self.scaling[name])
        return nn.functional.linear(x, weight, self.bias)


class LeanLinear(lora.Linear):
    """A LoRA layer without peft's cast of the input and its three passes over the output."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        (name,) = self.active_adapters
        output: Tensor = self.base_layer(x)
        low, up = self.lora_A[name](x), cast(Tensor, self.lora_B[name].weight)
        scaled = (self.scaling[name] * up).to(x.dtype)
        return output.flatten(0, -2).addmm(low.flatten(0, -2), scaled.T).view_as(output)


class _CastingLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight.to(x.dtype))
