"""Load a run's samples for a guide's head. This needs polars, which fitting itself does not."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch

from unbraid.axes.axes import Axes
from unbraid.axes.chosen import axes_of_codes
from unbraid.errors import UserError
from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.folders.base_folders import identity
from unbraid.model.guiding.feature_cache import FeatureCache
from unbraid.model.guiding.fitting import Responses
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row, among, read_rows


class LabelledSamples:
    """A run's samples that have cached step features, labelled on the head's axes.

    `states` is the file that lists those samples, and `assignments` says which axes to learn.
    """

    def __init__(
        self, samples: Path, states: Path, found: Path, values: Path, assignments: Path, base: Path
    ) -> None:
        fitted = Axes.load(found)
        self.leading = axes_of_codes(fitted, assignments)
        self.axes = axes = axes_of_codes(
            fitted, assignments, with_others=True
        )  # in the head's order
        ids = json.loads(states.read_bytes())
        self._kept = FeatureCache(states.parent, identity(base))
        self._rows = read_rows(samples, "samples", among("sample_id", ids))
        if not all(map(self._kept.file_of, self._rows)):
            raise UserError(f"Some files in {states.parent} are lost. Delete it, and run again.")
        read = dict(Table(values).frame(["sample_id", "values"]).iter_rows())
        every = [(group, axis) for group, own in axes.items() for axis in own]
        self._most_values = max([len(axes), *(len(axis.values) for _, axis in every)])
        for row in self._rows:
            name, own = fitted.name_of_group(row["group"]), read[row["sample_id"]]
            row["values"] = [
                axis.new_values[own[axis.number]]
                if group == name and own[axis.number] is not None
                else None
                for group, axis in every
            ] + [list(axes).index(name)]

    def rows(self, split: str) -> list[Row]:
        """Return one split's samples, with a value or None for each head axis in `values`."""
        if not (rows := [row for row in self._rows if row["split"] == split]):
            raise UserError(f"The states of no {split} sample were kept. Raise guide.megabytes.")
        return rows

    def responses(self, rows: Sequence[Row]) -> Responses:
        none = self._most_values
        values = torch.tensor([[none if v is None else v for v in row["values"]] for row in rows])
        return Responses(
            torch.tensor([token for row in rows for token in row["response_ids"]]),
            torch.tensor([len(row["response_ids"]) for row in rows]),
            self._features(rows),
            torch.eye(none + 1)[values][..., :-1],
        )

    def _features(self, rows: Sequence[Row]) -> StepFeatures:
        """Copy the samples' features into one buffer, so that they are in memory only once."""
        count, start = sum(len(row["response_ids"]) for row in rows), 0
        whole = StepFeatures(*(e.new_empty(count, e.shape[1]) for e in self._kept[rows[0]]))
        for row in rows:
            positions = slice(start, start := start + len(row["response_ids"]))
            for joined, part in zip(whole, self._kept[row], strict=True):
                joined[positions] = part
        return whole
