"""A guide for the changing batch of a server, where each request has a strategy of its own.

This module runs in vLLM's environment, so it may import nothing that needs more than torch.
"""

import json
from collections import deque
from collections.abc import Mapping
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from unbraid.axes.strategies import parsed_strategy
from unbraid.defaults import MOST_STRENGTH
from unbraid.errors import UserError
from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.guiding.axis_values import AxisValues
from unbraid.model.guiding.guide import OPEN, Asked, Guide
from unbraid.model.guiding.head import HEAD_FILE, Head, head_sizes
from unbraid.seeds import stable_seed

ARGUMENTS = ("strategy", "strength", "group")
VLLMS_OWN_ARGUMENTS = ("kv_transfer_params", "ec_transfer_params")
MOST_AXES_AT_ONCE = 8
# The state of a request that has left the batch is kept until this many others have entered it.
KEPT_STATES = 1024


@cache
def strategies_in(folder: Path) -> tuple[AxisValues, Tensor]:
    """Return a guided model's axes, and their default strengths."""
    manifest = json.loads((folder / "unbraid.json").read_bytes())
    latent = AxisValues(manifest["codes"], manifest["leading"])
    latent.read_manifest(manifest)
    return latent, torch.tensor(manifest["strengths"], dtype=torch.float32)


def listed_strategies(latent: AxisValues, index: int) -> list[str]:
    """List a group's strategies as requests give them."""
    return [
        f"{axis['name']}={name or value}"
        for axis in latent.axes_of(index)
        for value, name in enumerate(axis["values"])
    ]


def asked_by(arguments: Mapping[str, Any] | None, folder: Path) -> Asked | None:
    """Read what a request's `vllm_xargs` ask for. The result is None for a plain request."""
    strategy, strength, group = map((arguments or {}).get, ARGUMENTS)
    (latent, defaults), is_number = strategies_in(folder), isinstance(strength, Real)
    if unknown := sorted({*(arguments or {})} - {*ARGUMENTS, *VLLMS_OWN_ARGUMENTS}):
        raise UserError(f"vllm_xargs takes strategy, strength and group, and not {unknown[0]!r}.")
    if strategy is None and strength is None:
        return None
    if strength is not None and not (is_number and 0 <= strength <= MOST_STRENGTH):
        raise UserError(f"strength must be a number from 0 to {MOST_STRENGTH}, not {strength!r}.")
    groups = latent.groups()
    if group not in groups and not (group is None and len(groups) == 1):
        raise UserError(f"Strategies belong to a group. Give `group`, from {groups}.")
    index = groups.index(group or groups[0])
    try:
        if not isinstance(strategy, str | int) or strategy == "":
            raise UserError('Give `strategy` as text, such as "AXIS=VALUE,AXIS=VALUE".')
        z = latent.z_of(parsed_strategy(str(strategy), latent.names, latent.axis_names()), index)
    except UserError as error:
        # UserError would shorten the list.
        choices = json.dumps(listed_strategies(latent, index), ensure_ascii=False)
        raise ValueError(f"{error} The strategies are {choices}.") from None
    asked = latent.asked(
        z[None], defaults, None if strength is None else torch.tensor([1.0 * strength])
    )
    if (spare := MOST_AXES_AT_ONCE - asked.axes.shape[1]) < 0:
        raise UserError(f"Ask for at most {MOST_AXES_AT_ONCE} axes at once.")
    pad = torch.nn.functional.pad
    return Asked(*(pad(e, (0, spare), value=OPEN * (e is asked.values)) for e in asked))


class ServedGuide:
    """Steers up to `rows` requests at once, each of at most `longest` tokens.

    A server may preempt a request, and later add it again without saying that it is the same one.
    The guide's belief cannot be rebuilt from the tokens, so a state outlives its request, and is
    found again by a hash of what was asked and of the tokens so far.
    """

    def __init__(self, folder: Path, rows: int, longest: int, device: torch.device) -> None:
        sizes = head_sizes(strategies_in(folder)[0].codes)
        head, count = Head.of_weights(load_file(folder / HEAD_FILE), sizes), rows + KEPT_STATES
        # One further slot takes the updates that no request is to get.
        self._guide, self._unused = Guide(head.to(device), count + 1, MOST_AXES_AT_ONCE), count
        self._free, self._device = deque(range(count)), device
        self._hashes, self._prompt_lengths = torch.zeros(
            2, count + 1, dtype=torch.long, device=device
        )
        generator = torch.Generator().manual_seed(0)
        self._factors = torch.randint(2**62, (longest + 1,), generator=generator, device="cpu").to(
            device
        )

    def admit(self, asked: Asked, tokens: Tensor, prompt_length: int) -> int:
        """Give a slot to a request that has these tokens so far, its prompt's among them."""
        slot, tokens = self._free.popleft(), tokens.to(self._device).long()
        slots = torch.tensor([slot], device=self._device)
        seed = stable_seed(json.dumps([each.tolist() for each in asked]), prompt_length)
        hashes = seed + ((tokens + 1) * self._factors[: len(tokens)]).cumsum(0)
        # A preempted request has usually drawn one token that its state has not followed yet.
        for followed in (len(tokens) - 1, len(tokens)) if len(tokens) > prompt_length else ():
            if sources := (self._hashes == hashes[followed - 1]).nonzero()[:, 0].tolist():
                self._guide.copy(sources[0], slot)
                if followed < len(tokens):
                    self._guide.follow(slots, tokens[-1:])
                break
        else:
            # If a state is lost, the belief starts again from what the head predicts next.
            self._guide.start(slots, Asked(*(each.to(self._device) for each in asked)))
            for position in range(prompt_length, len(tokens)):
                self._guide.tally.follow(slots, tokens[position : position + 1])
        self._hashes[slot], self._prompt_lengths[slot] = hashes[-1], prompt_length
        return slot

    def release(self, slot: int) -> None:
        self._free.append(slot)

    def steer(
        self, logits: Tensor, rows: Tensor, slots: Tensor, lengths: Tensor, last: Tensor
    ) -> None:
        """Tilt these `rows` of the logits in place.

        `lengths` has the number of tokens that each row's logits follow, and `last` the last of
        those. A row may be in the middle of its prefill, where its logits are not used.
        """
        has_grown = lengths > self._prompt_lengths[slots] + self._guide.tally.lengths[slots]
        growing = slots.where(has_grown, self._unused)
        self._guide.follow(growing, last)
        self._hashes[growing] += (last + 1) * self._factors[lengths - 1]
        features = StepFeatures.of(logits[rows].float().log_softmax(1))
        tilts = self._guide.tilts(slots, features)
        logits[rows[:, None], features.candidates.long()] += tilts.to(logits.dtype)
