"""The trained generator's responses in the steering comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.factorization import Factorization
from unbraid.model.latents.base import Parameters, row_of
from unbraid.model.steering.setup import Setup, examples_of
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


@dataclass(frozen=True)
class Generator:
    """Draws z as `Model.generate` and `Model.explore` do, and samples the generator under it."""

    setup: Setup
    model: Factorization
    responder: Responder
    max_new_tokens: int
    seed: int

    def fixing(self, axis: int, repeats: int) -> list[Row]:
        """Generate with each value of the axis on every prompt. The router draws the other axes."""
        latent, prompts, count = self.model.latent, self.setup.prompts, self.setup.sizes[axis]
        prior, rng = self._prior(prompts), torch.Generator().manual_seed(self.seed + axis)
        rows = [row for row in range(len(prompts)) for _ in range(repeats)]
        z = [latent.draw(latent.fixing(prior, {axis: value}), rows, rng) for value in range(count)]
        by_prompt = torch.stack(z).unflatten(1, (-1, repeats)).transpose(0, 1).flatten(0, 2)
        trials = control_trials(prompts, axis, count, repeats)
        return self.setup.with_plausibility(self._respond("generator", trials, by_prompt))

    def exploring(self, prompts: Sequence[Row], count: int) -> list[Row]:
        """Generate `count` responses to each prompt, spread over the strategies."""
        prior, rng = self._prior(prompts), torch.Generator()
        z = [
            self.model.latent.spread(row_of(prior, row), 0, count, rng)
            for row in range(len(prompts))
        ]
        trials = [prompt | {"draw": draw} for prompt in prompts for draw in range(count)]
        return self.setup.with_values(self._respond("explore", trials, torch.cat(z)))

    def _prior(self, prompts: Sequence[Row]) -> Parameters:
        examples = examples_of(prompts, self.model.latent.place_of(self.setup.group))
        return self.model.prior(examples, self.setup.tokens_per_pass)

    def _respond(self, method: str, trials: Sequence[Row], z: Tensor) -> list[Row]:
        keys = ("prompt_id", "axis", "axis_value", "draw")
        requests = []
        for trial in trials:
            seed = stable_seed(self.seed, method, *(str(trial.get(key)) for key in keys))
            requests.append(Request(trial["prompt_ids"], seed))
        generator, condition = self.model.generator, self.model.condition(z)
        drawn = self.responder.respond(generator, requests, self.max_new_tokens, False, condition)
        return [
            trial | self.model.latent.columns(its_z) | response | {"method": method}
            for trial, its_z, response in zip(trials, z, drawn, strict=True)
        ]
