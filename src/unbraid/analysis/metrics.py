"""Metrics of one model on one group of prompts. docs/paper.md defines them.

All but the likelihood metrics need a `label` column, with each response's true strategies.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from unbraid.analysis.estimates import Array, Bootstrap, BootstrapEstimate

RECOVERY_SHARE = 0.8
COVERAGE_AT = (2, 3, 4, 5)
Metrics = dict[str, BootstrapEstimate]
PROBE_FOLDS = 5


def likelihood_metrics(inferences: pl.DataFrame, bootstrap: Bootstrap) -> Metrics:
    """Return metrics in nats per response, from the held-out base samples in `inferences`."""
    values = {
        "kl": inferences["kl"],
        "marginal_kl": inferences["log_base"] - inferences["log_marginal"],
        "loss_explained": inferences["log_generator"] - inferences["log_base"],
    }
    return {
        name: bootstrap.mean(column.to_list(), inferences["prompt_id"])
        for name, column in values.items()
    }


def marginal_metrics(marginal: pl.DataFrame, bootstrap: Bootstrap) -> Metrics:
    valid = (marginal["label"].list.len() > 0).to_list()
    metrics = {"validity": bootstrap.mean(valid, marginal["prompt_id"])}
    if (marginal["z"].is_not_null() | marginal["code"].is_not_null()).all():
        metrics["alignment"], metrics["alignment_chance"] = _probe(marginal, bootstrap)
    return metrics


def generation_metrics(
    generations: pl.DataFrame,
    samples: pl.DataFrame,
    strategies: Sequence[str],
    bootstrap: Bootstrap,
) -> Metrics:
    """Score a model's `generations`. `samples` are the base model's, on the same prompts."""
    marginal, pair, repeat, spread, centre = (
        generations.filter(kind=kind).sort("draw", "prompt_id")
        for kind in ("marginal", "pair", "repeat", "spread", "centre")
    )
    ours, theirs = (_frequencies(rows, strategies, bootstrap) for rows in (marginal, samples))
    return (
        marginal_metrics(marginal, bootstrap)
        | {"strategy_tv": BootstrapEstimate(np.abs(ours - theirs).sum(1) / 2, len(marginal))}
        | _agreement(marginal, pair, repeat, bootstrap)
        | _coverage(spread, strategies, bootstrap)
        | (_recovery(centre, strategies, bootstrap) if len(centre) else {})
    )


def posterior_metrics(inferences: pl.DataFrame, bootstrap: Bootstrap) -> Metrics:
    accuracy, majority = _probe(inferences, bootstrap)
    return {"posterior_alignment": accuracy, "posterior_alignment_chance": majority}


def _membership(rows: pl.DataFrame, strategies: Sequence[str]) -> Array:
    """Return a [rows, strategies] array with 1 where the row's label has the strategy."""
    labels = rows["label"].to_list()
    return np.array([[strategy in label for strategy in strategies] for label in labels], float)


def _frequencies(rows: pl.DataFrame, strategies: Sequence[str], bootstrap: Bootstrap) -> Array:
    """Return the strategies' shares. Invalid is a class, and an ambiguous response is split."""
    member = _membership(rows, strategies)
    classes = np.column_stack([member, member.sum(1) == 0])
    return bootstrap.means(classes / classes.sum(1, keepdims=True), rows["prompt_id"])


def _agreement(
    marginal: pl.DataFrame, pair: pl.DataFrame, repeat: pl.DataFrame, bootstrap: Bootstrap
) -> Metrics:
    """Measure consistency. Frames are in draw order, and `marginal` is on a pair's first prompt."""
    keys = ["draw", "prompt_id"]
    first = pair.join(repeat, keys, how="semi").sort("draw")
    second = pair.join(repeat, keys, how="anti").sort("draw")
    here, there = first["prompt_id"], second["prompt_id"]

    def overlap(left: pl.DataFrame, right: pl.DataFrame) -> list[bool]:
        labels = zip(left["label"].to_list(), right["label"].to_list(), strict=True)
        return [not set(a).isdisjoint(b) for a, b in labels]

    return {
        "consistency": bootstrap.mean(overlap(first, second), here, there),
        "consistency_chance": bootstrap.mean(overlap(marginal, second), here, there),
        "separation": bootstrap.mean(overlap(first, repeat), here)
        - bootstrap.mean(overlap(first, marginal), here),
    }


def _coverage(spread: pl.DataFrame, strategies: Sequence[str], bootstrap: Bootstrap) -> Metrics:
    """Measure the share of strategies in k responses. An ambiguous response counts for only one."""
    by_prompt = spread.partition_by("prompt_id")
    prompts = [rows["prompt_id"][0] for rows in by_prompt]
    members = [_membership(rows, strategies) for rows in by_prompt]
    metrics = {}
    for k in COVERAGE_AT:
        matched = [m[linear_sum_assignment(m[:k], maximize=True)].sum() for m in members]
        metrics[f"coverage_at_{k}"] = bootstrap.mean(
            [n / len(strategies) for n in matched], prompts
        )
    return metrics


def _recovery(centre: pl.DataFrame, strategies: Sequence[str], bootstrap: Bootstrap) -> Metrics:
    codes = centre.partition_by("draw")
    shares = np.array(
        [bootstrap.means(_membership(rows, strategies), rows["prompt_id"]) for rows in codes]
    )
    # The margin keeps a share of exactly 80% from being lost to rounding.
    recovered = (shares.max(0) >= RECOVERY_SHARE - 1e-9).sum(1).astype(float)
    prompts = len(codes[0])
    return {
        "strategies_recovered": BootstrapEstimate(recovered, prompts),
        "strategies": bootstrap.exact(len(strategies), prompts),
        "codes": bootstrap.exact(len(codes), prompts),
    }


def guess(features: NDArray[Any], classes: NDArray[Any], unseen: NDArray[Any]) -> NDArray[Any]:
    """Predict the classes of `unseen` with a linear probe fitted to `features`."""
    if len(set(classes)) == 1:
        return np.repeat(classes[:1], len(unseen))
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return np.asarray(classifier.fit(features, classes).predict(unseen))


def _probe(rows: pl.DataFrame, bootstrap: Bootstrap) -> tuple[BootstrapEstimate, BootstrapEstimate]:
    """Return a linear probe's accuracy on held-out prompts, and the majority class's share.

    The probe predicts the strategy from z. Only rows with exactly one strategy count.
    """
    rows = rows.filter(pl.col("label").list.len() == 1)
    prompts = rows["prompt_id"].to_list()
    if len(set(prompts)) < 2:
        return bootstrap.mean([], []), bootstrap.mean([], [])
    has_codes = rows["code"].is_not_null().all()
    z = rows["code"].to_dummies().to_numpy() if has_codes else np.array(rows["z"].to_list())
    strategies = rows["label"].list.first().to_numpy()
    guesses = np.empty_like(strategies)
    for fit, held_out in GroupKFold(min(PROBE_FOLDS, len(set(prompts)))).split(z, groups=prompts):
        guesses[held_out] = guess(z[fit], strategies[fit], z[held_out])
    majority = Counter(strategies).most_common(1)[0][0]
    return (
        bootstrap.mean((guesses == strategies), prompts),
        bootstrap.mean((strategies == majority), prompts),
    )
