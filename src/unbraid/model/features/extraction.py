"""Extract the frozen model's representation of a response, from every layer."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from unbraid.model.backbone.batches import Batch, Example, in_batches
from unbraid.model.backbone.logits import token_scores
from unbraid.model.backbone.memory import checkpoint_if_memory_is_short
from unbraid.model.backbone.passes import read

MOST_FEATURES = 1024
PROFILE_TOKENS, MAX_SURPRISAL = 32, 3.0
# In `early`, a token's weight falls by a factor of e over this many tokens.
EARLY_TOKENS = 8
# Only a prompt's last tokens count in the gradients, so that its responses can share the rest.
PROMPT_TOKENS_IN_GRADIENTS = 12
# Probes read the state after this many response tokens. At 0 the model has seen only the prompt.
POSITIONS = [0, 1, 2, 3, 4, 6, 8, 11, 14, 18, 24, 32]


def read_features(
    model: PreTrainedModel, examples: Sequence[Example], tokens_per_pass: int
) -> dict[str, Tensor]:
    """Compute four vectors for each example, under the names by which they are stored.

    states    each layer's mean hidden state over the response
    early     the same, with most weight on the first tokens
    gains     each MLP neuron's gradient times its activation
    profile   the surprisal and the entropy at each of the first tokens
    """
    model.requires_grad_(False)
    checkpoint_if_memory_is_short(model, max([tokens_per_pass, *map(len, examples)]))
    compute = partial(_features, model)
    return in_batches(compute, examples, model.device, tokens_per_pass, "reading")


@torch.no_grad()
def read_states(
    model: PreTrainedModel, examples: Sequence[Example], tokens_per_pass: int
) -> dict[str, Tensor]:
    """Read states for probes, as [examples, places, width].

    Under `layer` is each layer's mean, and under `position` a late layer at each of POSITIONS.
    """

    def compute(batch: Batch) -> dict[str, Tensor]:
        reading = read(model, batch.ids, batch.lengths, keep_layers=True)
        layers, shares = reading.layers, batch.response_shares
        counts = torch.tensor(POSITIONS, device=model.device)
        so_far = counts.minimum(batch.in_response.sum(1, keepdim=True))
        places = reading.place.gather(1, batch.prompt_lengths[:, None] - 1 + so_far)
        return {
            "layer": torch.stack([reading.sums(layer, shares) for layer in layers], dim=1),
            "position": layers[round(0.75 * (len(layers) - 1))][places].float(),
        }

    return in_batches(compute, examples, model.device, tokens_per_pass, "reading states")


@torch.enable_grad()
def _features(model: PreTrainedModel, batch: Batch) -> dict[str, Tensor]:
    """Compute one batch's features, in one forward and one backward pass.

    Gradient times activation says how much turning a neuron up would favour this response. Tokens
    that the model was sure of add nothing to it, so it describes the choices made.
    """
    first = (batch.prompt_lengths - PROMPT_TOKENS_IN_GRADIENTS).clamp(min=0)
    positions = torch.arange(batch.ids.shape[1], device=model.device)
    counted = (positions >= first[:, None]) & (positions < batch.lengths[:, None])
    by_module: dict[nn.Module, Tensor] = {}
    embedded: list[Tensor] = []

    def keep(module: nn.Module, products: Tensor) -> None:
        by_module[module] = reading.sums(products.flatten(0, -2), counted)

    def tapped(module: nn.Module, values: Any) -> Any:
        if isinstance(values, tuple):
            return tapped(module, values[0]), *values[1:]
        return _Tap.apply(values, partial(keep, module))

    # The hooks stay through the backward pass, in which checkpointing repeats the layers.
    with ExitStack() as hooks:
        embed = model.get_input_embeddings()
        hooks.enter_context(
            embed.register_forward_hook(lambda _, __, x: embedded.append(x.requires_grad_()))
        )
        for reader in _mlp_output_layers(model):
            hooks.enter_context(reader.register_forward_pre_hook(tapped))
        for mixture in (e for e in model.modules() if hasattr(e, "experts") and hasattr(e, "gate")):
            # A token reaches only some experts' neurons, so the block's output is used instead.
            hooks.enter_context(mixture.register_forward_hook(lambda m, _, x: tapped(m, x)))
        reading = read(model, batch.ids, batch.lengths, start=first, keep_layers=True)
        surprisal, entropy, _ = token_scores(model, batch, reading.predicting(batch))
        torch.autograd.grad(-surprisal.sum(), embedded[0])
    attributions = list(by_module.values())[::-1]
    with torch.no_grad():
        into_response = (positions - batch.prompt_lengths[:, None]).clamp(min=0)
        fading = batch.in_response * (-into_response / EARLY_TOKENS).exp()
        # A few dimensions of a large model dwarf the rest, and differ in size between layers.
        means, early = (
            [normalize(reading.sums(layer, weights)) for layer in reading.layers]
            for weights in (batch.response_shares, fading)
        )
        # Where the model had a choice (entropy), and how unlikely its choice was (surprisal).
        profile = [surprisal.clamp(max=MAX_SURPRISAL), entropy]
        return {
            "states": _sketch(torch.cat(means, 1)),
            "gains": normalize(_sketch(torch.cat(attributions or means, 1))),
            "profile": torch.cat([batch.from_response(e, PROFILE_TOKENS) for e in profile], 1),
            "early": _sketch(torch.cat(early, 1)),
        }


class _Tap(torch.autograd.Function):
    """Passes gradient times activation to a callback in the backward pass, so neither is kept."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, keep: Callable[[Tensor], None]) -> Tensor:
        ctx.save_for_backward(values)
        ctx.keep = keep
        return values.view_as(values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        ctx.keep(gradient * ctx.saved_tensors[0])
        return gradient, None


def _mlp_output_layers(model: PreTrainedModel) -> list[nn.Module]:
    """Find the MLPs' output layers, whose input is wider than the hidden state."""
    width = model.config.get_text_config().hidden_size
    return [
        module
        for module in model.modules()
        if (isinstance(module, nn.Linear) and module.in_features > width)
        or (isinstance(module, Conv1D) and module.nx > width)
    ]


def _sketch(features: Tensor) -> Tensor:
    """Project to at most MOST_FEATURES columns with a count sketch, which has a fixed seed.

    A count sketch preserves inner products on average, at a size that does not grow with the model.
    """
    features = features.float()
    if features.shape[1] <= MOST_FEATURES:
        return features
    generator = torch.Generator().manual_seed(0)
    signs = torch.randn(features.shape[1], generator=generator).sign().to(features)
    order = torch.randperm(features.shape[1], generator=generator).to(features.device)
    padded = pad((features * signs)[:, order], (0, -features.shape[1] % MOST_FEATURES))
    return padded.view(len(features), -1, MOST_FEATURES).sum(1)
