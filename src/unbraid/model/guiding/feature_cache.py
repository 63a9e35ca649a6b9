"""The outlooks of a run's samples, kept on disk within a bound.

The folder is a cache. A response is known in it by the model and the tokens, so nothing in it can
be out of date, and whatever is missing costs one pass.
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

from unbraid.model.backbone.step_features import CANDIDATES, DEPTHS, Outlook
from unbraid.seeds import stable_id
from unbraid.storage.atomic import atomically
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)


class KeptOutlooks:
    """The outlooks in `folder` of the model with this `identity`, by their samples' rows."""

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

    def __getitem__(self, sample: Row) -> Outlook:
        file, positions = self._places[self._key(sample)]
        with safe_open(file, "pt") as opened:
            return Outlook(*(opened.get_slice(name)[positions].clone() for name in Outlook._fields))

    def add(self, samples: Iterable[Row], outlooks: Iterable[Outlook]) -> None:
        by_key = dict(zip(map(self._key, samples), outlooks, strict=True))
        if not by_key:
            return
        lengths = {key: len(outlook.states) for key, outlook in by_key.items()}
        file = self._folder / f"{stable_id(*by_key)}.safetensors"
        with atomically(file) as partial:
            tensors = Outlook.joined(list(by_key.values()))._asdict()
            save_file(tensors, partial, {"lengths": json.dumps(lengths)})
        self._note(file, lengths)

    def keep_only(self, wanted: Collection[Path], most_bytes: int) -> int:
        """Delete all other files, and those beyond the bound. Return the bytes that are left."""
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
    """Collects the outlooks of as many whole responses as fit in `most_positions`.

    Requests are given up from the end of `order`, so which are kept says nothing of their text.
    """

    def __init__(self, order: Sequence[int], most_positions: int) -> None:
        self._order, self._most_positions = np.array(order, dtype=int), most_positions
        self._lengths = np.zeros(len(order), dtype=int)
        self._steps: list[tuple[Tensor, Outlook]] = []
        self._held = 0  # positions in those steps

    def add(self, requests: Sequence[int], outlook: Outlook) -> None:
        self._lengths[list(requests)] += 1
        self._steps.append((torch.tensor(requests), outlook.to("cpu")))
        self._held += len(requests)
        if self._held > 1.5 * self._most_positions:
            self._drop_what_does_not_fit()

    def outlooks(self) -> dict[int, Outlook]:
        """By the number of each request that is kept."""
        self._drop_what_does_not_fit()
        if not self._steps:
            return {}
        requests, outlooks = zip(*self._steps, strict=True)
        numbers, order = torch.cat(requests).sort(stable=True)
        kept, lengths = numbers.unique(return_counts=True)
        in_order = Outlook.joined(outlooks).at(order).split(lengths.tolist())
        return dict(zip(kept.tolist(), in_order, strict=True))

    def _drop_what_does_not_fit(self) -> None:
        fits = torch.zeros(len(self._order), dtype=torch.bool)
        fits[self._order] = torch.tensor(
            self._lengths[self._order].cumsum() <= self._most_positions
        )
        self._steps = [
            (requests, outlook) if kept.all() else (requests[kept], outlook.at(kept))
            for requests, outlook in self._steps
            if (kept := fits[requests]).any()
        ]
        self._held = sum(len(requests) for requests, _ in self._steps)
