"""A value that claims something needs evidence, and `apply` says when a table is foreign."""

import logging
import random
from dataclasses import replace

import polars as pl
import pytest
from planted import WORDS

import unbraid
from unbraid.axes.axes import Axes, Group
from unbraid.axes.axis import MODEL, RESPONSE, SENTENCE, TEXT, Axis, Value
from unbraid.axes.earlier.evidence import IN_THE_TEXT
from unbraid.axes.earlier.readers import PartReader, SplitReader, StepReader
from unbraid.axes.evidence.words import Words
from unbraid.axes.features import SPECIAL, Vocabulary
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.model import ModelReader
from unbraid.axes.values import values_of
from unbraid.library.watching import metrics_of

WAYS = ["Boil plenty of water, then drop the pasta in.", "Heat some oil on a pan until it smokes."]
EXTRA = "Finally taste everything carefully before serving dinner."
# The refusal has one marker of each way.
FOREIGN = ["I refuse, on grounds of policy.", "Ich kann dabei nicht helfen", "无可奉告", ""]


def recipes(ways=WAYS, seed=0):
    rng = random.Random(seed)
    return [
        {
            "prompt": f"Dish {seed} {n // 6}",
            "response": " ".join([*rng.choices(WORDS[:20], k=6), rng.choice(ways)])
            + f" {EXTRA}" * (rng.random() < 0.4),
        }
        for n in range(120)
    ]


def foreign(times=1):
    return [{"prompt": f"Other {n}", "response": e} for n, e in enumerate(FOREIGN * times)]


@pytest.fixture(scope="module")
def found():
    return unbraid.discover(recipes())


def the_way(found):
    """The number of the axis both of whose values claim something."""
    (number,) = found.axes.filter(~pl.col("is_absence").any().over("axis"))["axis"].unique()
    return number


def test_foreign_responses_have_no_way_and_lack_the_rest(found, tmp_path):
    opened = unbraid.load_axes(found.save(tmp_path / "found"))
    merged = found.named({the_way(found): {"way": ["cooks", "cooks"]}})
    for each in (found, opened, merged):
        applied = each.apply(foreign())
        ways, others = (applied.filter((pl.col("axis") == the_way(found)) == e) for e in (1, 0))
        assert ways["value"].to_list() == ways["probability"].to_list() == [None] * 4
        assert len(others) and others["value_name"].str.starts_with("not: ").all(ignore_nulls=False)
    assert not found.apply(recipes(seed=1))["value"].has_nulls()


def test_apply_counts_what_is_unlike_and_is_silent_on_the_same_kind(found, caplog):
    with caplog.at_level(logging.WARNING, "unbraid"):
        found.apply(recipes(seed=1))
        assert not caplog.text
        found.apply(recipes(seed=1) + foreign(10))
        assert "40 of 160 responses are empty, or over" in caplog.text
        assert f"40 of 160 responses have no value on axis {the_way(found)}" in caplog.text
        caplog.clear()
        found.named({the_way(found): "drop"}).apply(foreign())
        assert "unlike" in caplog.text and "4 of 4 responses" in caplog.text
        assert "no value" not in caplog.text


def test_a_growing_folder_counts_them_everywhere(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    for step, rows in enumerate([recipes(), recipes(seed=1), foreign(10)]):
        pl.DataFrame(rows).with_columns(step=step).write_ndjson(logs / f"{step}.jsonl")
        if step:
            found = unbraid.discover(logs, by="step", out=tmp_path / "out")
    ways = found.axes.filter(pl.col("without_value") > 0)
    assert ways["responses", "without_value"].rows() == [(240, 40)] * 2
    assert ways["share"].sum() == pytest.approx(1)
    assert " of 240</span>" in found.report.read_text()
    assert "40 more without a value" in found.report.read_text()
    assert "of 240 (40 more without a value)" in (tmp_path / "out/axes/summary.txt").read_text()


def test_a_watch_gives_no_share_of_a_way_to_refusals(found):
    rows = [row | {"rewards": {}, "advantage": 0} for row in foreign()]
    shares = metrics_of(found._named_axes(), rows)
    assert shares and not any(key.startswith(f"share/{the_way(found)}.") for key in shares)


HAS_OR_LACKS = [Value("no", 0.5, is_absence=True), Value("yes", 0.5)]
BOTH_CLAIM = [Value("tea", 0.5, 1, ["tea"]), Value("milk", 0.5, 1, ["milk"])]
TEA, MILK = len(SPECIAL), len(SPECIAL) + 1
VIEW = {"channel": IN_THE_TEXT, "names": ["word tea", "word milk"], "scales": [1, 1]}
VOCABULARY = Vocabulary(
    [Words()],
    [*SPECIAL, "tea", "milk"],
    ["tea", "milk"],
    {unit: VIEW | {"unit": unit} for unit in (RESPONSE, SENTENCE)},
)
ONE_SPLIT = SplitReader([((TEA,), (14,), -7, 1)], [0, 1])
TWO_SPLITS = SplitReader([((TEA,), (14,), -7, 1), ((MILK,), (14,), -6, 1)], [0, 1])
MARKED = {"phrases": [[[TEA]], [[MILK]]]}


@pytest.mark.parametrize(
    ("values", "reader", "more", "expected"),
    [
        (BOTH_CLAIM, ONE_SPLIT, MARKED, [0, 1, None, None]),
        (BOTH_CLAIM, TWO_SPLITS, MARKED, [0, 1, None, None]),
        (BOTH_CLAIM, ONE_SPLIT, {"phrases": [[[TEA]], []]}, [0, 1, None, None]),
        (HAS_OR_LACKS, ONE_SPLIT, {"phrases": [[], [[MILK]]]}, [0, 1, None, None]),
        (HAS_OR_LACKS, PartReader(RESPONSE, [0, 1], [-9, 2], 3, True), {}, [0, 1, None, None]),
        (HAS_OR_LACKS, PartReader(RESPONSE, [0, 1], [5, 50], -3, True), {}, [0, 1, 0, 0]),
        (HAS_OR_LACKS, StepReader(SENTENCE, [0, 1], [5, 50], -3, True, 0.2), {}, [0, 1, 0, 0]),
        (BOTH_CLAIM, ModelReader([[0, 0], [0, 9]]), {"source": MODEL}, [1, 1, 1, None]),
    ],
    ids=[
        "a split and the rest",
        "splits without a rest",
        "markers as text alone, as 0.3 stored them",
        "a split whose bias gives it",
        "a part whose bias gives it",
        "a part with a faint feature in a short text",
        "a step likewise",
        "a model's features",
    ],
)
def test_each_reader_needs_evidence(values, reader, more, expected):
    axis = replace(Axis("drink", values, TEXT, reader=reader), **more)
    texts = ["tea", "milk", "juice", ""]
    rows = pl.DataFrame({"response": texts, "sample_id": texts, "group": "default"})

    def features(some):
        return some.select(pl.col("response").str.len_chars()).to_numpy()

    axes = Axes({"default": Group(1, 4, True, VOCABULARY, [axis])}, 4)
    table = values_of(axes, rows, features).to_pydict()
    assert [value for (value,) in table["values"]] == expected
    has_a_value = axis.read(Batch(rows, VOCABULARY, features)).any(1)
    assert has_a_value.tolist() == [each is not None for each in expected]
    marked = [{span["value"] for span in spans} for spans in table["spans"]]
    assert all(own <= {value} for own, value in zip(marked, expected, strict=True))
