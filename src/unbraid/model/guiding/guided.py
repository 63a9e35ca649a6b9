"""The guided model: the frozen base model, and a head that serves as its router and its guide."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor, PreTrainedModel

from unbraid.errors import UserError
from unbraid.model.backbone.batches import UNKNOWN_GROUP, Example
from unbraid.model.backbone.step_features import (
    StepFeatures,
    captured_states,
    capturing_states,
    read_step_features,
)
from unbraid.model.engines.interface import Guidance
from unbraid.model.guiding import tilting
from unbraid.model.guiding.axis_values import OPEN, AxisValues
from unbraid.model.guiding.head import Head, embedding_table, option_of, option_shares
from unbraid.model.guiding.tally import RunningTally
from unbraid.model.protocol import AxisStrategy, Parameters

# `explore` skips a value to which the router gives less than this on the prompt.
LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Guided:
    """A `FactoredModel` without an adapter.

    `strengths` has a default strength for each of the head's axes. The head's last axis predicts
    the prompt's group.
    """

    base: PreTrainedModel
    head: Head
    strengths: Tensor
    latent: AxisValues
    adapter_rank = None

    @property
    def generator(self) -> PreTrainedModel:
        return self.base

    @property
    def embeddings(self) -> Tensor:
        return embedding_table(self.base)

    def condition(self, z: Tensor, strengths: Tensor | None = None) -> "HeadGuidance":
        """Guide each request by its z, at its strength or else at each axis's default."""
        return HeadGuidance(self, z, strengths)

    def check_is_the_base(self, model: PreTrainedModel) -> None:
        """Refuse a caller's model unless it is the one whose states the head learnt to read."""
        ours, theirs = self.embeddings, embedding_table(model)
        if (device := theirs.device) != ours.device:
            raise UserError(f"That model is on {device}, and this one on {ours.device}. Move it.")
        our_rows, their_rows = ours[:64].float(), theirs[:64].float()
        if ours.shape != theirs.shape or not our_rows.allclose(their_rows, rtol=0.01, atol=1e-4):
            raise UserError(
                "That is not this guide's base model. Load the one that its run sampled."
            )

    def strength_of(self, index: int, axis: int) -> float:
        return float(self.strengths[self.latent.head_index(index, axis)])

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
        """Route: average the head's predictions over the response's possible first tokens."""
        prompts = [Example(each.prompt_ids, [0]) for each in examples]
        device, parts = self.base.device, read_step_features(self.base, prompts, tokens_per_pass)
        features, numbers = (
            StepFeatures.joined(parts).to(device),
            torch.arange(len(parts), device=device),
        )
        progress = RunningTally(self.head.tally, len(prompts)).progress(
            numbers, features.candidates
        )
        chances = self.head.chances(features, progress, self.embeddings)
        expected = torch.einsum("po,poav->pav", option_shares(features), chances)
        return self._parameters(examples, expected.cpu())

    def posterior(self, examples: Sequence[Example], tokens_per_pass: int) -> Parameters:
        """Return the head's prediction after each response's last token."""
        chances, head, device = [], self.head, self.base.device
        all_features = read_step_features(self.base, examples, tokens_per_pass)
        for example, features in zip(examples, all_features, strict=True):
            tokens = torch.tensor(example.response_ids, device=device)[:, None]
            progress = head.tally.along(tokens[:, 0], tokens).at(slice(-1, None))
            vectors = head.token_vectors(tokens[-1:], self.embeddings)
            logits = head(head.standardised(features.states[-1:].to(device)), vectors, progress)
            chances.append(logits[0, 0].softmax(-1).cpu())
        return self._parameters(examples, torch.stack(chances))

    def _parameters(self, examples: Sequence[Example], chances: Tensor) -> Parameters:
        """Select each example's own group's axes from the predictions on all the head's axes."""
        groups = torch.tensor([each.group for each in examples])
        groups = torch.where(groups == UNKNOWN_GROUP, chances[:, -1].argmax(1), groups)
        axes = self.latent.head_index(groups[:, None], torch.arange(self.latent.most_axes))
        own = chances[torch.arange(len(groups))[:, None], axes.clamp(max=chances.shape[1] - 1)]
        return {"groups": groups, "chances": own}


class HeadGuidance(Guidance):
    """Guides each request by its own z. If a z sets several axes, their weights multiply."""

    def __init__(self, model: Guided, z: Tensor, strengths: Tensor | None) -> None:
        self._head, self._embeddings = model.head, model.embeddings
        z = z.to(model.base.device)
        # Sort each request's set axes first, so that only a few columns need computing.
        is_open, indices = (z[:, 1:] == OPEN).int().sort(stable=True)
        indices = indices[:, : int((1 - is_open).sum(1).max())]
        self._values = z[:, 1:].gather(1, indices)
        self._axes = model.latent.head_index(z[:, :1], indices) * (self._values != OPEN)
        own = model.strengths[self._axes]
        own = own if strengths is None else strengths.to(own)[:, None].expand_as(own)
        self._strengths = own[..., None, None]
        self._tally = RunningTally(model.head.tally, len(z))
        self._router = model.strengths.new_zeros(*indices.shape, model.head.has_value.shape[1], 1)
        self._belief = self._router.clone()

    def tilts(self, requests: Tensor, features: StepFeatures) -> Tensor:
        progress = self._tally.progress(requests, features.candidates)
        rows = torch.arange(len(requests), device=requests.device)[:, None]
        # The shape is [requests, set axes, values, options].
        chances = self._head.chances(features, progress, self._embeddings).movedim(1, -1)
        chances, shares = (
            chances[rows, self._axes[requests]],
            option_shares(features)[:, None, None],
        )
        is_new = progress.length == 0
        router = (shares[is_new] * chances[is_new]).sum(-1, keepdim=True)
        self._router[requests[is_new]] = self._belief[requests[is_new]] = router
        own = self._belief[requests], self._router[requests], self._strengths[requests]
        self._features, self._weights = features, tilting.weights(chances, shares, *own)
        values = self._values[requests][..., None]
        asked = torch.take_along_dim(self._weights, values.clamp(min=0)[..., None], 2)[:, :, 0]
        logits = (asked.log() * (values != OPEN)).sum(1)
        return logits[:, :-1] - logits[:, -1:]

    def follow(self, requests: Tensor, tokens: Tensor) -> None:
        option = option_of(tokens, self._features)
        self._belief[requests] = tilting.updated(self._belief[requests], self._weights, option)
        self._tally.follow(requests, tokens)


@contextmanager
def guiding(
    model: PreTrainedModel, guidance_for: Callable[[int], Guidance]
) -> Iterator[LogitsProcessor]:
    """Yield a logits processor for transformers' `generate`, and capture the model's states.

    `guidance_for` makes the guidance for a batch, given its number of rows.
    """
    with capturing_states(model) as outputs:
        yield _Processor(outputs, guidance_for)


class _Processor(LogitsProcessor):
    _guidance: Guidance

    def __init__(self, outputs: dict[int, Tensor], guidance_for: Callable[[int], Guidance]) -> None:
        self._outputs, self._guidance_for = outputs, guidance_for
        self._ids = torch.zeros(0, 0)  # the previous call's input_ids

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if not self._outputs:
            raise UserError("Use this processor inside its `with` block, on the model given to it.")
        rows = torch.arange(len(input_ids), device=input_ids.device)
        width = len(self._outputs[0]) // len(rows)  # tokens a row in the latest pass
        if input_ids[:, :-1].shape == self._ids.shape and input_ids[:, :-1].equal(self._ids):
            self._guidance.follow(rows, input_ids[:, -1])
        elif width < input_ids.shape[1] and input_ids[:, :-1].shape == self._ids.shape:
            raise UserError("A guide follows each row, so it cannot search beams. Set num_beams=1.")
        else:
            self._guidance = self._guidance_for(len(rows))
        states = captured_states(self._outputs, (rows + 1) * width - 1)
        self._ids, features = input_ids, StepFeatures.of(states, scores.float().log_softmax(1))
        self._outputs.clear()
        tilts = self._guidance.tilts(rows, features).to(scores)
        return scores.scatter_add(1, features.candidates.long(), tilts)
