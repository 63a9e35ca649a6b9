"""The training samples, and the order in which steps get them.

The order and the noise depend only on the seed. So only an index of all samples is held in memory,
and tokens are read for just the samples that will be drawn.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from unbraid.defaults import UNGROUPED
from unbraid.errors import UserError
from unbraid.model.backbone.batches import Example
from unbraid.model.latents.registry import LATENTS
from unbraid.model.samples import cap_of, framing_of
from unbraid.settings.schema import MOST_AXES, Training
from unbraid.storage.tables import among, read_parts, read_settings, read_table

MOST_PROMPTS, MOST_SAMPLES = 2000, 20_000
UNASSIGNED = -1


class Draw(NamedTuple):
    examples: list[Example]
    noise: Tensor  # standard normal draws, which decide each example's z


class TrainingData:
    def __init__(
        self, samples: Path, reference: Path, assignments: Path | None, use_groups: bool
    ) -> None:
        self._samples, self._reference = samples, reference
        self.framing = framing_of(samples) | {"max_new_tokens": cap_of(samples)}
        parts, tokens, self.longest = [], 0, 0
        keys = ["sample_id", "group", "prompt_id"]
        for part in read_parts(samples, "samples", [*keys, "split", "prompt_ids", "response_ids"]):
            part = part.filter(pc.field("split") == "train")
            tokens += len(pc.list_flatten(part["response_ids"]))
            lengths = pc.add(
                *(pc.list_value_length(part[e]) for e in ("prompt_ids", "response_ids"))
            )
            self.longest = max(self.longest, pc.max(lengths).as_py() or 0)
            parts.append(part.select(keys))
        index = pa.concat_tables(parts).sort_by("sample_id")
        groups = index["group"] if use_groups else pa.repeat(UNGROUPED, len(index))
        names = pc.unique(groups).sort()
        self._ids = index["sample_id"]
        self._groups = torch.tensor(pc.index_in(groups, names).to_numpy())
        prompts = index["prompt_id"]
        self._prompts = torch.tensor(pc.index_in(prompts, pc.unique(prompts)).to_numpy())
        self._codes = torch.full_like(self._groups, UNASSIGNED)
        if assignments:
            assigned = read_table(assignments, "assignments", ["sample_id", "code"])
            codes = assigned["code"].take(pc.index_in(self._ids, assigned["sample_id"]))
            self._codes = torch.tensor(codes.fill_null(UNASSIGNED).to_numpy())
        self.mean_length = tokens / len(index)
        self.scale: float = next(read_parts(reference, "reference", ["scale"]))["scale"][0].as_py()
        self.codes: dict[str, Any] = {
            name: max(1, int(self._codes[self._groups == place].max()) + 1)
            for place, name in enumerate(names.to_pylist())
        }
        facts = read_settings(assignments, "assignments") if assignments else {}
        self.codes |= facts.get("sizes", {})
        self.is_marked: bool = facts.get("is_marked", False)  # every axis, by some words

    def assigned(self) -> list[Example]:
        """Return a bounded subset of the samples that have codes, with their groups and codes."""
        (places,) = torch.where((self._codes != UNASSIGNED) & (self._prompts < MOST_PROMPTS))
        places = places[self._prompts[places].argsort(stable=True)[:MOST_SAMPLES]]
        rows = _rows_for(
            self._ids.take(places.tolist()),
            self._samples,
            "samples",
            ["prompt_ids", "response_ids"],
        )
        known = zip(self._groups[places].tolist(), self._codes[places].tolist(), strict=True)
        return [
            Example(**row, group=g, code=c)
            for row, (g, c) in zip(rows.to_pylist(), known, strict=True)
        ]

    def draws(self, settings: Training, seed: int) -> Iterator[Draw]:
        steps = list(schedule(self._groups, self._codes, settings, seed, self._prompts))
        drawn = sorted({place for places, _ in steps for place in places})
        row_of = {place: row for row, place in enumerate(drawn)}
        ids = self._ids.take(drawn)
        tokens = _rows_for(ids, self._samples, "samples", ["prompt_ids", "response_ids"])
        scores = _rows_for(ids, self._reference, "reference", ["surprisal", "entropy"])
        lengths = pc.list_value_length(tokens["response_ids"])
        if not pc.list_value_length(scores["surprisal"]).equals(lengths):
            raise UserError(
                f"{self._reference} does not score {self._samples}. Delete it and run again."
            )
        table = pa.table({n: each[n] for each in (tokens, scores) for n in each.column_names})
        table = table.combine_chunks()
        for places, noise in steps:
            rows = table.take([row_of[place] for place in places]).to_pylist()
            groups, codes = self._groups[places].tolist(), self._codes[places].tolist()
            examples = [
                Example(**row, group=group, code=None if code == UNASSIGNED else code)
                for row, group, code in zip(rows, groups, codes, strict=True)
            ]
            yield Draw(examples, noise)


def _rows_for(ids: pa.ChunkedArray, path: Path, name: str, columns: list[str]) -> pa.Table:
    table = read_table(path, name, ["sample_id", *columns], among("sample_id", ids.to_pylist()))
    return table.select(columns).take(pc.index_in(ids, table["sample_id"]))


def schedule(
    groups: Tensor, codes: Tensor, settings: Training, seed: int, prompts: Tensor | None = None
) -> Iterator[tuple[list[int], Tensor]]:
    """Yield each step's sample indices and noise, given every sample's group, code and prompt."""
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


def assigned_steps(settings: Training) -> int:
    """Count the steps that follow the first assignment, before the posterior takes over."""
    if LATENTS[settings["latent"]].has_axes:
        return settings["steps"]
    share = 0 if settings["start"] == "random" else settings["assigned_share"]
    return round(share * settings["steps"])


def _repeats(groups: Tensor, codes: Tensor, most: int) -> Tensor:
    """Count how often to repeat each assigned sample, so that a group's codes are balanced."""
    repeats = torch.zeros_like(codes)
    for group in groups[codes != UNASSIGNED].unique():
        own = (groups == group) & (codes != UNASSIGNED)
        counts = codes[own].bincount()
        repeats[own] = (counts.max() // counts[codes[own]]).clamp(max=most)
    return repeats


def _stream(
    places: Tensor, pools: Tensor, codes: Tensor, shuffle: Callable[[Tensor], Iterator[int]]
) -> Iterator[int]:
    """Yield sample indices forever. The pools take turns, however many samples each has.

    A pool with more assigned codes has more to learn, so it gets a turn for each code but the
    first.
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
    """Yield shuffled epochs, in which a prompt's samples come in runs of `together`."""
    while True:
        shuffled = places[torch.randperm(len(places), generator=generator)]
        if prompts is not None and together > 1:
            own, order = prompts[shuffled].sort(stable=True)
            first = torch.searchsorted(own, own)
            runs = first + (torch.arange(len(own)) - first) // together
            ranks = torch.randperm(len(own), generator=generator)
            shuffled = shuffled[order][ranks[runs].argsort(stable=True)]
        yield from map(int, shuffled.numpy())
