"""How well a linear probe reads the strategy from z."""

from collections import Counter

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from unbraid.evaluation.bootstrap import Bootstrap, Estimate

FOLDS = 5


def probe(rows: pl.DataFrame, bootstrap: Bootstrap) -> tuple[Estimate, Estimate]:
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
        if len(set(strategies[fit])) == 1:
            guesses[held_out] = strategies[fit[0]]
        else:
            classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            guesses[held_out] = classifier.fit(z[fit], strategies[fit]).predict(z[held_out])
    majority = Counter(strategies).most_common(1)[0][0]
    return (
        bootstrap.mean((guesses == strategies).tolist(), prompts),
        bootstrap.mean((strategies == majority).tolist(), prompts),
    )
