"""Axes that show in a model's features and not in n-grams, such as the order of some steps.

The warm start's search finds the loudest choice. So it is run on what the text's axes leave.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from unbraid.axes.axis import Axis, Searched
from unbraid.axes.depth import indicators, share_explained
from unbraid.axes.words import Array, Words
from unbraid.model.features.stored import StoredFeatures
from unbraid.model.partition.choice import find_clusters, mostly_repeat
from unbraid.model.partition.responses import Responses
from unbraid.settings.schema import Assign

DETERMINED = 0.8  # of an axis's variance within prompts


@dataclass(frozen=True)
class ModelReader:
    """A linear head on the features, which carries a split over to responses that it never saw."""

    features: StoredFeatures
    head: Any

    @classmethod
    def of(cls, features: StoredFeatures, sample_ids: Sequence[str], values: Array) -> ModelReader:
        head = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=200))
        return cls(features, head.fit(features.joined(sample_ids), values))

    def read(self, words: Words | None, sample_ids: Sequence[str]) -> Array:
        return np.asarray(self.head.predict_proba(self.features.joined(sample_ids)))

    def stored(self) -> dict[str, Any]:
        scaler, linear = self.head
        weights = linear.coef_ / scaler.scale_
        table = np.column_stack([weights, linear.intercept_ - weights @ scaler.mean_])
        # With two values, sklearn keeps the second's log-odds alone.
        return {"head": ([[0.0] * table.shape[1]] if len(table) == 1 else []) + table.tolist()}


def model_axes(
    searched: Searched, in_text: Sequence[Axis], features: StoredFeatures, settings: Assign
) -> Iterator[Axis]:
    """`in_text` are those accepted. There are none where they say all that the model does."""
    ids = searched.rows["sample_id"].to_list()
    decoys = [axis for axis in in_text if axis.is_inconsequential]
    alike = _alike(searched, {word for axis in decoys for word in axis.marking_words})
    sizes, first = np.bincount(alike), np.unique(alike, return_index=True)[1]
    prompts = searched.prompts[first]
    shares = torch.tensor(sizes / searched.corpus.sizes[prompts], dtype=torch.float32)
    responses = Responses(torch.empty(0), torch.tensor(prompts), shares)
    # Where responses repeat, the search tells all of them apart, and may mend the text's axes.
    known = decoys if mostly_repeat(responses) else in_text

    def what_is_left(values: Array) -> torch.Tensor:
        if known:
            causes = indicators([axis.values for axis in known])
            effects = np.linalg.pinv(searched.corpus.centred(causes), rcond=1e-3) @ values
            values = values - causes @ effects
        totals = torch.zeros(len(sizes), values.shape[1])
        totals.index_add_(0, torch.tensor(alike), torch.tensor(values))
        return totals / torch.tensor(sizes)[:, None]

    whole = responses.with_features(what_is_left(features.joined(ids)))
    early = what_is_left(features.of("early", ids))
    found = find_clusters(whole, features.widths, settings, searched.seed, early)
    if not found.chosen:
        return
    codes = found.codes.numpy()[alike]
    in_play = [axis for axis in in_text if axis not in known]
    told = share_explained(searched.corpus, codes, [e.values for e in in_text]) if in_text else 0
    if told > DETERMINED and (not in_play or codes.max() < np.prod([e.count for e in in_play])):
        return
    residuals = whole.residuals().numpy()[alike]
    for axis in in_play:
        if share_explained(searched.corpus, axis.values, [codes]) > DETERMINED:
            codes = _other_factor(codes, axis, residuals)
    if codes.max():
        yield Axis(
            searched, ModelReader.of(features, ids, codes), "model", found.chosen.real.stability
        )


def _alike(searched: Searched, deleted: set[int]) -> Array:
    """A number for each response, shared by those to its prompt that differ only in these words."""
    words, numbers = searched.words, dict[tuple[int, bytes], int]()
    kept, result = ~np.isin(words.ids, list(deleted)), []
    for row, prompt in enumerate(searched.prompts.tolist()):
        rest = words.of_row(words.exact, row)[words.of_row(kept, row)].tobytes()
        result.append(numbers.setdefault((prompt, rest), len(numbers)))
    return np.array(result)


def _other_factor(codes: Array, axis: Axis, residuals: Array) -> Array:
    """If each of the axis's values holds as many codes, those are another axis's values."""
    count = codes.max() + 1
    owners = np.array([np.bincount(axis.values[codes == code]).argmax() for code in range(count)])
    members = [np.flatnonzero(owners == value) for value in range(axis.count)]
    if len({len(each) for each in members}) > 1 or len(members[0]) < 2:
        return codes
    means = np.array([residuals[codes == code].mean(0) for code in range(count)])
    means /= residuals.std(0) + 1e-6
    moves = [means[each] - means[each].mean(0) for each in members]
    numbers = np.zeros(count, dtype=int)
    for each, own in zip(members, moves, strict=True):
        numbers[each] = linear_sum_assignment(cdist(own, moves[0], "cosine"))[1]
    return np.asarray(numbers[codes])
