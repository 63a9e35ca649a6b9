"""The frozen model's features in files: written in parts, and looked up by sample."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import examples_of
from unbraid.model.backbone.loading import Loading, load_base
from unbraid.model.backbone.memory import enable_checkpointing
from unbraid.model.features.extraction import read_features
from unbraid.progress import track
from unbraid.settings.schema import Compute
from unbraid.storage.scratch import once
from unbraid.storage.shards import SAMPLES_IN_A_PART
from unbraid.storage.tables import Row, among, read_rows, read_table

SEARCHED = ("states", "gains", "profile")


def write_features(
    rows: Sequence[Row], base: Path, compute: Compute, scratch: Path, out: Path
) -> None:
    """Write the features of `rows` to `out`. Finished parts wait in `scratch`, for a resumption."""
    model = _loaded(base, compute)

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


class Features(ABC):
    """Looks up features by sample id."""

    @abstractmethod
    def of(self, name: str, sample_ids: Sequence[str]) -> NDArray[Any]: ...

    def joined(self, sample_ids: Sequence[str]) -> NDArray[Any]:
        return np.hstack([self.of(name, sample_ids) for name in SEARCHED])


class StoredFeatures(Features):
    """The features in some `files`. `indices` has the feature index table of each file."""

    def __init__(self, files: Sequence[Path], indices: Sequence[Path]) -> None:
        self._parts = [load_file(file) for file in files]
        self._place_of = {
            sample: (part, row)
            for part, index in enumerate(indices)
            for row, ids in enumerate(read_table(index, "feature_index")["sample_ids"].to_pylist())
            for sample in ids
        }

    def of(self, name: str, sample_ids: Sequence[str]) -> NDArray[Any]:
        places = map(self._place_of.__getitem__, sample_ids)
        return torch.stack([self._parts[part][name][row] for part, row in places]).numpy()


class FeaturesOnDemand(Features):
    """Computes a sample's features when they are first asked for, and only then loads the model."""

    def __init__(self, samples: Path, base: Path, compute: Compute) -> None:
        self._samples, self._compute = samples, compute
        self._model = cache(partial(_loaded, base, compute))
        self._known: dict[str, dict[str, torch.Tensor]] = {}

    def of(self, name: str, sample_ids: Sequence[str]) -> NDArray[Any]:
        if missing := set(sample_ids) - self._known.keys():
            alike = defaultdict(list)
            for row in read_rows(self._samples, "samples", among("sample_id", missing)):
                alike[row["prompt_id"], *row["response_ids"]].append(row)
            examples = examples_of([rows[0] for rows in alike.values()])
            features = read_features(self._model(), examples, self._compute["tokens_per_pass"])
            for number, rows in enumerate(alike.values()):
                own = {each: values[number] for each, values in features.items()}
                self._known |= {row["sample_id"]: own for row in rows}
        return torch.stack([self._known[each][name] for each in sample_ids]).numpy()


def _loaded(base: Path, compute: Compute) -> PreTrainedModel:
    model, _ = load_base(base, Loading.of(compute))
    if compute["gradient_checkpointing"]:
        enable_checkpointing(model)
    return model
