"""The frozen model's features in files: written in parts, and looked up by sample."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file

from unbraid.model.backbone.batches import examples_of
from unbraid.model.backbone.loading import Loading, load_base
from unbraid.model.backbone.memory import enable_checkpointing
from unbraid.model.features.extraction import read_features
from unbraid.progress import track
from unbraid.settings.schema import Compute
from unbraid.storage.scratch import once
from unbraid.storage.shards import SAMPLES_IN_A_PART
from unbraid.storage.tables import Row, read_table

SEARCHED = ("states", "gains", "profile")


def write_features(
    rows: Sequence[Row], base: Path, compute: Compute, scratch: Path, out: Path
) -> None:
    """Write the features of `rows` to `out`. Finished parts wait in `scratch`, for a resumption."""
    model, _ = load_base(base, Loading.of(compute))
    if compute["gradient_checkpointing"]:
        enable_checkpointing(model)

    def write_part(span: slice, file: Path) -> None:
        save_file(read_features(model, examples_of(rows[span]), compute["tokens_per_pass"]), file)

    features: dict[str, torch.Tensor] = {}
    for first in track(range(0, len(rows), SAMPLES_IN_A_PART), "reading"):
        span = slice(first, first + SAMPLES_IN_A_PART)
        part = load_file(once(scratch / str(first), partial(write_part, span)))
        for name, values in part.items():
            if name not in features:
                features[name] = values.new_empty(len(rows), values.shape[1])
            features[name][span] = values
    save_file(features, out)


class StoredFeatures:
    """Looks up features by sample id. `indices` has the feature index table of each file."""

    def __init__(self, files: Sequence[Path], indices: Sequence[Path]) -> None:
        self._parts = [load_file(file) for file in files]
        self._place_of = {
            sample: (part, row)
            for part, index in enumerate(indices)
            for row, ids in enumerate(read_table(index, "feature_index")["sample_ids"].to_pylist())
            for sample in ids
        }
        self.widths = [self._parts[0][name].shape[1] for name in SEARCHED]

    def of(self, name: str, sample_ids: Sequence[str]) -> NDArray[Any]:
        places = map(self._place_of.__getitem__, sample_ids)
        return torch.stack([self._parts[part][name][row] for part, row in places]).numpy()

    def joined(self, sample_ids: Sequence[str]) -> NDArray[Any]:
        return np.hstack([self.of(name, sample_ids) for name in SEARCHED])
