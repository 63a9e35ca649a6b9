"""Holds one group's responses, and what the search computes from them only once."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer

from unbraid.axes.evidence.base import Evidence
from unbraid.axes.evidence.code_facts import is_prose
from unbraid.axes.evidence.words import split
from unbraid.axes.features import LINE_BREAK, Array, Features, Vocabulary
from unbraid.axes.readers.base import Batch, ModelFeatures
from unbraid.axes.search.correlations import ByPrompt
from unbraid.axes.search.terms import Terms, Units, evenness, find_terms, share_within_prompts
from unbraid.defaults import OPENING_TOKENS
from unbraid.reading.response_frames import lacks_siblings

# A table is formulaic if, numbers and rare words aside, this share of its responses recur whole
# under other prompts.
FORMULAIC = 0.5
LONG_PROSE = 20  # sentences in the median response

POOL_SIZE = 4  # prompts
CHARACTERS_COMPARED = 1000  # at a prompt's end, since a system prompt comes first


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
        if self._has_turns:  # an agent's calls repeat, but their order varies
            return False
        words = self.features
        forms = [words.of_row(words.ids, row).tobytes() for row in range(len(self.rows))]
        return are_formulas(pl.Series(forms), self.prompts)

    @cached_property
    def is_by_sentence(self) -> bool:
        """Whether the responses are long prose, where nearly all take every kind of step."""
        counts = np.bincount(self.batch.sentences[0].row, minlength=len(self.rows))
        is_long = np.median(counts) >= LONG_PROSE
        return bool(is_long and self.is_prose and not self._has_turns and not self.is_formulaic)

    @property
    def _has_turns(self) -> bool:
        return any(each.reads_turns for each in self.batch.vocabulary.facts)

    @cached_property
    def terms(self) -> Terms:
        # In long prose nearly every response has each common term, so sentences are counted.
        freedom = evenness if self.is_by_sentence else share_within_prompts
        return find_terms(self.batch, self.prompts, self.is_formulaic, freedom)

    @property
    def can_be_searched(self) -> bool:
        """Whether there are target words, and sentences in both halves of the prompts."""
        return len(self.terms.targets) > 0 and len(np.unique(self.half[self.terms.row])) > 1

    def units(self, terms: Terms, rows: Array | slice = slice(None)) -> list[Units]:
        """Return the responses, sentences or both, as the table needs. `terms` is of `rows`."""
        kinds = [False] * (not self.is_by_sentence) + [True] * (not self.is_formulaic)
        return [terms.units(self.prompts[rows], self.half[rows], each) for each in kinds]

    @cached_property
    def openings(self) -> Any:
        """[responses, features]: a sparse table of how each response begins."""
        return _opening_features(self.features, self.rows)


def are_formulas(forms: pl.Series, prompts: Array) -> bool:
    """Whether enough responses have a form that recurs under another prompt."""
    recurs = pl.col("prompt").n_unique().over("form") > 1
    table = pl.DataFrame({"form": forms, "prompt": prompts})
    return bool(table.select(recurs.mean()).item() >= FORMULAIC)


def pools_of(texts: pl.Series, prompts: Array) -> Array:
    """Pool similar prompts, for a table with one response to each. Return each response's pool.

    `prompts` numbers the distinct `texts` from 0. Each prompt without a pool starts one, with the
    most similar prompts that have none. Library clusterings cannot hold the pools to one size.
    """
    distinct = texts.gather(np.unique(prompts, return_index=True)[1])
    # Runs of characters suit any script.
    grams = TfidfVectorizer(
        analyzer="char", ngram_range=(4, 4), sublinear_tf=True, dtype=np.float32
    )
    rows = grams.fit_transform(distinct.str.tail(CHARACTERS_COMPARED) + "....")
    columns, pools = rows.T.tocsr(), np.full(len(distinct), -1)
    for prompt in range(len(distinct)):
        if pools[prompt] < 0:
            pools[prompt] = pools.max() + 1
            free = np.flatnonzero(pools < 0)
            similarity = (rows[prompt] @ columns).toarray()[0, free]
            pools[free[np.argsort(-similarity, kind="stable")[: POOL_SIZE - 1]]] = pools[prompt]
    return np.asarray(pools[prompts])


def _opening_features(words: Features, table: pl.DataFrame) -> Any:
    """Encode each response's first tokens, and which tokens of the prompt's end they copy."""
    written = split(table["response"].str.head(200)).list.head(3 * OPENING_TOKENS).to_list()
    prompts = split(table["prompt"].str.tail(400)).list.tail(40).to_list()
    rows = []
    for row, (texts, prompt) in enumerate(zip(written, prompts, strict=True)):
        pairs = zip(words.of_row(words.ids, row).tolist(), texts, strict=False)
        opening = [pair for pair in pairs if pair[0] != LINE_BREAK][:OPENING_TOKENS]
        features = {"any": 1}
        for place, (word, text) in enumerate(opening):
            features[f"{word} at {place}"] = features[str([e for e, _ in opening[: place + 1]])] = 1
            features |= {f"{place} copies {n}": 1 for n, each in enumerate(prompt) if each == text}
        rows.append(features)
    return DictVectorizer().fit_transform(rows)
