"""The step features of a run's samples, cached on disk within a size limit.

The key of an entry is the model and the tokens, so no entry can be out of date. A missing entry
costs one forward pass.
"""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import examples_of
from unbraid.model.backbone.step_features import (
    CANDIDATES,
    PROBES,
    StepFeatures,
    bytes_per_position,
)
from unbraid.model.backbone.step_reading import read_step_features
from unbraid.model.guiding.positions import dense_within, is_kept, kept_positions
from unbraid.seeds import stable_id
from unbraid.storage.atomic import atomically
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)


class FeatureCache:
    """The cache in `folder`, for the model with this `identity`.

    A sample's entry has the positions that `positions.py` keeps for this value of `dense`.
    """

    def __init__(self, folder: Path, identity: str, dense: int) -> None:
        self._folder, self._identity, self.dense = folder, identity, dense
        self._places: dict[str, tuple[Path, slice]] = {}
        for file in sorted(folder.glob("[!.]*.safetensors")):
            try:
                with safe_open(file, "pt") as opened:
                    self._note(file, json.loads(opened.metadata()["lengths"]))
            except (OSError, SafetensorError):
                logger.info("%s is damaged, so its responses are read again.", file)

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __getitem__(self, key: str) -> StepFeatures:
        file, positions = self._places[key]
        with safe_open(file, "pt") as opened:
            return StepFeatures(
                *(opened.get_slice(name)[positions].clone() for name in StepFeatures._fields)
            )

    def add(self, samples: Iterable[Row], all_features: Iterable[StepFeatures]) -> None:
        by_key = dict(zip(map(self.key, samples), all_features, strict=True))
        if not by_key:
            return
        lengths = {key: len(features.states) for key, features in by_key.items()}
        file = self._folder / f"{stable_id(*by_key)}.safetensors"
        with atomically(file) as unfinished:
            tensors = StepFeatures.joined(list(by_key.values()))._asdict()
            save_file(tensors, unfinished, {"lengths": json.dumps(lengths)})
        self._note(file, lengths)

    def fill(self, samples: Sequence[Row], model: PreTrainedModel, tokens_per_pass: int) -> None:
        """Compute and add the features of those samples that have no entry."""
        missing = [row for row in samples if self.key(row) not in self]
        examples, positions = examples_of(missing), partial(kept_positions, self.dense)
        self.add(missing, read_step_features(model, examples, tokens_per_pass, positions))

    def keep_only(self, keys: set[str]) -> None:
        """Delete every file that holds anything but these entries."""
        files = {file for file, _ in self._places.values()}
        files -= {file for key, (file, _) in self._places.items() if key not in keys}
        for file in set(self._folder.glob("*.safetensors")) - files:
            file.unlink()
        self._places = {key: place for key, place in self._places.items() if place[0] in files}

    def key(self, sample: Row) -> str:
        ids = (json.dumps(sample[name]) for name in ("prompt_ids", "response_ids"))
        dense = min(self.dense, len(sample["response_ids"]))
        return stable_id(self._identity, PROBES, CANDIDATES, dense, *ids)

    def _note(self, file: Path, lengths: dict[str, int]) -> None:
        start = 0
        for key, length in lengths.items():
            self._places[key] = file, slice(start, start := start + length)


def dense_for(megabytes: int, samples: int, longest: int, model: PreTrainedModel) -> int:
    """Choose `dense` so that the features of this many samples fit in the cache."""
    size = bytes_per_position(len(model.get_output_embeddings().weight))
    return dense_within(megabytes * 1e6 / (samples * size), longest)


class FeatureRecorder:
    """Records the step features of each request's kept positions, while a sampler draws them."""

    def __init__(self, dense: int) -> None:
        self._dense, self._lengths = dense, Counter[int]()
        self._steps: list[tuple[Tensor, StepFeatures]] = []

    def add(self, requests: Sequence[int], features: StepFeatures) -> None:
        rows = [row for row, n in enumerate(requests) if is_kept(self._lengths[n], self._dense)]
        self._lengths.update(requests)
        if rows:
            self._steps.append((torch.tensor(requests)[rows], features.at(rows).to("cpu")))

    def by_request(self) -> list[StepFeatures]:
        if not self._steps:
            return []
        requests, all_features = zip(*self._steps, strict=True)
        numbers, order = torch.cat(requests).sort(stable=True)
        return StepFeatures.joined(all_features).at(order).split(numbers.bincount().tolist())
