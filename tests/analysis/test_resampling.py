"""Picking the most varied samples, which only `benchmarks/resampling.py` measures."""

import sys
from pathlib import Path

import pytest
from report.pages import page_of, yes_or_no

from unbraid.analysis.pass_at_k import Pool, Response
from unbraid.analysis.payoff import PayoffTables
from unbraid.storage.frames import Table

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.resampling import gains, picking_orders


def pool(*verdicts_and_values):
    responses = [Response(right, None, 1, (value,)) for right, value in verdicts_and_values]
    return Pool(responses, [None] * len(responses))


def test_strategies_are_picked_in_turn_until_one_runs_out():
    (order,) = picking_orders([(0,)] * 4 + [(1,)] * 2)
    assert [value for (value,) in order] == [0, 1, 0, 1, 0, 0]
    samples = pool((0, 0), (0, 0), (0, 0), (1, 0), (1, 1), (0, 1))
    assert gains(samples, [2]) == pytest.approx([0.625 - 0.6])


def test_a_tie_between_strategies_favours_neither():
    samples = [(0, 0), (0, 0), (1, 1), (1, 1)]
    assert gains(pool(*samples), [1]) == gains(pool(*samples[::-1]), [1]) == [0]


def test_a_stored_table_with_resampled_rows_is_drawn_without_them():
    rows = [{"metric": "share_right"}] + [
        {"method": method, "k": k, "metric": metric}
        for method in ("independent", "spread by resampling", "random partition")
        for k in (1, 2)
        for metric in ("pass", "gain")
    ]
    common = {"group": "default", "prompts": "all", "score": "score", "n": 40}
    rows = [common | {"value": 0.5, "low": 0.4, "high": 0.6} | row for row in rows]
    stored = PayoffTables(
        Table.write(None, "payoff", [rows], {"comparisons": 4, "threshold": None}),
        Table.write(None, "payoff_by_prompt", [[]], {}),
    )
    for text in page_of([yes_or_no(0, "heap")], payoff=stored):
        assert "Of 40 responses, 50.0% are right." in text
        assert not any(word in text for word in ("pass@", "resampling", "random partition"))
