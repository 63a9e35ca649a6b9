"""The evaluation's trials for a guide, whose z is a value on its first axis.

Later axes are finer, and may have values that a second prompt cannot take. Only the centres
have them.
"""

import random
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from unbraid.model.backbone.batches import examples_of
from unbraid.model.evaluation.trials import Choices, Trial
from unbraid.model.guiding.guided import Guided
from unbraid.model.steering.generator import CheckedGenerator, Sampling
from unbraid.model.steering.readers import Readers
from unbraid.model.strategies import rows_of
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row


class AxisChoices(Choices):
    """Draws a z from the exact router, as the value of one of the prompt's `samples`."""

    def __init__(
        self,
        model: Guided,
        readers: Readers,
        prompts: Sequence[Row],
        samples: Sequence[Row],
        seed: int,
    ) -> None:
        self._model, self._prompts = model, prompts
        self._index = index = model.latent.group_index(prompts[0]["group"])
        self._rng = random.Random(stable_seed(seed, prompts[0]["group"]))
        self._priors = rows_of(model.prior(examples_of(prompts, index), readers.tokens_per_pass))
        self._values_on = defaultdict(list)
        axes = range(len(model.latent.axes_of(index)[:1]))
        for row, values in zip(samples, readers.values(index, axes, samples), strict=True):
            self._values_on[row["prompt_id"]].append(values)

    def from_router(self, prompts: Sequence[int]) -> Sequence[Tensor]:
        drawn = [self._rng.choice(self._values_on[self._prompts[n]["prompt_id"]]) for n in prompts]
        return [self._model.latent.z_of(values, self._index) for values in drawn]

    def spread(self, prompt: int, count: int) -> Sequence[Tensor]:
        return list(self._model.spread(self._priors[prompt], {}, count, torch.Generator()))

    def centres(self) -> Sequence[Tensor]:
        latent = self._model.latent
        return [z for _, z in latent.export_points(latent.groups()[self._index], None)]


def guided_generations(
    generator: CheckedGenerator, trials: Sequence[Trial], variant: str, seed: int, how: Sampling
) -> list[Row]:
    """Generate each trial's response, as a row of the generations table. A miss stays in."""
    z = torch.stack([trial.z for trial in trials if trial.z is not None])
    asked = list(map(generator.model.latent.values_of, z))
    prompts, seeds = [e.prompt for e in trials], [e.seed(variant, seed) for e in trials]
    drawn = generator.draw(prompts, z, asked, seeds, how).chosen()
    codes = z.unique(dim=0, return_inverse=True)[1].tolist()
    return [
        response
        | {"variant": variant, "seed": seed, "kind": trial.kind, "draw": trial.draw, "code": code}
        for trial, response, code in zip(trials, drawn, codes, strict=True)
    ]
