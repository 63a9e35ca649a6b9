"""What a trial of steering needs for one group: its prompts, its axes' samples, and a reader."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers import PreTrainedModel

from unbraid.axes.axes import Axes
from unbraid.axes.chosen import axes_of_codes
from unbraid.axes.features import Array
from unbraid.model.backbone.batches import examples_of
from unbraid.model.backbone.reference import score
from unbraid.model.factorization import Factorization
from unbraid.model.features.reading_axes import read_axes
from unbraid.model.guiding.guided import Guided
from unbraid.model.samples import clustered_samples, held_out_samples
from unbraid.storage.tables import Row, among, read_table

# Of the base model's own samples, this share counts as plausible.
PLAUSIBLE_SHARE = 0.99
PROMPT_COLUMNS = ("prompt_id", "group", "prompt", "prompt_ids", "split")


@dataclass(frozen=True)
class Setup:
    group: str
    prompts: list[Row]
    validation: list[Row]
    sizes: list[int]  # of the axes; flat codes are one
    training: list[Row]  # samples, with their `values`
    read: Callable[[Sequence[Row]], list[Array]]  # h(z|x,y) on each axis
    base: PreTrainedModel
    most_surprisal: float
    tokens_per_pass: int

    def with_values(self, rows: Sequence[Row]) -> list[Row]:
        chances = self.read(rows)
        return [row | {"values": values_at(chances, place)} for place, row in enumerate(rows)]

    def with_plausibility(self, rows: Sequence[Row]) -> list[Row]:
        """Steering that wrecks a response can still put the marker in."""
        is_scored = all("surprisal" in row for row in rows)
        scores = rows if is_scored else score(self.base, examples_of(rows), self.tokens_per_pass)
        return [
            row | {"is_plausible": bool(np.mean(each["surprisal"]) <= self.most_surprisal)}
            for row, each in zip(rows, scores, strict=True)
        ]


def values_at(chances: Sequence[Array], place: int) -> list[int | None]:
    """One response's likeliest value on each axis, or None where it has none."""
    return [int(each[place].argmax()) if each[place].any() else None for each in chances]


def setups(
    samples: Path,
    reference: Path,
    assignments: Path,
    axes: Axes | None,
    model: Factorization | Guided,
    split: str,
    most_prompts: int,
    tokens_per_pass: int,
) -> Iterator[Setup]:
    """Yields one for each group that has several codes.

    Without `axes`, the model's posterior is the reader.
    """
    held_out, validation = (held_out_samples(samples, each, 0)[0] for each in (split, "validation"))
    for group in held_out:
        place = model.latent.place_of(group)
        sizes = [len(axis["values"]) for axis in model.latent.axes_of(place)]
        if max(sizes, default=1) < 2:
            continue
        training = clustered_samples(samples, assignments, group)
        for row in training:
            row["values"] = list(map(int, np.unravel_index(row["code"], sizes)))
        read: Callable[[Sequence[Row]], list[Array]]
        if axes:
            name = axes.name_of_group(group)
            own, vocabulary = axes_of_codes(axes, assignments)[name], axes.groups[name].vocabulary
            read = partial(read_axes, own, vocabulary, model.base, tokens_per_pass)
        else:
            read = partial(_posterior, model, place, tokens_per_pass)
        theirs = among("sample_id", [row["sample_id"] for row in training])
        scores = read_table(reference, "reference", ["sample_id", "surprisal"], theirs)
        means = [np.mean(each) for each in scores["surprisal"].to_pylist()]
        tested, tuned = (
            [{name: row[name] for name in PROMPT_COLUMNS} for row in each[group][:most_prompts]]
            for each in (held_out, validation)
        )
        most = float(np.quantile(means, PLAUSIBLE_SHARE))
        yield Setup(group, tested, tuned, sizes, training, read, model.base, most, tokens_per_pass)


@torch.no_grad()
def _posterior(
    model: Factorization | Guided, place: int, most: int, rows: Sequence[Row]
) -> list[Array]:
    return [model.posterior(examples_of(rows, place), most)["logits"].softmax(1).numpy()]
