"""Targets without sampling noise: the base model's next token, tilted towards an axis's value.

Exactly, g(token | prefix, z) is p(token | prefix) times the chance of z once that token is added,
normalised. A small model of that chance stands in for the reader, as in FUDGE (Yang and Klein).
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unbraid.model.backbone.batches import Batch, Example

Array = NDArray[Any]
# From the base model's probabilities at some of a batch's response tokens, to the targets.
Tilt = Callable[[Tensor, slice], Tensor]
CANDIDATES = 12  # next tokens that are looked at one by one. The others count as one rare token.
COMMON_TOKENS, MARKERS, MOST_PREFIXES = 250, 8, 400_000
RARE = COMMON_TOKENS
LEAST_CHANCE = 1e-4


class AxisGuide:
    """The chance of each value, from the last two tokens, the markers so far, and the prompt."""

    def __init__(self, examples: Sequence[Example], values: Sequence[int], count: int) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

        self._totals: dict[tuple[int, ...], Array] = defaultdict(lambda: np.zeros(count))
        for each, value in zip(examples, values, strict=True):
            self._totals[tuple(each.prompt_ids)][value] += 1
        self._count = count
        tokens, times = np.unique(
            np.concatenate([e.response_ids for e in examples]), return_counts=True
        )
        self._common = np.sort(tokens[np.argsort(-times, kind="stable")[:COMMON_TOKENS]])
        has = np.array([np.isin(self._common, each.response_ids) for each in examples])
        wanted = np.eye(count)[list(values)]
        links = np.abs((has - has.mean(0)).T @ wanted).max(1) / (has.std(0) + 0.05)
        self._markers = np.argsort(-links, kind="stable")[:MARKERS]
        rows = [
            self._after(
                self.before(each.prompt_ids, each.response_ids, value), np.array(each.response_ids)
            )
            for each, value in zip(examples, values, strict=True)
        ]
        step = 1 + sum(map(len, rows)) // MOST_PREFIXES
        self._model = HistGradientBoostingClassifier(
            max_iter=60,
            learning_rate=0.15,
            max_depth=3,
            min_samples_leaf=100,
            l2_regularization=10,
            categorical_features=[0, 1],
            early_stopping=False,
            random_state=0,
        ).fit(np.vstack(rows)[::step], np.repeat(values, list(map(len, rows)))[::step])

    def before(self, prompt: Sequence[int], response: Sequence[int], value: int) -> Array:
        """What is known before each token. The prompt's shares leave out this response's own."""
        numbers = self._numbered(np.array([-1, *response[:-1]]))
        seen = np.maximum.accumulate(numbers[:, None] == self._markers)
        others = (self._totals[tuple(prompt)] - np.eye(self._count)[value]).clip(0) + 0.5
        shares = np.tile(others / others.sum(), (len(response), 1))
        return np.column_stack([numbers, numbers, seen, np.arange(len(response)), shares])

    def chances(self, before: Array, tokens: Array, values: Array) -> Array:
        """For [positions, candidates]: that of each position's value, once the token is added."""
        after = self._after(before.repeat(tokens.shape[1], 0), tokens.ravel())
        chances = np.zeros((len(after), self._count))
        chances[:, self._model.classes_] = self._model.predict_proba(after)
        own = chances[np.arange(len(after)), values.repeat(tokens.shape[1])]
        return np.asarray(own.reshape(tokens.shape).clip(LEAST_CHANCE))

    def _after(self, before: Array, tokens: Array) -> Array:
        after = before.copy()
        after[:, 0] = self._numbered(tokens)
        seen = after[:, 2 : 2 + len(self._markers)]
        seen[:] = np.maximum(seen, after[:, :1] == self._markers)
        return after

    def _numbered(self, tokens: Array) -> Array:
        places = self._common.searchsorted(tokens).clip(max=len(self._common) - 1)
        return np.where(self._common[places] == tokens, places, RARE)


class Guide:
    """`sizes` are those of each group's axes. Examples have their group and code."""

    def __init__(
        self, examples: Sequence[Example], sizes: Sequence[Sequence[int]], strength: float = 1
    ) -> None:
        self._strength = strength
        self._sizes, self._axes = sizes, dict[tuple[int, int], AxisGuide]()
        for group, own in enumerate(sizes):
            theirs = [each for each in examples if each.group == group]
            by_axis = np.unravel_index([each.code or 0 for each in theirs], own) if theirs else ()
            for axis, values in enumerate(by_axis):
                if len(set(values)) > 1:
                    self._axes[group, axis] = AxisGuide(theirs, values.tolist(), own[axis])

    def tilt(self, batch: Batch, is_open: Tensor) -> Tilt:
        """`is_open` is [rows, axes]."""
        known, done = defaultdict(list), 0
        columns = batch.ids, batch.prompt_lengths, batch.lengths, batch.groups, batch.codes, is_open
        for ids, start, end, group, code, opened in zip(
            *(e.tolist() for e in columns), strict=True
        ):
            places, done = np.arange(done, done + end - start), done + end - start
            for axis, value in enumerate(np.unravel_index(code, self._sizes[group])):
                if (guide := self._axes.get((group, axis))) and not opened[axis]:
                    before = guide.before(ids[:start], ids[start:end], int(value))
                    known[guide].append((places, before, np.full(len(places), value)))

        def targets(base: Tensor, some: slice) -> Tensor:
            first = some.start or 0
            top = base.topk(min(CANDIDATES, base.shape[1])).indices
            tokens = np.column_stack([top.numpy(force=True), np.full(len(top), -1)])
            weights = np.ones(tokens.shape)
            for guide, parts in known.items():
                places, before, values = map(np.concatenate, zip(*parts, strict=True))
                if (here := (places >= first) & (places < first + len(base))).any():
                    rows = places[here] - first
                    weights[rows] *= guide.chances(before[here], tokens[rows], values[here])
            powers = torch.from_numpy(
                (weights / weights.max(1, keepdims=True)) ** self._strength
            ).to(base)
            tilted = (base * powers[:, -1:]).scatter(1, top, base.gather(1, top) * powers[:, :-1])
            return tilted / tilted.sum(1, keepdim=True)

        return targets
