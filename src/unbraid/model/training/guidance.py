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
COMMON_TOKENS, MARKERS, MAX_PREFIXES = 250, 8, 400_000
RARE = COMMON_TOKENS
MIN_CHANCE = 1e-4


class AxisGuide:
    """Predicts an axis's value from the last two tokens, the markers so far, and the prompt."""

    def __init__(self, examples: Sequence[Example], values: Sequence[int], count: int) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

        self._totals: dict[tuple[int, ...], Array] = defaultdict(lambda: np.zeros(count))
        for example, value in zip(examples, values, strict=True):
            self._totals[tuple(example.prompt_ids)][value] += 1
        self._count = count
        responses = [np.array(example.response_ids) for example in examples]
        tokens, times = np.unique(np.concatenate(responses), return_counts=True)
        self._common = np.sort(tokens[np.argsort(-times, kind="stable")[:COMMON_TOKENS]])
        # The markers are the common tokens whose presence goes most with a value.
        has = np.array([np.isin(self._common, response) for response in responses])
        wanted = np.eye(count)[list(values)]
        links = np.abs((has - has.mean(0)).T @ wanted).max(1) / (has.std(0) + 0.05)
        self._markers = np.argsort(-links, kind="stable")[:MARKERS]
        rows = [
            self._after(self.before(example.prompt_ids, example.response_ids, value), response)
            for example, response, value in zip(examples, responses, values, strict=True)
        ]
        step = 1 + sum(map(len, rows)) // MAX_PREFIXES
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
        """Build the features before each token. The prompt's shares leave this response out."""
        numbers = self._numbered(np.array([-1, *response[:-1]]))
        seen = np.maximum.accumulate(numbers[:, None] == self._markers)
        others = (self._totals[tuple(prompt)] - np.eye(self._count)[value]).clip(0) + 0.5
        shares = np.tile(others / others.sum(), (len(response), 1))
        return np.column_stack([numbers, numbers, seen, np.arange(len(response)), shares])

    def chances(self, before: Array, tokens: Array, values: Array) -> Array:
        """Predict each position's value after each of its `tokens`: [positions, candidates]."""
        after = self._after(before.repeat(tokens.shape[1], 0), tokens.ravel())
        chances = np.zeros((len(after), self._count))
        chances[:, self._model.classes_] = self._model.predict_proba(after)
        of_value = chances[np.arange(len(after)), values.repeat(tokens.shape[1])]
        return np.asarray(of_value.reshape(tokens.shape).clip(MIN_CHANCE))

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
    """An `AxisGuide` for each axis of each group. `sizes` has those axes' numbers of values."""

    def __init__(
        self, examples: Sequence[Example], sizes: Sequence[Sequence[int]], strength: float = 1
    ) -> None:
        self._strength = strength
        self._sizes, self._axes = sizes, dict[tuple[int, int], AxisGuide]()
        for group, shape in enumerate(sizes):
            members = [e for e in examples if e.group == group]
            by_axis = np.unravel_index([e.code or 0 for e in members], shape) if members else ()
            for axis, values in enumerate(by_axis):
                if len(set(values)) > 1:
                    self._axes[group, axis] = AxisGuide(members, values.tolist(), shape[axis])

    def tilt(self, batch: Batch, is_open: Tensor) -> Tilt:
        """Make the function that gives this batch's targets. `is_open` masks [rows, axes]."""
        known, done = defaultdict(list), 0
        columns = batch.ids, batch.prompt_lengths, batch.lengths, batch.groups, batch.codes, is_open
        for ids, start, end, group, code, opened in zip(*map(Tensor.tolist, columns), strict=True):
            places, done = np.arange(done, done + end - start), done + end - start
            for axis, value in enumerate(np.unravel_index(code, self._sizes[group])):
                if (guide := self._axes.get((group, axis))) and not opened[axis]:
                    before = guide.before(ids[:start], ids[start:end], int(value))
                    known[guide].append((places, before, np.full(len(places), value)))

        def targets(base: Tensor, span: slice) -> Tensor:
            first = span.start or 0
            top = base.topk(min(CANDIDATES, base.shape[1])).indices
            tokens = np.column_stack([top.numpy(force=True), np.full(len(top), -1)])
            weights = np.ones(tokens.shape)
            for guide, parts in known.items():
                places, before, values = map(np.concatenate, zip(*parts, strict=True))
                if (here := (places >= first) & (places < first + len(base))).any():
                    rows = places[here] - first
                    weights[rows] *= guide.chances(before[here], tokens[rows], values[here])
            relative = weights / weights.max(1, keepdims=True)
            powers = torch.from_numpy(relative**self._strength).to(base)
            tilted = (base * powers[:, -1:]).scatter(1, top, base.gather(1, top) * powers[:, :-1])
            return tilted / tilted.sum(1, keepdim=True)

        return targets
