"""One group's responses, and all that the search derives from them once."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from unbraid.axes.evidence.base import Evidence
from unbraid.axes.evidence.code import is_prose
from unbraid.axes.features import Array, Features, Vocabulary
from unbraid.axes.readers.base import Batch, ModelFeatures
from unbraid.axes.search import depth
from unbraid.axes.search.by_prompt import ByPrompt
from unbraid.axes.search.correlations import Units
from unbraid.axes.search.pools import pools_of
from unbraid.axes.search.term_finding import (
    evenness,
    find_terms,
    share_within_prompts,
    without_topics,
)
from unbraid.axes.search.terms import Terms
from unbraid.reading.response_frames import lacks_siblings

# A table is formulaic if, numbers and rare words aside, this share of its responses recur whole
# under other prompts.
FORMULAIC = 0.5
LONG_PROSE = 20  # sentences in the median response


class SearchContext:
    """One group's responses, with `sample_id`, `prompt_id`, `prompt` and `response`."""

    def __init__(
        self,
        rows: pl.DataFrame,
        seed: int,
        model_features: ModelFeatures | None = None,
        vocabulary: Vocabulary | None = None,
        evidence: Sequence[Evidence] = (),
    ) -> None:
        self.rows, self.seed, self.rng = rows, seed, np.random.default_rng(seed)
        self.prompts: Array = rows["prompt_id"].rank("dense").to_numpy().astype(np.int64) - 1
        self.pools_prompts: bool = rows.select(lacks_siblings()).item()
        if self.pools_prompts:
            self.prompts = pools_of(rows["prompt"], self.prompts)
        self.by_prompt = ByPrompt(self.prompts)
        self.half = self.rng.permutation(self.prompts.max() + 1)[self.prompts] % 2 == 0
        vocabulary = vocabulary or Vocabulary.fit(rows, self.prompts, evidence)
        self.batch = Batch(rows, vocabulary, model_features)

    @property
    def features(self) -> Features:
        return self.batch.features

    @cached_property
    def word_counts(self) -> csr_array:
        return self.features.counts()

    @cached_property
    def is_prose(self) -> bool:
        return is_prose(self.rows["response"])

    @cached_property
    def is_formulaic(self) -> bool:
        """Whether the responses are a few formulas filled in, as short traces of arithmetic are."""
        if self._has_turns:  # calls repeat, but not in their order
            return False
        words = self.features
        forms = [words.of_row(words.ids, row).tobytes() for row in range(len(self.rows))]
        table = pl.DataFrame({"form": forms, "prompt": self.prompts})
        recurs = pl.col("prompt").n_unique().over("form") > 1
        return bool(table.select(recurs.mean()).item() >= FORMULAIC)

    @cached_property
    def is_by_sentence(self) -> bool:
        """Whether the responses are long prose, in which nearly each takes every kind of step."""
        counts = np.bincount(self.batch.sentences[0].row, minlength=len(self.rows))
        is_long = np.median(counts) >= LONG_PROSE
        return bool(is_long and self.is_prose and not self._has_turns and not self.is_formulaic)

    @property
    def _has_turns(self) -> bool:
        return any(each.reads_turns for each in self.batch.vocabulary.facts)

    @cached_property
    def terms(self) -> Terms:
        terms = find_terms(self.batch, self.prompts, self.is_formulaic)
        if self.is_by_sentence:  # where nearly every response has each common term
            return without_topics(terms, evenness(terms, self.prompts))
        return without_topics(terms, share_within_prompts(terms, self.by_prompt))

    @property
    def can_be_searched(self) -> bool:
        """Whether there are words to tell about, and sentences in both halves of the prompts."""
        return len(self.terms.targets) > 0 and len(np.unique(self.half[self.terms.row])) > 1

    def units(self, terms: Terms, rows: Array | slice = slice(None)) -> list[Units]:
        """The responses, the sentences or both, as the table suits. `terms` is of these `rows`."""
        kinds = [False] * (not self.is_by_sentence) + [True] * (not self.is_formulaic)
        return [Units.of(terms, self.prompts[rows], self.half[rows], each) for each in kinds]

    @cached_property
    def openings(self) -> Any:
        """A sparse table of how each response begins."""
        return depth.opening_features(self.features, self.rows)
