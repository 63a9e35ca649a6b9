"""Baselines for the axes: simpler ways to partition responses."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
import torch
from safetensors import SafetensorError
from sklearn.cluster import KMeans
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from unbraid.axes.evidence.words import split
from unbraid.axes.features import Array
from unbraid.axes.readers.linear import probabilities_by
from unbraid.axes.readers.model import ModelReader
from unbraid.errors import UserError, first_line
from unbraid.model.backbone.batches import group_by_length
from unbraid.model.features.stored import StoredFeatures
from unbraid.model.folders.base_folders import locate

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CLUSTERS = (2, 3, 4, 6, 9, 12)
MAX_TOKENS, TOKENS_PER_PASS = 256, 2048


def rivals(
    rows: pl.DataFrame,
    is_fitted: Array,
    features: StoredFeatures,
    code_of: Mapping[str, int],
    seed: int,
) -> dict[str, list[Array]]:
    """Return each baseline's partitions of the rows, of which evaluation scores the best."""
    ids = rows["sample_id"].to_list()
    first_words = split(rows["response"].str.strip_chars()).list.first().fill_null("")
    distinct = rows["response"].unique(maintain_order=True)
    places = rows["response"].cast(pl.Enum(distinct)).to_physical().to_numpy()
    meanings = embeddings(distinct.to_list(), ENCODER).numpy()[places]
    return {
        "warm_start": [_warm_start_codes(ids, features, code_of)],
        "first word": [first_words.rank("dense").to_numpy().astype(int) - 1],
        "k-means on embeddings": _k_means(meanings, rows, is_fitted, seed),
        "k-means on gradients": _k_means(features.of("gains", ids), rows, is_fitted, seed),
    }


def _warm_start_codes(
    ids: Sequence[str], features: StoredFeatures, code_of: Mapping[str, int]
) -> Array:
    """Extend the warm start's codes to held-out responses, with a classifier on the features."""
    known = [each for each in ids if each in code_of]
    codes = np.array([code_of[each] for each in known])
    if len(set(codes)) < 2:
        return np.zeros(len(ids), dtype=int)
    head = ModelReader.fit(features.joined(known), np.asarray(codes)).head
    return np.asarray(probabilities_by(head, features.joined(ids)).argmax(1))


def _k_means(points: Array, rows: pl.DataFrame, is_fitted: Array, seed: int) -> list[Array]:
    """Cluster the points, both raw and centred by prompt. Raw points tend to cluster by prompt."""
    prompts = rows["prompt_id"].rank("dense").to_numpy().astype(int) - 1
    totals = np.zeros((prompts.max() + 1, points.shape[1]), dtype=points.dtype)
    np.add.at(totals, prompts, points)
    centred = points - (totals / np.bincount(prompts)[:, None].astype(points.dtype))[prompts]
    return [
        KMeans(count, n_init=3, random_state=seed).fit(each[is_fitted]).predict(each)
        for each in (points, centred)
        for count in CLUSTERS
    ]


@torch.inference_mode()
def embeddings(texts: Sequence[str], name: str) -> Tensor:
    """Embed each text as the mean of the encoder's last hidden states, at unit length."""
    folder, _ = locate(name, None)
    try:
        # Without a dtype, transformers keeps the precision in which the model was stored.
        model = AutoModel.from_pretrained(folder, use_safetensors=True, dtype=torch.float32).eval()
        tokenizer = AutoTokenizer.from_pretrained(folder)
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(
            f"{name} does not load ({first_line(error)}). Unset discover.rivals."
        ) from error
    encoded = tokenizer(list(texts), truncation=True, max_length=MAX_TOKENS)["input_ids"]
    sums = torch.empty(len(texts), model.config.hidden_size)
    for rows in group_by_length(list(map(len, encoded)), TOKENS_PER_PASS):
        batch = tokenizer.pad({"input_ids": [encoded[row] for row in rows]}, return_tensors="pt")
        sums[rows] = (model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
    return torch.nn.functional.normalize(sums)
