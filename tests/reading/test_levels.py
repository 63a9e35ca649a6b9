"""The levels of a column get the right order, or none."""

import pytest

from unbraid.reading.levels import levels_in, remarks_on


def levels_of(cells, column="step"):
    (levels,) = levels_in(lambda: (({column.title(): each}, 0, 1) for each in cells), [column])
    return levels


@pytest.mark.parametrize(
    ("cells", "labels", "is_ordered"),
    [
        (["10", " 9", "2.0", "", 9], [2, 9, 10], True),
        (["1,500", "500", "1 000"], [500, 1000, 1500], True),
        (["1.500", "500"], [500, 1500], True),
        (["1,5", "0,125", "1"], [0.125, 1, 1.5], True),
        (["step_100", "step_20", None], ["step_20", "step_100"], True),
        (["1.1", "1.10"], ["1.1", "1.10"], False),
        (["sft", "dpo", "sft"], ["sft", "dpo"], False),
    ],
)
def test_levels_are_read_as_people_write_them(cells, labels, is_ordered):
    levels = levels_of(cells)
    assert (levels.labels, levels.is_ordered) == (labels, is_ordered)
    assert (levels.of_response < 0).tolist() == [not each for each in cells]


@pytest.mark.parametrize(
    ("column", "in_order"),
    [
        ("model", "v1.9 v1.10 v2.0"),
        ("release", "1.9 1.10"),
        ("version", "1.9 1.11"),
        ("build", "0.9.12 0.10.1 0.10.11"),
        ("version", "v1.9 v1.9.1 v1.10 v2"),
        ("when", "15.12.2025 02.01.2026"),
        ("when", "02.12.2025 01.02.2026 02.02.2026"),
        ("when", "12/15/2025 01/02/2026"),
        ("when", "15/12/2025 2/1/2026"),
        ("when", "15-Dec-25 2-Jan-26"),
        ("when", "12.2025 01.2026"),
        ("model", "sft_2025-12-15 sft_2026-01-02"),
        ("when", "2026-01-01T01:00+02:00 2026-01-01T00:30+00:00"),
        ("when", "1/13/2026_11:00am 1/13/2026_12:30pm 1/13/2026_1:00pm"),
        ("model", "checkpoint-90 checkpoint-100"),
        ("name", "epoch_0.25 epoch_0.5 epoch_1.0"),
        ("name", "epoch1_step900 epoch2_step100"),
        ("rate", "lr_3e-5 lr_1e-4"),
        ("push", "by_-2 by_-1 by_1"),
        ("source_file", "9.jsonl 10.jsonl"),
    ],
)
def test_versions_dates_and_steps_are_put_in_order(column, in_order):
    for cells in (in_order.split(), in_order.split()[::-1]):
        levels = levels_of(cells, column)
        assert levels.is_ordered and levels.labels == in_order.split()


@pytest.mark.parametrize(
    "cells",
    ["01/02/2026 02/01/2026", "ckpt-1.9 ckpt-1.12", "a2_b100 a1_b200", "15.12 02.01", "1.9 1.10"],
)
def test_an_order_that_is_in_doubt_is_not_guessed(cells):
    levels = levels_of(cells.split(), "when")
    assert not levels.is_ordered and "without an order" in remarks_on([levels])[0]


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("success", [0, 1]),
        ("run", [1, 2, 3]),
        ("name", ["seed_1", "seed_2"]),
        ("ok", [True, False]),
    ],
)
def test_flags_and_numbered_names_have_no_order(column, cells):
    levels = levels_of(cells, column)
    assert not levels.is_ordered and not remarks_on([levels])


def test_only_steps_versions_and_dates_count_time():
    assert levels_of([0, 1], "global_step").is_time
    warmth = levels_of([0.25, 0.5, 1.0], "temperature")
    assert warmth.is_ordered and not warmth.is_time
