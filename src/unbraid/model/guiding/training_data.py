"""Load a run's samples for a guide's head. This needs polars, which fitting itself does not."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import torch
from transformers import PreTrainedModel

from unbraid.axes.axes import Axes
from unbraid.axes.chosen import axes_of_codes
from unbraid.model.backbone.batches import examples_of
from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.backbone.step_reading import read_step_features
from unbraid.model.folders.base_folders import identity
from unbraid.model.guiding.feature_cache import FeatureCache
from unbraid.model.guiding.fitting import Responses
from unbraid.model.guiding.positions import kept_positions
from unbraid.model.samples import token_parts
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row, read_settings

# A replay needs every position, so it takes a random part of the held-out samples: this many
# tokens, but no fewer than this many responses.
REPLAYED_TOKENS, LEAST_REPLAYED = 200_000, 32
REPLAYED_AT_ONCE = 128
EARLIER_DENSE = 64  # for a run of release 0.5, whose states are read again


class LabelledSamples:
    """A run's samples with their step features, labelled on the head's axes.

    `states` is the file that describes the feature cache, and `assignments` says which axes to
    learn. Features that the cache lacks are computed by `model`, which was loaded from `base`.
    """

    def __init__(
        self,
        samples: Path,
        states: Path,
        found: Path,
        values: Path,
        assignments: Path,
        base: Path,
        model: PreTrainedModel,
        tokens_per_pass: int,
    ) -> None:
        self._fitted, facts = Axes.load(found), read_settings(assignments, "assignments")
        self.leading = axes_of_codes(self._fitted, facts)
        self.axes = axes_of_codes(self._fitted, facts, with_others=True)  # in the head's order
        stored = json.loads(states.read_bytes())
        dense = stored["dense"] if isinstance(stored, dict) else EARLIER_DENSE
        self._cache = FeatureCache(states.parent, identity(base), dense)
        self._samples, self._model, self._tokens_per_pass = samples, model, tokens_per_pass
        self._values = dict(Table(values).frame(["sample_id", "values"]).iter_rows())

    def training(self) -> Responses:
        """Return the distinct training samples in a random order, each with its kept positions."""
        rows = []
        for part in token_parts(self._samples, "train"):
            self._cache.fill(part, self._model, self._tokens_per_pass)
            rows += [self._compact(row) for row in part]
        times = Counter(row["key"] for row in rows)
        rows = [row for _, row in sorted({row["key"]: row for row in rows}.items())]  # by hash
        positions = [kept_positions(self._cache.dense, len(row["tokens"])) for row in rows]
        # One buffer takes all the features, so that they are in memory only once.
        count, first = sum(map(len, positions)), self._cache[rows[0]["key"]]
        features = StepFeatures(*(each.new_empty(count, each.shape[1]) for each in first))
        for row, own in zip(rows, features.split(list(map(len, positions))), strict=True):
            for target, stored in zip(own, self._cache[row["key"]], strict=True):
                target.copy_(stored)
        tokens, counts = [e["tokens"] for e in rows], torch.tensor([times[e["key"]] for e in rows])
        return Responses(tokens, positions, features, self._chances(rows), counts.float())

    def replayed(self, split: str) -> list[Row]:
        """Return the samples of a split that a replay takes."""
        rows = [self._compact(row) for part in token_parts(self._samples, split) for row in part]
        rows.sort(key=lambda row: row["sample_id"])
        fitting = REPLAYED_TOKENS * len(rows) // sum(len(row["tokens"]) for row in rows)
        return rows[: max(LEAST_REPLAYED, fitting)]

    def whole(self, rows: Sequence[Row], hidden_states: bool = False) -> Iterator[Responses]:
        """Yield these samples in parts, with all their positions."""
        read = partial(read_step_features, self._model, hidden_states=hidden_states)
        for first in range(0, len(rows), REPLAYED_AT_ONCE):
            some = rows[first : first + REPLAYED_AT_ONCE]
            found = {
                row["key"]: self._cache[row["key"]]
                for row in ([] if hidden_states else some)
                if row["key"] in self._cache and len(row["tokens"]) <= self._cache.dense
            }
            missing = {
                row["key"]: row | {"response_ids": row["tokens"].tolist()}
                for row in some
                if row["key"] not in found
            }
            examples = examples_of([*missing.values()])
            found.update(zip(missing, read(examples, self._tokens_per_pass), strict=True))
            features, tokens = (
                StepFeatures.joined([found[e["key"]] for e in some]),
                [e["tokens"] for e in some],
            )
            found.clear()  # so that the features are held only once during the replay
            yield Responses(
                tokens, [torch.arange(len(e)) for e in tokens], features, self._chances(some)
            )

    def _compact(self, row: Row) -> Row:
        """Hold a sample's tokens as a tensor, which takes a tenth of a list's memory."""
        tokens = torch.tensor(row["response_ids"], dtype=torch.int32)
        return row | {"key": self._cache.key(row), "tokens": tokens, "response_ids": None}

    def _chances(self, rows: Sequence[Row]) -> torch.Tensor:
        every = [(group, axis) for group, own in self.axes.items() for axis in own]
        none, values = max([len(self.axes), *(len(axis.values) for _, axis in every)]), []
        for row in rows:
            name, read = self._fitted.name_of_group(row["group"]), self._values[row["sample_id"]]
            own = [
                axis.new_values[read[axis.number]]
                if group == name and read[axis.number] is not None
                else None
                for group, axis in every
            ]
            values.append([none if e is None else e for e in own] + [list(self.axes).index(name)])
        return torch.eye(none + 1)[torch.tensor(values)][..., :-1]
