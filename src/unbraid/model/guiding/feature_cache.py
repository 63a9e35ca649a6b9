"""The step features of a run's samples, cached on disk within a size limit.

The key of an entry is the model and the tokens, so no entry can be out of date. A missing entry
costs one forward pass.
"""

import json
import logging
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from unbraid.model.backbone.step_features import CANDIDATES, DEPTHS, StepFeatures
from unbraid.seeds import stable_id
from unbraid.storage.atomic import atomically
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)


class FeatureCache:
    """The cache in `folder`, for the model with this `identity`. It is indexed by sample rows."""

    def __init__(self, folder: Path, identity: str) -> None:
        self._folder, self._identity = folder, identity
        self._places: dict[str, tuple[Path, slice]] = {}
        for file in sorted(folder.glob("[!.]*.safetensors")):
            try:
                with safe_open(file, "pt") as opened:
                    self._note(file, json.loads(opened.metadata()["lengths"]))
            except (OSError, SafetensorError):
                logger.info("%s is damaged, so its responses are read again.", file)

    def file_of(self, sample: Row) -> Path | None:
        return self._places.get(self._key(sample), [None])[0]

    def __getitem__(self, sample: Row) -> StepFeatures:
        file, positions = self._places[self._key(sample)]
        with safe_open(file, "pt") as opened:
            return StepFeatures(
                *(opened.get_slice(name)[positions].clone() for name in StepFeatures._fields)
            )

    def add(self, samples: Iterable[Row], all_features: Iterable[StepFeatures]) -> None:
        by_key = dict(zip(map(self._key, samples), all_features, strict=True))
        if not by_key:
            return
        lengths = {key: len(features.states) for key, features in by_key.items()}
        file = self._folder / f"{stable_id(*by_key)}.safetensors"
        with atomically(file) as partial:
            tensors = StepFeatures.joined(list(by_key.values()))._asdict()
            save_file(tensors, partial, {"lengths": json.dumps(lengths)})
        self._note(file, lengths)

    def keep_only(self, wanted: Collection[Path], most_bytes: int) -> int:
        """Delete the files that are not `wanted` or exceed the limit. Return the bytes in use."""
        used = 0
        for file in sorted(self._folder.glob("*.safetensors")):
            if file in wanted and used + file.stat().st_size <= most_bytes:
                used += file.stat().st_size
            else:
                file.unlink()
        self._places = {key: place for key, place in self._places.items() if place[0].exists()}
        return used

    def _key(self, sample: Row) -> str:
        ids = (json.dumps(sample[name]) for name in ("prompt_ids", "response_ids"))
        return stable_id(self._identity, str(DEPTHS), CANDIDATES, *ids)

    def _note(self, file: Path, lengths: dict[str, int]) -> None:
        start = 0
        for key, length in lengths.items():
            self._places[key] = file, slice(start, start := start + length)


class BoundedRecorder:
    """Records the step features of as many whole responses as fit in `most_positions`.

    Requests are dropped from the end of `order`, so the choice does not depend on their text.
    """

    def __init__(self, order: Sequence[int], most_positions: int) -> None:
        self._order, self._most_positions = np.array(order, dtype=int), most_positions
        self._lengths = np.zeros(len(order), dtype=int)
        self._steps: list[tuple[Tensor, StepFeatures]] = []
        self._held = 0  # the number of positions in `_steps`

    def add(self, requests: Sequence[int], features: StepFeatures) -> None:
        self._lengths[list(requests)] += 1
        self._steps.append((torch.tensor(requests), features.to("cpu")))
        self._held += len(requests)
        if self._held > 1.5 * self._most_positions:
            self._drop_what_does_not_fit()

    def by_request(self) -> dict[int, StepFeatures]:
        """Return the features of each request that fits, by its number."""
        self._drop_what_does_not_fit()
        if not self._steps:
            return {}
        requests, all_features = zip(*self._steps, strict=True)
        numbers, order = torch.cat(requests).sort(stable=True)
        kept, lengths = numbers.unique(return_counts=True)
        in_order = StepFeatures.joined(all_features).at(order).split(lengths.tolist())
        return dict(zip(kept.tolist(), in_order, strict=True))

    def _drop_what_does_not_fit(self) -> None:
        fits = torch.zeros(len(self._order), dtype=torch.bool)
        fits[self._order] = torch.tensor(
            self._lengths[self._order].cumsum() <= self._most_positions
        )
        self._steps = [
            (requests, features) if kept.all() else (requests[kept], features.at(kept))
            for requests, features in self._steps
            if (kept := fits[requests]).any()
        ]
        self._held = sum(len(requests) for requests, _ in self._steps)
