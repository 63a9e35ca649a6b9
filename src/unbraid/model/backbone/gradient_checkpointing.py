"""Gradient checkpointing: keep only each layer's input, and repeat its pass going backwards."""

import logging

from transformers import PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer

from unbraid.errors import UserError
from unbraid.model.backbone.hooks import now_and_again
from unbraid.model.backbone.memory import free_memory

logger = logging.getLogger(__name__)
# What a layer keeps of a token for the backward pass, in hidden states, with an adapter's share.
STATES_KEPT = 48
MAX_MEMORY_SHARE = 0.6  # of what is free


def recompute_if_need_be(model: PreTrainedModel, tokens: int) -> None:
    """Turn checkpointing on if a pass over this many tokens would not fit in memory without it."""
    config = model.config.get_text_config()
    kept = tokens * config.num_hidden_layers * STATES_KEPT * config.hidden_size
    is_off = not any(layer.training for layer in _layers(model))
    is_short = kept * model.dtype.itemsize > MAX_MEMORY_SHARE * free_memory(model.device)
    if is_short and is_off and model.supports_gradient_checkpointing:
        logger.info("Memory is short, so gradient checkpointing is on.")
        recompute_layers(model)


def recompute_layers(model: PreTrainedModel) -> None:
    layers = _layers(model)
    if not (layers and model.supports_gradient_checkpointing):
        raise UserError("This model cannot checkpoint. Unset compute.gradient_checkpointing.")
    # transformers renamed this method within the versions that we support.
    enable = getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)
    enable({"use_reentrant": False, "context_fn": now_and_again})
    # A layer checkpoints only in training mode. Its parts stay in eval mode, to keep dropout off.
    for layer in layers:
        layer.training = True


def _layers(model: PreTrainedModel) -> list[GradientCheckpointingLayer]:
    return [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]
