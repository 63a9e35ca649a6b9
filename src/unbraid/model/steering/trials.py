"""The trained generator's responses in the steering comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unbraid.model.backbone.batches import examples_of
from unbraid.model.conditioning.base import Condition
from unbraid.model.engines.interface import Guidance, Request
from unbraid.model.engines.responder import Responder
from unbraid.model.factorization import Factorization
from unbraid.model.guiding.guided import Guided
from unbraid.model.latents.strategies import Parameters, row_of
from unbraid.model.steering.setup import Setup
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row


def control_trials(prompts: Sequence[Row], axis: int, values: int, repeats: int) -> list[Row]:
    """Ask for every value of the axis on every prompt, `repeats` times."""
    return [
        prompt | {"axis": axis, "axis_value": value, "draw": draw}
        for prompt in prompts
        for value in range(values)
        for draw in range(repeats)
    ]


def dial_settings(chosen: float, dial: Sequence[float]) -> list[tuple[str, str, float]]:
    """The method, setting and strength of a guide's own trials, and then of those on its dial."""
    return [
        ("dial" if place else "generator", f"strength {times * chosen:.3g}", times * chosen)
        for place, times in enumerate([1, *dial])
    ]


@dataclass(frozen=True)
class Generator:
    """Draws z as `Model.generate` and `Model.explore` do, and samples the generator under it."""

    setup: Setup
    model: Factorization | Guided
    responder: Responder
    max_new_tokens: int
    seed: int

    def fixing(self, repeats: int, dial: Sequence[float] = ()) -> list[Row]:
        """Generate with each value of each axis on every prompt, and leave the other axes open.

        A guide is also tried at the multiples of its strength that are in `dial`.
        """
        latent, prompts = self.model.latent, self.setup.prompts
        prior, trials, z = self._prior(prompts), list[Row](), list[Tensor]()
        rows = [row for row in range(len(prompts)) for _ in range(repeats)]
        for axis, count in enumerate(self.setup.sizes):
            rng = torch.Generator().manual_seed(self.seed + axis)
            drawn = [latent.draw(latent.fixing(prior, {axis: e}), rows, rng) for e in range(count)]
            by_prompt = torch.stack(drawn).unflatten(1, (-1, repeats)).transpose(0, 1).flatten(0, 2)
            for way in self._ways(axis, dial):
                trials += [trial | way for trial in control_trials(prompts, axis, count, repeats)]
                z.append(by_prompt)
        return self.setup.with_plausibility(self._respond(trials, torch.cat(z)))

    def exploring(self, prompts: Sequence[Row], count: int) -> list[Row]:
        """Generate `count` responses to each prompt, spread over the strategies."""
        prior, rng = self._prior(prompts), torch.Generator()
        z = [
            self.model.latent.spread(row_of(prior, row), 0, count, rng)
            for row in range(len(prompts))
        ]
        trials = [e | {"method": "explore", "draw": draw} for e in prompts for draw in range(count)]
        return self.setup.with_values(self._respond(trials, torch.cat(z)))

    def _ways(self, axis: int, dial: Sequence[float]) -> list[Row]:
        if not isinstance(self.model, Guided):
            return [{"method": "generator"}]
        in_head = self.model.latent.in_head(self.model.latent.place_of(self.setup.group), axis)
        settings = dial_settings(float(self.model.strengths[in_head]), dial)
        return [dict(zip(("method", "setting", "strength"), e, strict=True)) for e in settings]

    def _prior(self, prompts: Sequence[Row]) -> Parameters:
        examples = examples_of(prompts, self.model.latent.place_of(self.setup.group))
        return self.model.prior(examples, self.setup.tokens_per_pass)

    def _respond(self, trials: Sequence[Row], z: Tensor) -> list[Row]:
        # The trials of one prompt and draw share their random numbers. So they differ only where
        # the steering acts, and a guide's responses share the work until then.
        requests = [
            Request(e["prompt_ids"], stable_seed(self.seed, e["prompt_id"], "axis" in e, e["draw"]))
            for e in trials
        ]
        condition: Condition | Guidance
        if isinstance(self.model, Guided) and "strength" in trials[0]:
            condition = self.model.condition(z, torch.tensor([e["strength"] for e in trials]))
        else:
            condition = self.model.condition(z)
        generator = self.model.generator
        drawn = self.responder.respond(generator, requests, self.max_new_tokens, False, condition)
        for row in drawn:
            if scores := row.pop("sampler_scores", None):
                row["surprisal"] = scores[0]
        return [
            trial | self.model.latent.columns(its_z) | response
            for trial, its_z, response in zip(trials, z, drawn, strict=True)
        ]
