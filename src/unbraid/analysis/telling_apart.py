"""Evidence that needs no labels: can a classifier tell which code a response was generated under?

It learns from the base model's samples and their clusters, and never sees a generation or a
held-out prompt.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from unbraid.analysis.bootstrap import Bootstrap, Estimate
from unbraid.axes.names import OPENING_TOKENS

Classifier = Callable[[pl.DataFrame], Any]


def telling_apart(
    clustered: pl.DataFrame, generations: pl.DataFrame, bootstrap: Bootstrap
) -> dict[str, Estimate]:
    """Balanced accuracies for one model on one group. There are none with a single code."""
    steered, forced = (generations.filter(kind=kind) for kind in ("centre", "opening"))
    codes = sorted(set(steered["code"]) & set(forced["code"]))
    if len(codes) < 2:
        return {}
    clustered = clustered.filter(pl.col("code").is_in(codes))

    def accuracy(classifier: Classifier, rows: pl.DataFrame) -> Estimate:
        rows = rows.with_columns(hit=pl.Series(classifier(rows)) == pl.col("code"))
        by_code = [rows.filter(code=code) for code in codes]
        recalls = [bootstrap.means(each["hit"].to_list(), each["prompt_id"]) for each in by_code]
        return Estimate(np.mean(recalls, axis=0), sum(map(len, by_code)))

    whole, later = (token_classifier(clustered, skipped) for skipped in (0, OPENING_TOKENS))
    metrics = {
        "code_accuracy": accuracy(whole, steered),
        "code_accuracy_chance": bootstrap.exact(1 / len(codes), len(steered)),
        "code_accuracy_after_opening": accuracy(later, steered),
        "length_accuracy": accuracy(_by_length(clustered), steered),
        "forced_accuracy": accuracy(whole, forced),
        "forced_accuracy_after_opening": accuracy(later, forced),
    }
    lead = metrics["code_accuracy_after_opening"] - metrics["forced_accuracy_after_opening"]
    return metrics | {"lead_over_forced": lead}


def token_classifier(clustered: pl.DataFrame, skipped: int = 0) -> Classifier:
    classifier = make_pipeline(
        TfidfVectorizer(analyzer=partial(_terms, skipped), sublinear_tf=True),
        LogisticRegression(C=10, class_weight="balanced", max_iter=1000),
    ).fit(clustered["response_ids"].to_list(), clustered["code"].to_numpy())
    return lambda rows: classifier.predict(rows["response_ids"].to_list())


def _terms(skipped: int, ids: Sequence[int]) -> list[str]:
    """Tokens, pairs of them, and the first few with their places."""
    ids = ids[skipped:]
    first = [f"{token} at {place}" for place, token in enumerate(ids[:OPENING_TOKENS])]
    return ["any", *first, *map(str, ids), *map(str, pairwise(ids))]


def _by_length(clustered: pl.DataFrame) -> Classifier:
    def lengths(rows: pl.DataFrame) -> Any:
        return rows.select(pl.col("response_ids").list.len(), "finished").to_numpy()

    leaves = 2 * clustered["code"].n_unique()
    tree = DecisionTreeClassifier(max_leaf_nodes=leaves, class_weight="balanced", random_state=0)
    tree.fit(lengths(clustered), clustered["code"].to_numpy())
    return lambda rows: tree.predict(lengths(rows))
