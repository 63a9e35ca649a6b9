"""Gradient checkpointing: keep only each layer's input, and repeat its pass going backwards."""

from transformers import PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer

from unbraid.errors import UserError


def recompute_layers(model: PreTrainedModel) -> None:
    layers = [each for each in model.modules() if isinstance(each, GradientCheckpointingLayer)]
    if not (layers and model.supports_gradient_checkpointing):
        raise UserError("This model cannot checkpoint. Unset compute.gradient_checkpointing.")
    # transformers renamed this method within the versions that we support.
    enable = getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)
    enable({"use_reentrant": False})
    # Layers do it only while training. Their parts stay as they are, or dropout would start.
    for layer in layers:
        layer.training = True
