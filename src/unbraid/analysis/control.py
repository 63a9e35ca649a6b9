"""How well one method steers one axis. docs/steer.md defines the metrics.

A judge says whether a steered response has the value asked for. The judge is a true label or a
classifier of tokens, and training sees neither.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Binarizer

from unbraid.analysis.axis_metrics import truths
from unbraid.analysis.estimates import Array, Bootstrap, BootstrapEstimate
from unbraid.analysis.labellers import Choices
from unbraid.defaults import OPENING_TOKENS

# A true choice judges an axis only if their `_agreement` reaches this.
LEAST_AGREEMENT = 0.5
CLASSIFIER, TOGETHER = "classifier", "all labels"
# A prompt is open if the base model's share of the requested value lies in this range.
OPEN_BETWEEN = 0.1, 0.9


@dataclass(frozen=True)
class Judgement:
    judge: str
    classes: Array  # [responses, classes] mask; an invalid response has no class
    class_of_value: Array


def judgements(
    training: pl.DataFrame, rows: pl.DataFrame, sizes: list[int], choices: Choices | None
) -> list[Judgement]:
    """Judge `rows` on each axis, by the label that agrees with the axis or else by a classifier.

    Both judges are fitted on `training`, which has base samples with their `code`.
    """
    pairs = [pair for each in (training, rows) for pair in each.select("prompt", "response").rows()]
    tables, count = truths(pairs, choices) if choices else {}, len(training)
    # Where there are labels, a response without any is invalid under either judge.
    labelled = np.hstack([*tables.values()] or [np.ones((len(pairs), 1))])[count:]
    found, flags = [], [each[:, 1] for each in tables.values() if each.shape[1] == 2]
    for values, size in zip(np.unravel_index(training["code"], sizes), sizes, strict=True):
        # A labeller's names are flags, and one flag cannot tell three values apart.
        offered = tables | ({TOGETHER: np.column_stack(flags)} if size > 2 and flags else {})
        counts = {name: np.eye(size)[values].T @ each[:count] for name, each in offered.items()}
        merit = {name: (len(set(e.argmax(1))), _agreement(e)) for name, e in counts.items()}
        if agreeing := [name for name in merit if merit[name][1] >= LEAST_AGREEMENT]:
            name = max(agreeing, key=merit.__getitem__)
            found.append(Judgement(name, offered[name][count:], counts[name].argmax(1)))
        else:
            predicted = _classify(training["response_ids"], values, rows["response_ids"])
            classes = np.eye(size, dtype=bool)[predicted] & labelled.any(1, keepdims=True)
            found.append(Judgement(CLASSIFIER, classes, np.arange(size)))
    return found


def _classify(known: pl.Series, values: Array, unknown: pl.Series) -> Array:
    """Predict the `unknown` responses' values, by a classifier of the `known` ones' token ids.

    A few words decide some axes, and many decide others. So a sparse classifier and a dense one are
    tried, and the better on held-out responses judges.
    """
    if len(set(values)) == 1:
        return np.full(len(unknown), values[0])
    counter, balanced = CountVectorizer(analyzer=_terms), {"class_weight": "balanced"}
    counts = counter.fit_transform(known.to_list())
    sparse = LogisticRegression(l1_ratio=1, solver="liblinear", random_state=0, **balanced)
    classifiers = [
        make_pipeline(
            TfidfTransformer(sublinear_tf=True), LogisticRegression(C=10, max_iter=1000, **balanced)
        ),
        make_pipeline(Binarizer(), OneVsRestClassifier(sparse)),
    ]
    is_fitted = np.arange(len(values)) % 3 > 0

    def recall(classifier: Pipeline) -> float:
        if len(set(values[is_fitted])) < 2:
            return 0
        guesses = classifier.fit(counts[is_fitted], values[is_fitted]).predict(counts[~is_fitted])
        truth = values[~is_fitted]
        return fmean((guesses[truth == value] == value).mean() for value in set(truth))

    best = max(classifiers, key=recall).fit(counts, values)
    return np.asarray(best.predict(counter.transform(unknown.to_list())))


def _terms(ids: Sequence[int]) -> list[str]:
    """Return the unigrams, the bigrams, and the opening tokens with their positions."""
    first = [f"{token} at {place}" for place, token in enumerate(ids[:OPENING_TOKENS])]
    return ["any", *first, *map(str, ids), *map(str, pairwise(ids))]


def _agreement(counts: Array) -> float:
    """Return Goodman and Kruskal's lambda for [values, classes] counts. 0 is chance, 1 perfect."""
    total, by_chance = counts.sum(), counts.sum(0).max()
    return float((counts.max(1).sum() - by_chance) / max(total - by_chance, 1))


def control_metrics(
    rows: pl.DataFrame, base: pl.DataFrame, judged: Sequence[Judgement], bootstrap: Bootstrap
) -> dict[str, BootstrapEstimate]:
    """Measure the steered `rows` against `base`, the unsteered samples for the same prompts.

    In both frames, `row` is an index into the judgements.
    """
    axis, asked, prompts = rows["axis"][0], rows["axis_value"].to_numpy(), rows["prompt_id"]
    classes = judged[axis].classes[rows["row"]]
    is_hit = classes[np.arange(len(rows)), judged[axis].class_of_value[asked]]
    is_valid = classes.any(1)
    read = base.group_by("prompt_id").agg(pl.col("values").list.get(axis))
    of_prompt = {prompt: np.array(values) for prompt, values in read.rows()}
    shares = np.array([(of_prompt[p] == v).mean() for p, v in zip(prompts, asked, strict=True)])
    is_open = (shares >= OPEN_BETWEEN[0]) & (shares <= OPEN_BETWEEN[1])

    def mean(values: Array, kept: Array | None = None) -> BootstrapEstimate:
        kept = np.ones(len(rows), dtype=bool) if kept is None else kept
        return bootstrap.mean(values[kept], prompts.filter(kept))

    metrics = {
        "control": mean(is_hit),
        "control_of_valid": mean(is_hit, is_valid),
        "control_where_open": mean(is_hit, is_open),
        "consistency": _consistency(rows, classes, bootstrap),
        "validity": mean(is_valid),
        "plausible": mean(rows["is_plausible"].to_numpy()),
        "draws": mean(rows["draws"].fill_null(1).to_numpy()),
    }
    if "reweighted" in rows["method"]:
        metrics["effective_draws"] = mean(rows["effective_draws"].to_numpy())
    moves = [
        np.abs(_shares(each, own, bootstrap) - _shares(each, base, bootstrap)).sum(1) / 2
        for other, each in enumerate(judged)
        if other != axis
        for own in rows.partition_by("axis_value")
    ]
    return metrics | (
        {"spill": BootstrapEstimate(np.max(moves, axis=0), len(rows))} if moves else {}
    )


def token_vectors(training: pl.DataFrame, rows: pl.DataFrame) -> csr_array:
    """Describe each of the `rows` by its tokens, as a TF-IDF vector of length 1."""
    vectorizer = TfidfVectorizer(analyzer=_terms, sublinear_tf=True)
    fitted = vectorizer.fit(training["response_ids"].to_list())
    return csr_array(fitted.transform(rows["response_ids"].to_list()))


def quality_metrics(
    rows: pl.DataFrame,
    base: pl.DataFrame,
    judged: Sequence[Judgement],
    vectors: csr_array,
    bootstrap: Bootstrap,
) -> Iterator[tuple[int, str, BootstrapEstimate]]:
    """Compare each value's steered responses with the unsteered ones that have that value.

    This exposes a cheap way to obey, such as an empty function for "no loop". Prompts differ in
    length and difficulty, so only those with both kinds of response count, and all equally.
    """
    axis = rows["axis"][0]
    for steered in rows.partition_by("axis_value"):
        value = steered["axis_value"][0]
        natural = base.filter(pl.col("values").list.get(axis) == value)
        if not (prompts := sorted({*steered["prompt_id"]} & {*natural["prompt_id"]})):
            continue
        figures, means = [], []
        for own in (steered, natural):
            members = np.array(prompts)[:, None] == own["prompt_id"].to_numpy()
            shares = csr_array(members / members.sum(1, keepdims=True))
            is_valid = judged[axis].classes[own["row"]].any(1)
            by_prompt = shares @ np.column_stack([own["response_ids"].list.len(), is_valid])
            figures.append(bootstrap.means(by_prompt, prompts).T)
            means.append(shares @ vectors[own["row"].to_numpy()])
        (length, validity), (usual_length, usual) = figures
        yield value, "length_ratio", BootstrapEstimate(length / usual_length, len(prompts))
        yield value, "validity_change", BootstrapEstimate(validity - usual, len(prompts))
        # A product of two prompts' gaps has no sampling noise in its mean, as a square would.
        gaps = means[0] - means[1]
        yield value, "distance", bootstrap.mean_over_pairs((gaps @ gaps.T).toarray(), prompts)


def _consistency(rows: pl.DataFrame, classes: Array, bootstrap: Bootstrap) -> BootstrapEstimate:
    """Estimate how often one requested value gives the same class on two consecutive prompts."""
    ordered = rows.with_row_index("place").sort("prompt_id")
    following = pl.col("place", "prompt_id").shift(-1).over("axis_value", "draw")
    pairs = ordered.with_columns(following.name.prefix("next_")).drop_nulls("next_place")
    agrees = np.asarray((classes[pairs["place"]] & classes[pairs["next_place"]]).any(1))
    return bootstrap.mean(agrees, pairs["prompt_id"], pairs["next_prompt_id"])


def _shares(judgement: Judgement, rows: pl.DataFrame, bootstrap: Bootstrap) -> Array:
    classes = judgement.classes[rows["row"]]
    valid = classes[is_valid := np.asarray(classes.any(1))]
    return bootstrap.means(valid / valid.sum(1, keepdims=True), rows["prompt_id"].filter(is_valid))
