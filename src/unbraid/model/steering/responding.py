"""Answer a caller of `Model.generate`: check what was asked for, and say what each response has."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from unbraid.axes.strategies import by_names, fixed_values
from unbraid.model.steering.calls import Response, checked_strengths
from unbraid.model.steering.generator import CheckedGenerator, Sampling
from unbraid.model.strategies import Strategies
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row

WHOLE_Z = object()  # in place of a strategy, where every value that a z sets is asked for
NO_READERS = "This model has no readers, so nothing is checked. To add them, repeat its run."
NO_READER = (
    "An axis has no reader here, and is not checked. If it is a function, give it in define."
)


@torch.no_grad()
def respond(
    generator: CheckedGenerator,
    prompts: Sequence[Row],
    latents: Tensor,
    strategies: Sequence[Any],
    how: Sampling,
    rng: torch.Generator,
    strength: float | None,
    check: bool,
) -> list[Response]:
    """Generate a response to each prompt under its z, which was chosen for its strategy."""
    latent, readers = generator.model.latent, generator.readers
    asked = [_asked_by(latent, *pair) for pair in zip(strategies, latents, strict=True)]
    checked = [_checkable(generator, *e) if check else {} for e in zip(asked, latents, strict=True)]
    if check and checked != asked:
        warnings.warn(NO_READER if readers else NO_READERS, stacklevel=4)
    seeds = [stable_seed(rng.initial_seed(), row) for row in range(len(prompts))]
    strengths = checked_strengths(strength, len(prompts))
    drawn = generator.draw(prompts, latents, checked, seeds, how, strengths).chosen()
    if readers and generator.is_exact:  # it reports a response's value on every axis
        group = int(latents[0, 0])
        values = readers.values(group, readers.readable(group), drawn)
        drawn = [row | {"read": own} for row, own in zip(drawn, values, strict=True)]

    def response(number: int, row: Row) -> Response:
        z, strategy = latents[number], latent.describe(latents[number])
        if generator.is_exact or not row["is_hit"]:
            strategy = by_names(row["read"], latent.axes_of(int(z[0])))
        is_whole = bool(checked[number]) and checked[number] == asked[number]
        accepted = row["is_hit"] and (
            True if is_whole or not _names_any(strategies[number]) else None
        )
        effective = row["effective_draws"] if checked[number] else None
        return Response(
            row["response"], strategy, row["finished"], row["draws"], accepted, effective
        )

    return [response(number, row) for number, row in enumerate(drawn)]


def _names_any(strategy: Any) -> bool:
    return bool(strategy) if isinstance(strategy, Mapping) else strategy is not None


def _asked_by(latent: Strategies, strategy: Any, z: Tensor) -> dict[int, int]:
    """Return the values of axes that a caller asked for. The router's draws are not among them."""
    if strategy is None or not isinstance(latent.describe(z), Mapping):
        return {}
    if isinstance(strategy, Mapping):
        return fixed_values(strategy, latent.axes_of(int(z[0])))
    return latent.values_of(z)


def _checkable(generator: CheckedGenerator, asked: dict[int, int], z: Tensor) -> dict[int, int]:
    """Leave out the axes that cannot be read. Exact steering keeps them, and so is refused."""
    if not asked or generator.is_exact:
        return asked
    readable = generator.readers.readable(int(z[0])) if generator.readers else []
    return {axis: value for axis, value in asked.items() if axis in readable}
