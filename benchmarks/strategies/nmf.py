"""A peer: scikit-learn's non-negative matrix factorization of 1- and 2-grams."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from .labelled import Task
from .ngrams import words_and_signs
from .rules import under_each_rule
from .scorer import BUDGET

FEWEST_ITEMS = 10
SHARE_OF_PROMPTS = 0.05


def variants(task: Task, seed: int, cache: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the marks of each vocabulary, weighting and rule."""
    for vocabulary, counts in _counts(task).items():
        for weighting, weights in {"tf-idf": counts, "binary idf": counts.sign()}.items():
            features = TfidfTransformer().fit_transform(weights).astype(np.float32)
            model = NMF(BUDGET, random_state=seed)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                activations = model.fit_transform(features)
            # A part's scale is arbitrary, so parts are made comparable before any is the strongest.
            activations *= np.linalg.norm(model.components_, axis=1)
            yield from under_each_rule(f"{vocabulary}; {weighting}", activations)


def _counts(task: Task) -> dict[str, csr_matrix]:
    """Return n-gram counts by vocabulary. The last keeps what prompts share, and drops topics."""
    texts = task.items["own_text"]
    words = CountVectorizer(ngram_range=(1, 2), min_df=FEWEST_ITEMS).fit_transform(texts)
    tokens = CountVectorizer(analyzer=words_and_signs, min_df=FEWEST_ITEMS).fit_transform(texts)
    _, prompts = np.unique(task.items["prompt"].to_list(), return_inverse=True)
    items_of_prompts = csr_matrix((np.ones(len(texts)), (prompts, np.arange(len(texts)))))
    shares = (items_of_prompts @ tokens).getnnz(axis=0) / items_of_prompts.shape[0]
    return {
        "words": words,
        "words and signs": tokens,
        "shared words and signs": tokens[:, shares >= SHARE_OF_PROMPTS],
    }
