"""Which samples, and which noise, each step gets. It is known beforehand, from the seed alone."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from unbraid.model.backbone.batches import Example
from unbraid.model.latents.registry import LATENTS
from unbraid.settings.schema import MOST_AXES, Training

UNASSIGNED = -1


class Draw(NamedTuple):
    examples: list[Example]
    noise: Tensor  # standard normal, behind each example's z


def schedule(
    groups: Tensor, codes: Tensor, settings: Training, seed: int, prompts: Tensor | None = None
) -> Iterator[tuple[list[int], Tensor]]:
    """For each step, places among the samples that have these groups and codes, and the noise."""
    generator = torch.Generator().manual_seed(seed)
    pools = groups if settings["equal_groups"] else torch.zeros_like(groups)
    places, size = torch.arange(len(groups)), settings["batch_size"]
    shuffle = partial(_shuffled_forever, prompts, settings["samples_together"], generator)
    everything = _stream(places, pools, codes, shuffle)
    repeats = _repeats(groups, codes, settings["most_repeats"])
    assigned = _stream(places.repeat_interleave(repeats), pools, codes, shuffle)
    width = MOST_AXES if LATENTS[settings["latent"]].has_axes else settings["latent_dimensions"]
    for step in range(settings["steps"]):
        chosen = list(islice(assigned if step < assigned_steps(settings) else everything, size))
        yield chosen, torch.randn(size, width, generator=generator)


def draws_from(examples: Sequence[Example], settings: Training, seed: int) -> Iterator[Draw]:
    groups = torch.tensor([each.group for each in examples])
    codes = torch.tensor([UNASSIGNED if each.code is None else each.code for each in examples])
    for places, noise in schedule(groups, codes, settings, seed):
        yield Draw([examples[place] for place in places], noise)


def assigned_steps(settings: Training) -> int:
    """How many steps follow the first assignment, before the posterior takes over."""
    if LATENTS[settings["latent"]].has_axes:
        return settings["steps"]
    share = 0 if settings["start"] == "random" else settings["assigned_share"]
    return round(share * settings["steps"])


def _repeats(groups: Tensor, codes: Tensor, most: int) -> Tensor:
    """How often each assigned sample must come for its code to match its group's commonest."""
    repeats = torch.zeros_like(codes)
    for group in groups[codes != UNASSIGNED].unique():
        own = (groups == group) & (codes != UNASSIGNED)
        counts = codes[own].bincount()
        repeats[own] = (counts.max() // counts[codes[own]]).clamp(max=most)
    return repeats


def _stream(
    places: Tensor, pools: Tensor, codes: Tensor, shuffle: Callable[[Tensor], Iterator[int]]
) -> Iterator[int]:
    """Endless. The pools take turns, however many samples each has.

    A pool with more assigned codes has more to learn: it gets a turn for each code but the first.
    """
    members = [places[pools[places] == pool] for pool in pools[places].unique()]
    turns = []
    for pool in sorted(members, key=lambda pool: int(pool[0])):
        turns += [shuffle(pool)] * max(1, int(codes[pool].max()))
    for turn in zip(*turns, strict=True):
        yield from turn


def _shuffled_forever(
    prompts: Tensor | None, together: int, generator: torch.Generator, places: Tensor
) -> Iterator[int]:
    """Those of one prompt come in runs of so many."""
    while True:
        shuffled = places[torch.randperm(len(places), generator=generator)]
        if prompts is not None and together > 1:
            own, order = prompts[shuffled].sort(stable=True)
            first = torch.searchsorted(own, own)
            runs = first + (torch.arange(len(own)) - first) // together
            ranks = torch.randperm(len(own), generator=generator)
            shuffled = shuffled[order][ranks[runs].argsort(stable=True)]
        yield from map(int, shuffled.numpy())
