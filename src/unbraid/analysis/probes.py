"""How well a linear probe reads the strategy from z, or from any other vector."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from unbraid.analysis.estimates import Bootstrap, BootstrapEstimate

FOLDS = 5


def guess(features: NDArray[Any], classes: NDArray[Any], unseen: NDArray[Any]) -> NDArray[Any]:
    """Predict the classes of `unseen` with a linear probe fitted to `features`."""
    if len(set(classes)) == 1:
        return np.repeat(classes[:1], len(unseen))
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return np.asarray(classifier.fit(features, classes).predict(unseen))


def probe(rows: pl.DataFrame, bootstrap: Bootstrap) -> tuple[BootstrapEstimate, BootstrapEstimate]:
    """Accuracy on prompts that the probe was not fitted on, and the majority class's share.

    Only rows with exactly one strategy count.
    """
    rows = rows.filter(pl.col("label").list.len() == 1)
    prompts = rows["prompt_id"].to_list()
    if len(set(prompts)) < 2:
        return bootstrap.mean([], []), bootstrap.mean([], [])
    has_codes = rows["code"].is_not_null().all()
    z = rows["code"].to_dummies().to_numpy() if has_codes else np.array(rows["z"].to_list())
    strategies = rows["label"].list.first().to_numpy()
    guesses = np.empty_like(strategies)
    for fit, held_out in GroupKFold(min(FOLDS, len(set(prompts)))).split(z, groups=prompts):
        guesses[held_out] = guess(z[fit], strategies[fit], z[held_out])
    majority = Counter(strategies).most_common(1)[0][0]
    return (
        bootstrap.mean((guesses == strategies), prompts),
        bootstrap.mean((strategies == majority), prompts),
    )
