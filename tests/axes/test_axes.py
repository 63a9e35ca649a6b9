"""The search for axes, on choices that are planted."""

import numpy as np
import polars as pl
import pytest
import torch
from planted import CHECKS, planted, with_ids
from safetensors.torch import save_file
from sklearn.metrics import adjusted_rand_score
from support import CONFIG

from unbraid.analysis.axis_metrics import hits, truths
from unbraid.axes.evidence.words import Words
from unbraid.axes.features import Vocabulary
from unbraid.axes.fitting import find_axes
from unbraid.axes.readers.base import Batch
from unbraid.axes.search.candidate import consequence
from unbraid.axes.search.context import SearchContext
from unbraid.axes.search.description import described
from unbraid.model.features.axis_search import FeatureSearch
from unbraid.model.features.stored import StoredFeatures
from unbraid.pipeline.labelling import choices_for
from unbraid.storage.tables import write_table


def search(rows, features=None):
    model = features and FeatureSearch(
        features, CONFIG["assign"] | {"halvings": 2, "most_codes": 3}
    )
    context = SearchContext(with_ids(rows), 0, model and model.features)
    return find_axes(context, CONFIG["discover"], model)


def matches(axes, rows, name):
    return [axis for axis in axes if adjusted_rand_score(rows[name], axis.values) > 0.95]


@pytest.fixture(scope="module")
def found():
    rows = planted()
    return rows, search(rows)[0]


@pytest.mark.parametrize("in_pairs", [False, True], ids=["eight to a prompt", "two"])
def test_each_choice_is_one_axis_and_the_decoys_come_last(found, in_pairs):
    rows, axes = found
    if in_pairs:
        axes, _ = search(rows := planted(400, each=2))
    told = {name: matches(axes, rows, name) for name in ("method", "check", "opening")}
    assert [axis.explained_by for (axis,) in told.values()] == [None, None, "wording"]
    assert [axis.explained_by for axis in axes] == [None, None, "wording", "wording"]


def test_an_axis_holds_on_other_prompts(found):
    (axis,), other = matches(found[1], found[0], "method"), planted(20, seed=1)
    read = axis.reader.read(Batch(other, axis.context.batch.vocabulary))
    assert adjusted_rand_score(other["method"], read.argmax(1)) == 1


def test_an_axis_says_where_it_is_decided_and_marks_that(found):
    rows, axes = found
    (axis,) = matches(axes, rows, "check")
    facts = described(axis, [each for each in axes if each is not axis])
    assert 55 < facts.decided_at < 85 and facts.prompts_with_several > 0.9
    assert facts.opening_accuracy == pytest.approx(0.5, abs=0.08)
    searched = axis.context.rows["response"]
    marked = [
        searched[row][start:end] for row, start, end in axis.spans["row", "start", "end"].rows()
    ]
    assert marked and all(any(each in f"{check}." for check in CHECKS) for each in marked)


def test_the_wordings_of_a_step_are_joined_and_kept_beneath_it(found):
    rows, axes = found
    (check,), finer = matches(axes, rows, "check"), described(axes[2], axes)
    assert finer.parent == axes.index(check) and finer.explained_by == "wording"
    assert [value.is_absence for value in finer.values] == [True, False, False]


@pytest.mark.parametrize("prompts", [15, 60])
def test_nothing_is_found_in_random_words_of_any_length(prompts):
    for seed in range(2):
        axes, rejected = search(planted(prompts, structure=False, seed=seed))
        assert not axes and all("is needed" in axis.missed for axis in rejected)


@pytest.mark.parametrize("texts", [[""], ["same"], ["", "\n", "שלום 你好 e\u0301 \u200f"]])
def test_responses_with_nothing_in_them_are_no_error(texts):
    rows = planted(15).with_columns(response=pl.Series((texts * 120)[:120]))
    axes, _ = search(rows)
    assert all(described(axis, []).explained_by for axis in axes)
    for text in texts:
        assert all(text[a:b] == word for word, a, b in Words().features({"response": text}))


def test_a_choice_that_only_the_model_shows_is_found_beneath_a_louder_one(tmp_path):
    # The order of two numbers, which n-grams do not see.
    rows = planted(100, structure=False).with_columns(n=pl.int_range(800) // 8)
    ends = [
        f"{n} + {n + 1}" if order else f"{n + 1} + {n}"
        for n, order in rows.select("n", "check").rows()
    ]
    words = pl.col("wording").replace_strict({0: "hence", 1: "thus"})
    rows = rows.with_columns(response="The sum is " + words + " " + pl.Series(ends))
    torch.manual_seed(0)
    loud, faint = (torch.randn(2, 16)[rows[name].to_list()] for name in ("wording", "check"))
    states = torch.randn(100, 16)[rows["n"].to_list()] + 5 * loud + faint
    names = ["states", "gains", "profile", "early"]
    save_file({name: states.clone() for name in names}, tmp_path / "features")
    write_table(
        tmp_path / "index", "feature_index", [{"sample_ids": [str(n)]} for n in range(800)], {}
    )

    assert not matches(search(rows)[0], rows, "check")
    deep, shallow = search(rows, StoredFeatures([tmp_path / "features"], [tmp_path / "index"]))[0]
    assert matches([deep], rows, "check") and (deep.source, deep.explained_by) == ("model", None)
    assert described(deep, [shallow]).decided_at == 5
    assert matches([shallow], rows, "wording") and shallow.explained_by == "wording"


def test_consequence_counts_the_3_grams_that_change():
    rows = pl.DataFrame({"response": ["a b c", "a b c", "a b x", "a b x"] * 3})
    prompts = np.arange(12) // 4
    words, values = Vocabulary.fit(rows, prompts).features(rows), np.arange(12) % 4 // 2
    assert consequence(values, words, prompts, []) == 2
    assert consequence(values, words, prompts, [words.vocabulary.index(e) for e in "cx"]) == 0


def test_a_value_split_in_two_costs_accuracy_but_not_purity():
    truth, codes, fitted = (
        np.eye(2, dtype=bool)[[0, 0, 0, 1]],
        np.array([0, 0, 1, 2]),
        np.ones(4, bool),
    )
    assert hits(codes, truth, fitted, one_to_one=True).tolist() == [True, True, False, True]
    assert hits(codes, truth, fitted, one_to_one=False).all()


def test_a_response_without_a_value_is_never_a_hit():
    truth, codes = np.eye(2, dtype=bool)[[0, 1, 1]], np.array([0, 1, -1])
    assert hits(codes, truth, np.ones(3, bool), one_to_one=False).tolist() == [True, True, False]


def test_a_buried_response_has_its_strategies_and_decoys():
    trace = "{};we have 3x+6=21;x=(21-6)/3;x=15/3;{};ans:5"
    checks = {"well, let me see": "3*5=15;15+6=21", "ok, here is the plan": "21-3*5=6;6-6=0"}
    pairs = [("verify:3x+6=21", trace.format(*each)) for each in [*checks.items(), ("so", "")]]
    found = truths(pairs, choices_for({"labeller": None, "separators": [";"], "buried": True}))
    assert found.keys() == {"check", "opening"}  # the others do not vary
    assert found["check"].tolist() == [[True, False], [False, True], [False, False]]
