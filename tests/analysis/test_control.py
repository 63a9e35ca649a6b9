"""Control, judged by labels or by a classifier, and exact steering's rule."""

from collections import Counter
from random import Random

import numpy as np
import polars as pl
import pytest
from unbraid.model.steering.rejection import first_accepted

from unbraid.analysis.control import Judgement, control_metrics, judgements
from unbraid.analysis.estimates import Bootstrap
from unbraid.analysis.labellers import own_choices


def test_rejection_draws_in_proportion_to_the_reader_at_one_over_r_draws():
    rng, reader = Random(0), {"a": 0.5, "b": 0.1, "c": 0.0}
    taken, draws = Counter(), 0
    for _ in range(3000):
        stream = rng.choices("abc", k=80)
        place, made, accepted = first_accepted(map(reader.get, stream), rng)
        taken[stream[place], accepted] += 1
        draws += made
    assert set(taken) == {("a", True), ("b", True)}
    assert taken["a", True] / 3000 == pytest.approx(5 / 6, abs=0.02)
    assert draws / 3000 == pytest.approx(5, abs=0.3)
    assert first_accepted([0, 1e-12, 0], rng) == (1, 3, False)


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
    rows = rows.with_row_index("row").with_columns(axis=0, draw=0, draws=2, is_plausible=True)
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
