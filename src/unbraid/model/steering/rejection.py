"""Rejection sampling: read the axes of new responses, and accept with the reader's probability."""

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
    """Compute h(z|x,y) on each axis: [rows, values]. The rows need texts and token ids."""

    @cache
    def model_features() -> Array:
        features = read_features(base, examples_of(rows), tokens_per_pass)
        return torch.cat([features[name] for name in SEARCHED], 1).numpy()

    texts = pl.DataFrame({name: [row[name] for row in rows] for name in ("prompt", "response")})
    batch = Batch(texts, vocabulary, lambda _: model_features())
    return [axis.read(batch) for axis in axes]


def first_accepted(chances: Iterable[float], rng: random.Random) -> tuple[int, int, bool]:
    """Accept each draw with its probability, and stop at the first that is accepted.

    Return its index, the number of draws made, and True. If none is accepted, return the index of
    the most probable draw, the number of draws, and False.
    """
    seen = []
    for index, chance in enumerate(chances):
        if rng.random() < chance:
            return index, index + 1, True
        seen.append(chance)
    return seen.index(max(seen)), len(seen), False
