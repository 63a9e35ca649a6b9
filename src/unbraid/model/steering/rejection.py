"""Exact steering: draw from the base model, and accept with the reader's probability."""

import random
from collections.abc import Iterable, Sequence
from functools import cache

import polars as pl
import torch
from transformers import PreTrainedModel

from unbraid.axes.axis import Axis
from unbraid.axes.features import Array, Vocabulary
from unbraid.axes.readers.base import Batch
from unbraid.model.backbone.batches import examples_of
from unbraid.model.features.extraction import read_features
from unbraid.model.features.stored import SEARCHED
from unbraid.storage.tables import Row


def read_axes(
    axes: Sequence[Axis],
    vocabulary: Vocabulary,
    base: PreTrainedModel,
    tokens_per_pass: int,
    rows: Sequence[Row],
) -> list[Array]:
    """h(z|x,y) on each axis, as [rows, values]. Rows have their texts and their token ids."""

    @cache
    def model_features() -> Array:
        features = read_features(base, examples_of(rows), tokens_per_pass)
        return torch.cat([features[name] for name in SEARCHED], 1).numpy()

    texts = pl.DataFrame({name: [row[name] for row in rows] for name in ("prompt", "response")})
    batch = Batch(texts, vocabulary, lambda _: model_features())
    return [axis.read(batch) for axis in axes]


def first_accepted(chances: Iterable[float], rng: random.Random) -> tuple[int, int, bool]:
    """Accept each draw with its chance, and stop at the first that is accepted.

    Returns its index, the number of draws made, and True. If none is accepted, returns the index of
    the one with the highest chance, the number of draws, and False.
    """
    seen = []
    for place, chance in enumerate(chances):
        if rng.random() < chance:
            return place, place + 1, True
        seen.append(chance)
    return seen.index(max(seen)), len(seen), False
