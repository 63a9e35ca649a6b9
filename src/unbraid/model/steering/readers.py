"""The readers of a model's axes, as its folder stores them and as they check new responses."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import polars as pl
import torch
from transformers import PreTrainedModel

from unbraid.axes.axes import Axes
from unbraid.axes.axis import Axis
from unbraid.axes.features import Array
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.labels import ColumnReader, FunctionReader
from unbraid.axes.readers.own import OwnReader
from unbraid.defaults import TOKENS_PER_PASS
from unbraid.model.backbone.batches import examples_of
from unbraid.model.features.extraction import read_features
from unbraid.model.features.stored import SEARCHED
from unbraid.model.steering.checking import Check
from unbraid.storage.tables import Row


@dataclass(frozen=True)
class Readers:
    """Reads a model's `axes`, which are some of the `fitted` ones. Groups and axes go by index."""

    fitted: Axes
    axes: Mapping[str, Sequence[Axis]]
    base: PreTrainedModel
    tokens_per_pass: int = TOKENS_PER_PASS

    def readable(self, group: int) -> list[int]:
        """List the axes that can be read in new responses: a function must have been given."""
        readers = [axis.reader for axis in list(self.axes.values())[group]]
        return [
            index
            for index, reader in enumerate(readers)
            if not (isinstance(reader, FunctionReader) and reader.function is None)
            and not (isinstance(reader, OwnReader) and reader.reader is None)
            and not (isinstance(reader, ColumnReader) and not reader.head)
        ]

    def chances(self, group: int, axes: Collection[int], rows: Sequence[Row]) -> dict[int, Array]:
        """Compute h(z|x,y) on some axes: [rows, values]. The rows need texts and token ids."""

        model_features = cache(partial(self._model_features, rows))
        name = list(self.axes)[group]
        texts = pl.DataFrame({key: [row[key] for row in rows] for key in ("prompt", "response")})
        batch = Batch(texts, self.fitted.groups[name].vocabulary, lambda _: model_features())
        return {axis: self.axes[name][axis].read(batch) for axis in axes}

    def values(
        self, group: int, axes: Collection[int], rows: Sequence[Row]
    ) -> list[dict[int, int]]:
        """Return each response's value on those of these axes on which it has one."""
        read = self.chances(group, axes, rows).items() if rows else ()
        return [
            {axis: int(own[row].argmax()) for axis, own in read if own[row].any()}
            for row in range(len(rows))
        ]

    def posterior(
        self, groups: Sequence[int], axes: Mapping[int, Collection[int]], rows: Sequence[Row]
    ) -> torch.Tensor:
        """Read the `axes` of each row's group: [rows, axes, values], near 0 for no value."""
        sizes = [[len(axis.values) for axis in own] or [1] for own in self.axes.values()]
        result = torch.zeros(len(rows), max(map(len, sizes)), max(map(max, sizes)))
        for group, own in axes.items():
            places = [place for place, each in enumerate(groups) if each == group]
            for axis, read in self.chances(group, own, [rows[place] for place in places]).items():
                chances = torch.tensor(read, dtype=torch.float32).clamp(min=1e-30)
                result[places, axis, : read.shape[1]] = chances
        return result

    def check(
        self, prompts: Sequence[Row], groups: Sequence[int], asked: Sequence[Mapping[int, int]]
    ) -> Check:
        """Make the check for requests that have these prompts, groups and values asked for.

        It adds `read`, which has a response's values on the axes that were asked for, and `chance`,
        which is the readers' probability that it has all that was asked for.
        """

        def check(requests: Sequence[int], responses: Sequence[Row]) -> list[Row]:
            rows = [prompts[n] | row for n, row in zip(requests, responses, strict=True)]
            for group in {groups[n] for n in requests}:
                places = [place for place, n in enumerate(requests) if groups[n] == group]
                axes = {axis for place in places for axis in asked[requests[place]]}
                read = self.chances(group, axes, [rows[place] for place in places])
                for number, place in enumerate(places):
                    wanted = asked[requests[place]]
                    own = {axis: read[axis][number] for axis in wanted}
                    values = {axis: int(each.argmax()) for axis, each in own.items() if each.any()}
                    chance = math.prod(float(own[axis][value]) for axis, value in wanted.items())
                    rows[place] |= {"read": values, "is_hit": values == wanted, "chance": chance}
            return rows

        return check

    def _model_features(self, rows: Sequence[Row]) -> Array:
        # These features take gradients, which a sampler has turned off.
        # Short responses often repeat, and each distinct one needs only one pass.
        keys = [(tuple(row["prompt_ids"]), tuple(row["response_ids"])) for row in rows]
        distinct = dict(zip(keys, examples_of(rows), strict=True))
        modes = {module: module.training for module in self.base.modules()}
        try:
            with torch.inference_mode(False):
                features = read_features(self.base, [*distinct.values()], self.tokens_per_pass)
        finally:
            # Gradient checkpointing leaves layers in training mode, where they keep no cache.
            for module, is_training in modes.items():
                module.training = is_training
        place = {key: number for number, key in enumerate(distinct)}
        return torch.cat([features[name] for name in SEARCHED], 1)[
            [place[key] for key in keys]
        ].numpy()
