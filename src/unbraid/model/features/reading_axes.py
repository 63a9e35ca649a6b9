"""The stored readers of a group's axes, applied to new responses."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import torch
from scipy.special import softmax
from transformers import PreTrainedModel

from unbraid.axes.splits import Split
from unbraid.axes.text_search import TextReader
from unbraid.axes.words import FIRST_STORED_WORD, Array, Words
from unbraid.model.backbone.batches import Example
from unbraid.model.features.extraction import read_features
from unbraid.model.features.stored import SEARCHED
from unbraid.storage.tables import Row


def read_axes(
    stored: Row, numbers: Sequence[int], rows: Sequence[Row], base: PreTrainedModel, most: int
) -> list[Array]:
    """h(z|x,y) for each of these axes, as [rows, values]. `most` tokens go into a pass."""
    readers = [stored["axes"][number] for number in numbers]
    texts = pl.Series([row["response"] for row in rows])
    words = Words.of(texts, stored["vocabulary"], stored.get("pattern", FIRST_STORED_WORD))
    if any("head" in each for each in readers):
        examples = [Example(row["prompt_ids"], row["response_ids"]) for row in rows]
        found = read_features(base, examples, most)
        features = torch.cat([*(found[name] for name in SEARCHED), torch.ones(len(rows), 1)], 1)
    return [
        softmax(features.numpy() @ np.array(each["head"]).T, axis=1)
        if "head" in each
        else _text_reader(each).read(words, [])
        for each in readers
    ]


def _text_reader(stored: Row) -> TextReader:
    splits = (Split(np.array(k), np.array(w), *rest) for k, w, *rest in stored["splits"])
    return TextReader(tuple(splits), tuple(stored["value_of"]))
