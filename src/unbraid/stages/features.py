"""The frozen model's features of each distinct training response, for the warm start."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors.torch import load_file, save_file

from unbraid.backbone.batches import Example
from unbraid.backbone.loading import Loading, load_base
from unbraid.data.samples import distinct_responses
from unbraid.discovery.features import read_features
from unbraid.progress import track
from unbraid.storage.base_folders import check_sampled_from
from unbraid.storage.scratch import once
from unbraid.storage.shards import SAMPLES_IN_A_PART
from unbraid.storage.tables import Row, write_table

if TYPE_CHECKING:
    from unbraid.config.schema import Compute


def run(
    samples: Path,
    base: Path,
    out: Path,
    feature_index: Path,
    scratch: Path,
    *,
    most_prompts: int,
    use_groups: bool,
    compute: Compute,
) -> None:
    """Row i of the tensors in `out` belongs to the samples in row i of `feature_index`."""
    check_sampled_from(base, samples)
    distinct = distinct_responses(samples, most_prompts, use_groups)
    model, _ = load_base(base, Loading.of(compute))

    def read(rows: Sequence[Row], file: Path) -> None:
        examples = [Example(row["prompt_ids"], row["response_ids"]) for row in rows]
        save_file(read_features(model, examples, compute["tokens_per_pass"]), file)

    features: dict[str, torch.Tensor] = {}
    for first in track(range(0, len(distinct), SAMPLES_IN_A_PART), "reading"):
        span = slice(first, first + SAMPLES_IN_A_PART)
        part = load_file(once(scratch / str(first), partial(read, distinct[span])))
        for name, values in part.items():
            if name not in features:
                features[name] = values.new_empty(len(distinct), values.shape[1])
            features[name][span] = values
    save_file(features, out)
    settings = {"most_prompts": most_prompts, "use_groups": use_groups}
    write_table(feature_index, "feature_index", distinct, settings)
