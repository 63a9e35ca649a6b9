"""Consistency across prompts, measured without labels, for one model on one group.

Two prompts are answered under one z. A reader sees the first response, and must pick the second
from its prompt's responses under other z. That is possible only if z means the same on both.

The reader is linear in the text, and is fitted on other prompts. That keeps it too weak to learn
on which prompts a z changes its meaning. It needs no model, and no knowledge of the latent.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from unbraid.analysis.estimates import Bootstrap, BootstrapEstimate

# A run of letters, or any other character alone: strategies for numbers differ digit by digit.
WORD = re.compile(r"[^\W\d]+|\S")
OPENING_WORDS, PROMPT_WORDS, EARLIER_WORDS = 40, 16, 12
BUCKETS = 2048  # for each kind of term
# The ridge penalty, relative to the features' variance. A smaller one lets the reader learn swaps.
PENALTY = 0.03
FOLDS = 5

Vectors = NDArray[np.float32]
Places = NDArray[np.int64]


def transfer_metrics(
    generations: pl.DataFrame, bootstrap: Bootstrap
) -> dict[str, BootstrapEstimate]:
    """Return the metrics, or none if there are no pairs or under two values of z.

    `transfer` is how often the reader picks the right response, and `transfer_chance` how often it
    does when shown a response under an independent z. `repeatability` is the same test within one
    prompt, where the texts themselves can be compared as well as their readings.
    """
    rows = generations.filter(pl.col("kind").is_in(["marginal", "pair", "repeat", "centre"]))
    # Equal responses to a prompt share one `text`, so that they tie exactly.
    rows = rows.with_columns(text=_numbered("prompt_id", "response"), asked=_numbered("prompt_id"))
    marginal, pair, repeat, centre = (
        rows.filter(kind=kind).sort("draw", "prompt_id")
        for kind in ("marginal", "pair", "repeat", "centre")
    )
    if pair.is_empty() or centre["draw"].n_unique() < 2:
        return {}
    first = pair.join(repeat, ["draw", "prompt_id"], how="semi").sort("draw")
    second = pair.join(repeat, ["draw", "prompt_id"], how="anti").sort("draw")
    texts = rows.group_by("text").agg(pl.first("asked", "prompt", "response"), pl.len())
    texts = texts.sort("text")
    features = _features(texts)
    readings = _readings(features, texts["asked"].to_numpy(), centre)
    rivals = pl.concat([marginal, centre])
    # In free text, another response under the same code is as good an answer, so it is not a rival.
    # Where responses repeat, a different one shows a choice that the code left open.
    if len(texts.filter(len=1)) < len(rows) / 2:
        rivals = rivals.with_columns(code=None)
    both = np.hstack([normalize(features), normalize(readings)])
    here, there = first["prompt_id"], second["prompt_id"]
    return {
        "transfer": bootstrap.mean(_picked(readings, first, second, rivals), here, there),
        "transfer_chance": bootstrap.mean(_picked(readings, marginal, second, rivals), here, there),
        "repeatability": bootstrap.mean(_picked(both, repeat, first, rivals), here),
    }


def _numbered(*columns: str) -> pl.Expr:
    return pl.struct(columns).rank("dense").cast(pl.Int64) - 1


def _terms(prompt: str, response: str) -> list[list[str]]:
    """Return three kinds of term: n-grams, copies from the prompt, and copies from the response.

    Where a response copies from says how it goes about a problem, whatever the problem's own words
    and numbers are. Words at their positions are left out, since a reader can learn from them that
    z swaps its meaning when the first number is odd.
    """
    words = [*WORD.findall(response), "the end"]
    opening = list(enumerate(words[:OPENING_WORDS]))
    asked = list(enumerate(WORD.findall(prompt)[::-1][:PROMPT_WORDS]))
    return [
        list({*words, *map(" ".join, pairwise(words))}),
        [f"{place} {back}" for place, word in opening for back, other in asked if other == word],
        [
            f"{place} {earlier}"
            for place, word in opening
            for earlier in range(max(0, place - EARLIER_WORDS), place)
            if words[earlier] == word
        ],
    ]


def _features(texts: pl.DataFrame) -> Vectors:
    """Return [texts, features], centred within prompts. Each kind of term has equal variance."""
    asked, counts = texts["asked"].to_numpy(), texts["len"].to_numpy()
    by_prompt = [np.flatnonzero(asked == prompt) for prompt in np.unique(asked)]
    hasher = FeatureHasher(BUCKETS, input_type="string", dtype=np.float32)
    parts = []
    for kind in zip(*map(_terms, texts["prompt"], texts["response"]), strict=True):
        hashed = hasher.transform([["any", *terms] for terms in kind])
        part = hashed[:, np.unique(hashed.indices)].toarray()
        for own in by_prompt:
            part[own] -= np.average(part[own], axis=0, weights=counts[own])
        variance = np.average(np.square(part).sum(1), weights=counts)
        parts.append(part / np.float32(np.sqrt(variance) or 1))
    features: Vectors = np.hstack(parts) / np.float32(np.sqrt(len(parts)))
    return features


def _readings(features: Vectors, asked: Places, centre: pl.DataFrame) -> Vectors:
    """Return [texts, centres] scores, each from a reader that never saw the text's prompt."""
    counts = np.zeros((len(features), centre["draw"].n_unique()), np.float32)
    np.add.at(counts, (centre["text"].to_numpy(), centre["draw"].to_numpy()), 1)
    totals, readings = counts.sum(1), np.zeros_like(counts)
    for fold in np.unique(asked % FOLDS):
        is_held_out = asked % FOLDS == fold
        seen = ~is_held_out & (totals > 0)
        shares = counts[seen] / totals[seen, None] - 1 / counts.shape[1]
        reader = Ridge(PENALTY * totals[seen].sum(), fit_intercept=False)
        reader.fit(features[seen], shares, sample_weight=totals[seen])
        readings[is_held_out] = reader.predict(features[is_held_out])
    return readings


def _picked(
    vectors: Vectors, shown: pl.DataFrame, wanted: pl.DataFrame, rivals: pl.DataFrame
) -> Sequence[float]:
    """Return each row's probability that the wanted text is picked as nearest to the shown one.

    Rivals that have the wanted row's `code` are left out.
    """
    directions = normalize(vectors)
    rivals_at: dict[int, set[tuple[int, int | None]]] = {}
    for prompt, text, code in rivals.select("asked", "text", "code").iter_rows():
        rivals_at.setdefault(prompt, set()).add((text, code))
    chances = []
    wanted_rows = wanted.select("asked", "text", "code").iter_rows()
    for clue, (prompt, answer, own) in zip(shown["text"], wanted_rows, strict=True):
        others = {text for text, code in rivals_at[prompt] if own is None or code != own}
        similarity = directions[[answer, *(others - {answer})]] @ directions[clue]
        # A reader that has learnt nothing ties everywhere, and must then guess.
        is_nearest = similarity >= similarity.max() - 1e-6
        chances.append(float(is_nearest[0] / is_nearest.sum()))
    return chances
