"""Find axes that show in a model's features and not in n-grams, such as the order of steps.

The warm start's search finds the most prominent choice. So it is run on the features that remain
after regressing out the axes found in the text.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from unbraid.axes.axis import MODEL, PARTITION
from unbraid.axes.features import Array
from unbraid.axes.readers.model import ModelReader
from unbraid.axes.search.candidate import Candidate, indicators, share_explained
from unbraid.axes.search.context import SearchContext
from unbraid.model.features.stored import SEARCHED, Features
from unbraid.model.partition.choice import find_clusters, mostly_repeat
from unbraid.model.partition.responses import Responses
from unbraid.settings.schema import Assign

DETERMINED = 0.8  # explaining this share of an axis's within-prompt variance determines it


@dataclass(frozen=True)
class FeatureSearch:
    """The `ModelSearch` of a run."""

    stored: Features
    settings: Assign
    assigned: pl.DataFrame | None = None  # the flat partition, as a table of assignments
    is_selective: bool = False  # whether to search only the groups that need it

    def features(self, rows: pl.DataFrame) -> Array:
        return self.stored.joined(rows["sample_id"].to_list())

    def is_wanted(self, context: SearchContext, in_text: Sequence[Candidate]) -> bool:
        """A selective search takes a group whose text shows no strategy, or varies very little.

        Where responses repeat or follow a few formulas, strategies differ in the order and kind of
        their steps, which words show poorly. In free text, the features cost more than sampling.
        """
        # The features differ so much between prompts that similar prompts cannot be pooled.
        if context.pools_prompts or not self.is_selective:
            return not context.pools_prompts
        repeats = context.rows.select("prompt_id", "response").is_duplicated().sum()
        has_strategy = any(not axis.explained_by for axis in in_text)
        return not has_strategy or context.is_formulaic or repeats > len(context.rows) / 2

    def candidates(self, context: SearchContext, in_text: Sequence[Candidate]) -> list[Candidate]:
        return list(_model_axes(context, in_text, self.stored, self.settings))

    def partition(self, context: SearchContext) -> Candidate | None:
        if self.assigned is None:
            return None
        rows = self.assigned.filter(group=context.rows["group"][0])
        if rows["code"].n_unique() < 2:
            return None
        reader = ModelReader.fit(self.features(rows), rows["code"].to_numpy())
        return Candidate(context, reader, PARTITION)


def _model_axes(
    context: SearchContext, in_text: Sequence[Candidate], features: Features, settings: Assign
) -> Iterator[Candidate]:
    """Yield one axis, unless the axes `in_text` already explain what the features show."""
    ids = context.rows["sample_id"].to_list()
    decoys = [axis for axis in in_text if axis.is_inconsequential]
    duplicate_ids = _duplicate_ids(
        context, {word for axis in decoys for word in axis.marking_words}
    )
    sizes, first = np.bincount(duplicate_ids), np.unique(duplicate_ids, return_index=True)[1]
    prompts = context.prompts[first]
    shares = torch.tensor(sizes / context.by_prompt.sizes[prompts], dtype=torch.float32)
    responses = Responses(torch.empty(0), torch.tensor(prompts), shares)
    # Where responses repeat, the search separates all of them and may improve on the text's axes.
    # So only the inconsequential axes are regressed out.
    known = decoys if mostly_repeat(responses) else in_text

    def residual_features(values: Array) -> torch.Tensor:
        if known:
            causes = indicators([axis.values for axis in known])
            effects = np.linalg.pinv(context.by_prompt.centred(causes), rcond=1e-3) @ values
            values = values - causes @ effects
        totals = torch.zeros(len(sizes), values.shape[1])
        totals.index_add_(0, torch.tensor(duplicate_ids), torch.tensor(values))
        return totals / torch.tensor(sizes)[:, None]

    whole = responses.with_features(residual_features(features.joined(ids)))
    early = residual_features(features.of("early", ids))
    widths = [features.of(name, ids[:1]).shape[1] for name in SEARCHED]
    found = find_clusters(whole, widths, settings, context.seed, early)
    if not found.chosen:
        return
    codes = found.codes.numpy()[duplicate_ids]
    in_play = [axis for axis in in_text if axis not in known]
    explained = (
        share_explained(context.by_prompt, codes, [e.values for e in in_text]) if in_text else 0
    )
    if explained > DETERMINED and (
        not in_play or codes.max() < np.prod([e.count for e in in_play])
    ):
        return
    residuals = whole.residuals().numpy()[duplicate_ids]
    for axis in in_play:
        if share_explained(context.by_prompt, axis.values, [codes]) > DETERMINED:
            codes = _other_factor(codes, axis, residuals)
    if codes.max():
        reader = ModelReader.fit(features.joined(ids), codes)
        yield Candidate(context, reader, MODEL, stability=found.chosen.real.stability)


def _duplicate_ids(context: SearchContext, deleted: set[int]) -> Array:
    """Number the responses. Two to one prompt that differ only in `deleted` share a number."""
    words, numbers = context.features, dict[tuple[int, bytes], int]()
    kept, result = ~np.isin(words.ids, list(deleted)), []
    for row, prompt in enumerate(context.prompts.tolist()):
        rest = words.of_row(words.exact, row)[words.of_row(kept, row)].tobytes()
        result.append(numbers.setdefault((prompt, rest), len(numbers)))
    return np.array(result)


def _other_factor(codes: Array, axis: Candidate, residuals: Array) -> Array:
    """If the codes are this axis crossed with another factor, return that factor's values.

    That is taken to hold when every value of the axis has equally many codes. Codes are then
    matched across values by the direction of their mean residuals.
    """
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
