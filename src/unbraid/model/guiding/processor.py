"""The guided generator inside transformers' own `generate`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from transformers import LogitsProcessor, PreTrainedModel

from unbraid.errors import UserError
from unbraid.model.backbone.outlooks import Outlook, watched_states, watching
from unbraid.model.engines.interface import Guidance


@contextmanager
def guiding(
    model: PreTrainedModel, guidance_for: Callable[[int], Guidance]
) -> Iterator[LogitsProcessor]:
    """Watch the model's states, and give a processor. `guidance_for` takes a number of rows."""
    with watching(model) as outputs:
        yield _Processor(outputs, guidance_for)


class _Processor(LogitsProcessor):
    _guidance: Guidance

    def __init__(self, outputs: dict[int, Tensor], guidance_for: Callable[[int], Guidance]) -> None:
        self._outputs, self._guidance_for = outputs, guidance_for
        self._ids = torch.zeros(0, 0)  # those of the call before

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if not self._outputs:
            raise UserError("Use this processor inside its `with` block, on the model given to it.")
        rows = torch.arange(len(input_ids), device=input_ids.device)
        width = len(self._outputs[0]) // len(rows)  # of the latest pass
        if input_ids[:, :-1].shape == self._ids.shape and input_ids[:, :-1].equal(self._ids):
            self._guidance.follow(rows, input_ids[:, -1])
        elif width < input_ids.shape[1] and input_ids[:, :-1].shape == self._ids.shape:
            raise UserError("A guide follows each row, so it cannot search beams. Set num_beams=1.")
        else:
            self._guidance = self._guidance_for(len(rows))
        states = watched_states(self._outputs, (rows + 1) * width - 1)
        self._ids, outlook = input_ids, Outlook.of(states, scores.float().log_softmax(1))
        self._outputs.clear()
        tilts = self._guidance.tilts(rows, outlook).to(scores)
        return scores.scatter_add(1, outlook.candidates.long(), tilts)
