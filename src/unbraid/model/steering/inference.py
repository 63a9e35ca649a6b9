"""The router and the posterior behind `Model.route` and `Model.infer`.

A `group` is an index, or UNKNOWN_GROUP. With an `axis`, only that axis's results are filled in.
"""

from collections.abc import Sequence
from typing import Any

import torch

from unbraid.axes.strategies import axis_index
from unbraid.defaults import TOKENS_PER_PASS
from unbraid.model.backbone.batches import UNKNOWN_GROUP, examples_of
from unbraid.model.engines.interface import Request
from unbraid.model.guiding.guided import Unguided
from unbraid.model.protocol import FactoredModel
from unbraid.model.steering.calls import random_source
from unbraid.model.steering.generator import CheckedGenerator, Sampling
from unbraid.model.strategies import Parameters
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row


@torch.no_grad()
def prior(
    generator: CheckedGenerator,
    prompts: Sequence[Row],
    group: int,
    axis: Any,
    how: Sampling,
    seed: int | None,
) -> Parameters:
    """Compute r(z|x). Without a router, it is the mean posterior of `how.draws` base responses."""
    model = generator.model
    if not generator.is_exact:
        return model.prior(examples_of(prompts, group), TOKENS_PER_PASS)
    _asked_axes(model, _groups(model, prompts, group)[0], axis)  # refuses before any sampling
    stream = random_source(seed).initial_seed()
    rows = [prompt for prompt in prompts for _ in range(how.draws)]
    requests = [Request(row["prompt_ids"], stable_seed(stream, n)) for n, row in enumerate(rows)]
    drawn = generator.responder.respond(model.base, requests, how.max_new_tokens)
    read = posterior(generator, [a | b for a, b in zip(rows, drawn, strict=True)], group, axis)
    chances = read["chances"].unflatten(0, (-1, how.draws)).mean(1)
    return {"groups": read["groups"][:: how.draws], "chances": chances}


def posterior(
    generator: CheckedGenerator, rows: Sequence[Row], group: int, axis: Any
) -> Parameters:
    """Compute q(z|x,y). For a frozen base model, the readers give it wherever they can."""
    model, readers = generator.model, generator.readers
    if readers and isinstance(model, Unguided):
        groups = _groups(model, rows, group)
        asked = {index: _asked_axes(model, index, axis) for index in set(groups)}
        can_read = all(set(own) <= set(readers.readable(index)) for index, own in asked.items())
        if can_read or generator.is_exact:
            chances = readers.posterior(groups, asked, rows)
            return {"groups": torch.tensor(groups), "chances": chances}
    return model.posterior(examples_of(rows, group), TOKENS_PER_PASS)


def _groups(model: FactoredModel, rows: Sequence[Row], group: int) -> list[int]:
    if group == UNKNOWN_GROUP and len(model.latent.codes) > 1:
        return list(model.prior(examples_of(rows, group), TOKENS_PER_PASS)["groups"].tolist())
    return [max(0, group)] * len(rows)


def _asked_axes(model: FactoredModel, group: int, axis: Any) -> list[int]:
    axes = model.latent.axes_of(group)
    return list(range(len(axes))) if axis is None else [axis_index(axis, axes)]
