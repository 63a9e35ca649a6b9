"""The guide as a logits processor for transformers' own `generate`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessor, PreTrainedModel

from unbraid.errors import UserError
from unbraid.model.backbone.hidden_states import captured_states, capturing_states
from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.engines.interface import Guidance, Tilter

# What `generate` keeps of the model's own generation config.
KEPT_SETTINGS = ("bos_token_id", "eos_token_id", "pad_token_id", "max_length", "max_new_tokens")
COMPARED_WEIGHTS = 2**16  # of each tensor
ROUNDING = 2**-7  # the most, as a share, by which bfloat16 changes a weight


def check_is_the_base(base: PreTrainedModel, model: PreTrainedModel) -> None:
    """Refuse a caller's `model` unless it has the weights of `base`, in any precision."""
    if model.device != base.device:
        raise UserError(f"That model is on {model.device}, and this one on {base.device}. Move it.")
    ours, theirs = dict(base.named_parameters()), dict(model.named_parameters())
    for name in [*theirs, *ours]:
        if not (name in ours and name in theirs and _are_alike(ours[name], theirs[name])):
            raise UserError(
                f"That is not this guide's base model: it differs in {name}. Load the one that "
                "its run sampled, with no adapter or quantization."
            )


def _are_alike(ours: Tensor, theirs: Tensor) -> bool:
    # An odd step meets every column of a matrix whose width is a power of two.
    step = ours.numel() // COMPARED_WEIGHTS | 1
    first, second = (each.flatten()[::step].float().cpu() for each in (ours, theirs))
    return ours.shape == theirs.shape and first.allclose(second, rtol=ROUNDING, atol=1e-6)


@contextmanager
def guiding(
    model: PreTrainedModel, guidance_for: Callable[[int], Guidance], hidden_states: bool = False
) -> Iterator[LogitsProcessor]:
    """Yield a logits processor. `guidance_for` makes the guidance for a batch of some rows.

    Meanwhile the model samples plainly. Its own temperature, top-p and penalties would give another
    distribution than the one that the head has learnt.
    """
    own = model.generation_config
    kept = {name: getattr(own, name) for name in KEPT_SETTINGS}
    with capturing_states(model, hidden_states) as states:
        processor = _Processor(states, guidance_for)
        model.generation_config = GenerationConfig(do_sample=True, top_k=0, **kept)
        try:
            with model.register_forward_hook(processor.keep_logits, with_kwargs=True):
                yield processor
        finally:
            model.generation_config = own


class _Processor(LogitsProcessor):
    """Reads the model's own logits, since the scores that it is given may carry penalties."""

    _tilter: Tilter

    def __init__(self, states: dict[int, Tensor], guidance_for: Callable[[int], Guidance]) -> None:
        self._states, self._guidance_for = states, guidance_for
        self._logits: Tensor | None = None
        self._ids = torch.zeros(0, 0)  # the previous call's input_ids
        self._width = 0  # the tokens of a row in the latest pass

    def keep_logits(self, model: Any, arguments: Any, named: dict[str, Any], output: Any) -> None:
        given = (
            named.get("input_ids") if named.get("inputs_embeds") is None else named["inputs_embeds"]
        )
        self._logits, self._width = (
            output.logits[:, -1],
            (arguments[0] if given is None else given).shape[1],
        )

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if self._logits is None:
            raise UserError("Use this processor inside its `with` block, on the model given to it.")
        rows, width = torch.arange(len(input_ids), device=input_ids.device), self._width
        if input_ids[:, :-1].shape == self._ids.shape and input_ids[:, :-1].equal(self._ids):
            self._tilter.follow(rows, input_ids[:, -1])
        elif width < input_ids.shape[1] and input_ids[:, :-1].shape == self._ids.shape:
            raise UserError("A guide follows each row, so it cannot search beams. Set num_beams=1.")
        else:
            guidance = self._guidance_for(len(rows))
            self._tilter = guidance.tilter(len(rows))
            guidance.start(rows, rows)
        features = StepFeatures.of(self._logits.float().log_softmax(1))
        if self._states:
            features = features._replace(
                states=captured_states(self._states, (rows + 1) * width - 1)
            )
        self._ids, self._logits = input_ids, None
        tilts = self._tilter.tilts(rows, features).to(scores)
        return scores.scatter_add(1, features.candidates.long(), tilts)
