"""The guide as a logits processor of vLLM's, for both of its model runners.

GPUs use the runner V2, and the CPU build uses V1. vLLM loads this class by its name before anything
says which runner there is, so the one class has both interfaces. It runs in vLLM's environment.
"""

import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from vllm.v1.sample.logits_processor import LogitsProcessor as ForV1
from vllm.v1.sample.logits_processor import MoveDirectionality
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor as ForV2

from unbraid.defaults import GUIDE_VARIABLE
from unbraid.errors import UserError
from unbraid.model.guiding.guide import Asked
from unbraid.model.serving.served_guide import ServedGuide, asked_by

# These parameters change the logits before the guide reads them. Each has its neutral values.
NEUTRAL: dict[str, tuple[Any, ...]] = {
    "presence_penalty": (0,),
    "frequency_penalty": (0,),
    "repetition_penalty": (1,),
    "min_tokens": (0,),
    "logit_bias": (None, {}),
    "allowed_token_ids": (None,),
    "bad_words": (None, []),
    "structured_outputs": (None,),
}


class GuideProcessor(ForV1, ForV2):  # type: ignore[misc]
    def __init__(self, config: Any, device_or_states: Any, is_pin_memory: bool = False) -> None:
        """V1 gives the device, and V2 the requests' states."""
        if config.speculative_config or config.parallel_config.pipeline_parallel_size > 1:
            raise ValueError("A guide cannot run with speculative decoding or pipeline parallelism")
        self._states = device_or_states
        self._device = getattr(device_or_states, "device", device_or_states)
        sizes = config.scheduler_config.max_num_seqs, config.model_config.max_model_len
        self._guide = ServedGuide(_folder(), *sizes, self._device)
        self._slots: dict[int, int] = {}  # the guide's slot for each of vLLM's
        self._tokens: dict[int, tuple[int, list[int]]] = {}  # V1: a slot's prompt length and output
        self._added: dict[int, Asked] = {}  # V2: requests whose tokens are not written yet

    @classmethod
    def validate_params(cls, params: Any) -> None:
        """Raise the ValueError that the server turns into a 400."""
        try:
            is_steered = asked_by(params.extra_args, _folder()) is not None
        except UserError as error:
            raise ValueError(str(error)) from None
        for name, neutral in NEUTRAL.items() if is_steered else ():
            if getattr(params, name) not in neutral:
                raise ValueError(f"{name} changes the logits that the guide reads. Leave it out.")

    def is_argmax_invariant(self) -> bool:
        return False

    def update_state(self, update: Any) -> None:
        """Follow V1's changes to its batch."""
        if not update:
            return
        for row in [*update.removed, *(added[0] for added in update.added)]:
            self._release(row)
        for row, params, prompt, output in update.added:
            if asked := asked_by(params.extra_args, _folder()):
                prompt = prompt or [0]  # a prompt of embeddings has no tokens
                slot = self._guide.admit(asked, torch.tensor(prompt + output), len(prompt))
                self._slots[row], self._tokens[slot] = slot, (len(prompt), output)
        for source, target, direction in update.moved:
            if direction != MoveDirectionality.SWAP:
                self._release(target)
            moving = {target: self._slots.pop(source, None), source: self._slots.pop(target, None)}
            self._slots |= {row: slot for row, slot in moving.items() if slot is not None}

    def add_request(self, row: int, params: Any) -> bool:
        """Note the request that V2 has put in this row, and return whether it is steered."""
        self._release(row)
        self._added.pop(row, None)
        if asked := asked_by(params.extra_args, _folder()):
            self._added[row] = asked
        return asked is not None

    def apply(self, logits: Tensor, context: Any = None) -> Tensor:
        return self._apply_v1(logits) if context is None else self._apply_v2(logits, context)

    def _apply_v1(self, logits: Tensor) -> Tensor:
        table = []
        for row, slot in self._slots.items():
            prompt_length, output = self._tokens[slot]
            table.append([row, slot, prompt_length + len(output), output[-1] if output else 0])
        if table:
            self._guide.steer(logits, *torch.tensor(table, device=self._device).T)
        return logits

    def _apply_v2(self, logits: Tensor, context: Any) -> Tensor:
        states = self._states
        for row, asked in self._added.items():
            tokens = states.all_token_ids.gpu[row, : int(states.prefill_len.np[row])]
            self._slots[row] = self._guide.admit(asked, tokens, int(states.prompt_len.np[row]))
        self._added.clear()
        places = enumerate(context.idx_mapping_np.tolist())
        if table := [[place, self._slots[row]] for place, row in places if row in self._slots]:
            rows, slots = torch.tensor(table).to(self._device, non_blocking=True).T
            lengths, last = context.pos[rows].long() + 1, context.input_ids[rows].long()
            self._guide.steer(logits, rows, slots, lengths, last)
        return logits

    def _release(self, row: int) -> None:
        if (slot := self._slots.pop(row, None)) is not None:
            self._guide.release(slot)
            self._tokens.pop(slot, None)


def _folder() -> Path:
    return Path(os.environ[GUIDE_VARIABLE])
