"""The frozen base model as a generator: alone, or with a head that is its router and its guide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.errors import UserError
from unbraid.model.backbone.batches import UNKNOWN_GROUP, Example
from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.backbone.step_reading import read_step_features
from unbraid.model.engines.interface import Guidance
from unbraid.model.guiding.axis_values import AxisValues
from unbraid.model.guiding.guide import Asked, Guide
from unbraid.model.guiding.head import Head, option_shares
from unbraid.model.guiding.positions import kept_positions
from unbraid.model.guiding.tally import RunningTally
from unbraid.model.strategies import AxisStrategy, Parameters

# `explore` skips a value to which the router gives less than this on the prompt.
LEAST_SHARE = 0.01
# These bound the memory of `posterior`: the responses, and their first positions, that it holds.
READ_AT_ONCE, DENSE = 256, 64


@dataclass(frozen=True)
class Unguided:
    """A `FactoredModel` that proposes the base model's own responses, whatever is asked for."""

    base: PreTrainedModel
    latent: AxisValues
    adapter_rank = None

    @property
    def generator(self) -> PreTrainedModel:
        return self.base

    def condition(self, z: Tensor, strengths: Tensor | None = None) -> Guidance | None:
        if strengths is not None:
            raise UserError("Only the variant `guided` has `strength`. This model has no head.")
        return None

    def strength_of(self, index: int, axis: int) -> float | None:
        return None

    def choose(
        self,
        examples: Sequence[Example],
        strategies: Sequence[Any],
        group: str | None,
        rng: torch.Generator,
        tokens_per_pass: int,
    ) -> Tensor:
        """Return a z for each prompt. Nothing is drawn: the base model decides the open axes."""
        indices = [each.group if len(self.latent.codes) > 1 else 0 for each in examples]
        if UNKNOWN_GROUP in indices:
            indices = self.prior(examples, tokens_per_pass)["groups"].tolist()
        return torch.stack(list(map(self.latent.z_of, strategies, indices)))

    def spread(
        self, prior: Parameters, held: AxisStrategy, count: int, rng: torch.Generator
    ) -> Tensor:
        """Take each value of the first axis, and then the other leading axes' less likely values.

        Asking for an axis's likeliest value is much like not steering, so that is done only once.
        """
        latent, index = self.latent, int(prior["groups"])
        start, (chances,) = latent.z_of(held, index), latent.conditioned(prior, held)["chances"]
        order: list[Tensor] = []
        for axis in range(latent.leading[list(latent.codes)[index]]):
            shares, values = chances[axis].sort(descending=True)
            if len(likely := values[shares >= LEAST_SHARE]) > 1:
                for value in likely[1:] if order else likely:
                    order.append(start.index_fill(0, torch.tensor(1 + axis), value))
        return torch.stack(order or [start]).repeat(count, 1)[:count]

    def prior(self, examples: Sequence[Example], tokens_per_pass: int) -> Parameters:
        """Refuse, since only a head can tell a prompt's group."""
        raise UserError(f"Name the prompts' group, from {self.latent.groups()}.")

    def posterior(self, examples: Sequence[Example], tokens_per_pass: int) -> Parameters:
        return self.prior(examples, tokens_per_pass)


@dataclass(frozen=True)
class Guided(Unguided):
    """A `FactoredModel` whose head reweights the base model's next token.

    `strengths` has a default strength for each of the head's axes. The head's last axis predicts
    the prompt's group.
    """

    head: Head
    strengths: Tensor

    def condition(self, z: Tensor, strengths: Tensor | None = None) -> "HeadGuidance":
        """Guide each request by its z, at its strength or else at each axis's default."""
        return HeadGuidance(self, z, strengths)

    def strength_of(self, index: int, axis: int) -> float:
        return float(self.strengths[self.latent.head_index(index, axis)])

    def prior(self, examples: Sequence[Example], tokens_per_pass: int) -> Parameters:
        """Route: average the head's predictions over the response's possible first tokens."""
        prompts, device = [Example(each.prompt_ids, [0]) for each in examples], self.base.device
        features = StepFeatures.joined(self._last_steps(prompts, tokens_per_pass)).to(device)
        slots = torch.arange(len(prompts), device=device)
        progress = RunningTally(self.head.tally, len(prompts)).progress(slots, features.candidates)
        chances = self.head.chances(features, progress)
        expected = torch.einsum("po,poav->pav", option_shares(features), chances)
        return self._parameters(examples, expected.cpu())

    def posterior(self, examples: Sequence[Example], tokens_per_pass: int) -> Parameters:
        """Return the head's prediction after each response's last token."""
        chances, head, device = [], self.head, self.base.device
        all_features = self._last_steps(examples, tokens_per_pass)
        for example, features in zip(examples, all_features, strict=True):
            tokens = torch.tensor(example.response_ids, device=device)
            last = tokens[None, -1:]
            progress = head.tally.along(tokens, tokens.new_tensor([len(tokens) - 1]), last)
            logits = head(features.states.to(device), head.token_vectors[last], progress)
            chances.append(logits[0, 0].softmax(-1).cpu())
        return self._parameters(examples, torch.stack(chances))

    def _last_steps(self, examples: Sequence[Example], tokens_per_pass: int) -> list[StepFeatures]:
        """Return the head's input before each response's last token."""
        hidden, found = self.head.reads_hidden_states, []
        for first in range(0, len(examples), READ_AT_ONCE):
            some = examples[first : first + READ_AT_ONCE]
            read = read_step_features(self.base, some, tokens_per_pass, _some_and_the_last, hidden)
            for example, features in zip(some, read, strict=True):
                states = self.head.inputs(
                    features.states, _some_and_the_last(len(example.response_ids))
                )
                found.append(features._replace(states=states).at([-1]))
        return found

    def _parameters(self, examples: Sequence[Example], chances: Tensor) -> Parameters:
        """Select each example's own group's axes from the predictions on all the head's axes."""
        groups = torch.tensor([each.group for each in examples])
        groups = torch.where(groups == UNKNOWN_GROUP, chances[:, -1].argmax(1), groups)
        axes = self.latent.head_index(groups[:, None], torch.arange(self.latent.most_axes))
        own = chances[torch.arange(len(groups))[:, None], axes.clamp(max=chances.shape[1] - 1)]
        return {"groups": groups, "chances": own}


def _some_and_the_last(length: int) -> Tensor:
    """Choose the positions from which a response's mean state is estimated."""
    return torch.cat([kept_positions(DENSE, length - 1), torch.tensor([length - 1])])


class HeadGuidance(Guidance):
    """Guides each request by its own z."""

    def __init__(self, model: Guided, z: Tensor, strengths: Tensor | None) -> None:
        self._model, self._z, self._strengths = model, z, strengths
        asked = model.latent.asked(z, model.strengths, strengths)
        self._asked = Asked(*(each.to(model.base.device) for each in asked))
        self.reads_hidden_states = model.head.reads_hidden_states

    def tilter(self, slots: int) -> Guide:
        self._guide = Guide(self._model.head, slots, self._asked.axes.shape[1])
        return self._guide

    def start(self, slots: Tensor, requests: Tensor) -> None:
        self._guide.start(slots, self._asked.at(requests))

    def vllm_arguments(self, request: int) -> dict[str, Any]:
        latent, index = self._model.latent, int(self._z[request, 0])
        values, axes = latent.values_of(self._z[request]).items(), latent.axes_of(index)
        strategy = ",".join(f"{axes[axis]['number']}={value}" for axis, value in values)
        strength = {} if self._strengths is None else {"strength": float(self._strengths[request])}
        return {"strategy": strategy, "group": latent.groups()[index], **strength} if values else {}
