"""Control, judged by labels or by a classifier, and the quality of steered responses."""

import numpy as np
import polars as pl
import pytest

from unbraid.analysis.control import (
    Judgement,
    control_metrics,
    judgements,
    quality_metrics,
    token_vectors,
)
from unbraid.analysis.estimates import Bootstrap
from unbraid.analysis.labellers import own_choices


def test_quality_is_compared_on_the_same_prompts_with_the_responses_that_have_the_value():
    def measured(steered):
        # Only the short prompts' samples ever have the value.
        base = [(f"p{n}", [n, 50, 51], [1]) for n in range(6)]
        base += [(f"p{n}", [n, *range(60, 80)], [0]) for n in range(8)]
        rows = [*((f"p{n}", [n, *steered(n)], [1]) for n in range(8)), *base]
        table = pl.DataFrame(rows, ["prompt_id", "response_ids", "values"], orient="row")
        table = table.with_row_index("row").with_columns(axis=0, axis_value=1)
        judged = [Judgement("any", np.ones((len(rows), 2), bool), np.arange(2))]
        how = judged, token_vectors(table, table), Bootstrap(table["prompt_id"], 50, 0)
        found = quality_metrics(table[:8], table[8:], *how)
        return {metric: estimate.to_row()["value"] for _, metric, estimate in found}

    alike = measured(lambda n: [50, 51] if n < 6 else list(range(60, 80)))
    assert alike == pytest.approx({"length_ratio": 1, "validity_change": 0, "distance": 0})
    other = measured(lambda n: [60, 61, 62, 63, 64])
    assert other["length_ratio"] == pytest.approx(2) and other["distance"] > 0.3


def test_the_classifier_recognises_a_value_that_one_rare_word_decides():
    rng = np.random.default_rng(0)

    def table(count, share):
        codes = (rng.random(count) < share).astype(int)
        ids = [[*rng.integers(1, 400, 150), *[0] * code] for code in codes]
        return pl.DataFrame({"response_ids": ids, "code": codes, "prompt": "", "response": ""})

    (judged,) = judgements(table(600, 0.04), rows := table(100, 0.5), [2], None)
    assert judged.classes.argmax(1).tolist() == rows["code"].to_list()


def test_three_values_are_judged_by_all_of_a_labellers_names_and_not_by_one():
    def choices(pairs):
        return [{name: {name == response} for name in "abc"} for _, response in pairs]

    table = pl.DataFrame({"prompt": "", "response": list("abc" * 3), "code": [0, 1, 2] * 3})
    (judged,) = judgements(table, table[:3], [3], choices)
    assert judged.classes[:, judged.class_of_value].tolist() == np.eye(3, dtype=bool).tolist()


def test_an_invalid_response_is_a_miss_and_spill_is_the_other_axis_moving():
    # Four asked for, and then four of the base model's. -1 is invalid.
    came = [[0, 1, 0, -1, 0, 1, 0, 0], [1, 1, 1, -1, 0, 1, 0, 1]]
    judged = [Judgement("", np.array(e)[:, None] == [0, 1], np.arange(2)) for e in came]
    rows = pl.DataFrame(
        {
            "prompt_id": list("ppqq") * 2,
            "axis_value": [0, 1] * 4,
            "values": [[0], [1], [0], [0]] * 2,
        }
    )
    rows = rows.with_row_index("row").with_columns(
        axis=0, draw=0, draws=2, is_plausible=True, method=pl.lit("any")
    )
    found = control_metrics(rows[:4], rows[4:], judged, Bootstrap("pq", 100, 0))
    assert {name: each.to_row()["value"] for name, each in found.items()} == pytest.approx(
        {"control": 0.75, "control_of_valid": 1, "control_where_open": 1, "consistency": 0.5}
        | {"validity": 0.75, "plausible": 1, "draws": 2, "spill": 0.5}
    )


def test_a_label_judges_only_the_axis_that_it_stands_for(tmp_path):
    (file := tmp_path / "label.py").write_text("def label(p, r): return 'x' if 'x' in r else 'y'")
    rows = pl.DataFrame(
        {"response": ["y1", "y2", "x1", "x2"], "response_ids": [[5, 1], [5, 2], [6, 1], [6, 2]]}
    )
    rows = rows.with_row_index("code").with_columns(prompt=pl.lit(""))
    first, second = judgements(pl.concat([rows] * 5), rows, [2, 2], own_choices(f"{file}:label"))
    assert (first.judge, second.judge) == ("x", "classifier")
    assert first.classes[range(4), first.class_of_value[[0, 0, 1, 1]]].all()
    assert second.classes.argmax(1).tolist() == [0, 1, 0, 1]
