"""LoRA adapters on a frozen model."""

import copy
from typing import Any, cast

from peft import LoraConfig, PeftModel, get_peft_model
from peft.tuners import lora
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

# Up to this many weights, one product with W + BA is cheaper than three with W, A and B.
MOST_WEIGHTS_TO_FOLD = 128 * 256


def with_adapter(base: PreTrainedModel, rank: int, alpha: int) -> PeftModel:
    """New modules around the same frozen weights, so that no pass ever switches adapters.

    Never merge the result: that would write into weights that other roles share.
    """
    base.requires_grad_(False)
    twin = copy.deepcopy(base, memo={id(weight): weight for weight in base.parameters()})
    config = LoraConfig(
        r=rank,
        lora_alpha=alpha,
        target_modules="all-linear",
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in base.modules()),
        task_type="CAUSAL_LM",
    )
    adapted = get_peft_model(twin, config)
    assert isinstance(adapted, PeftModel)
    for module in adapted.modules():
        if (
            type(module) is lora.Linear
            and type(module.base_layer) is nn.Linear
            and module.base_layer.weight.numel() <= MOST_WEIGHTS_TO_FOLD
        ):
            module.__class__ = FoldedLinear
    return adapted


def unwrap(adapted: PeftModel) -> PreTrainedModel:
    """The Hugging Face model inside, with the adapter in its layers."""
    return cast(PreTrainedModel, adapted.get_base_model())


class FoldedLinear(lora.Linear):
    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        (name,) = self.active_adapters
        up, down = (cast(Tensor, half[name].weight) for half in (self.lora_B, self.lora_A))
        weight = self.weight.addmm(up, down, alpha=self.scaling[name])
        return nn.functional.linear(x, weight, self.bias)
