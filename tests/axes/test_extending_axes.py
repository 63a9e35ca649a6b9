"""A user's own source of evidence, or reader, is an object that is passed to `discover`."""

import re

import numpy as np
import polars as pl
import pytest
from planted import planted
from sklearn.metrics import adjusted_rand_score

import unbraid


class Shouting(unbraid.Evidence):
    def features(self, row):
        words = re.finditer(r"\b[A-Z]{3,}\b", row["response"])
        return [unbraid.Feature("capitals", *word.span()) for word in words]


class LongerThan(unbraid.Reader):
    value_names = ("short", "long")

    def __init__(self, characters):
        self.characters = characters

    def read(self, batch):
        return np.eye(2)[(batch.rows["response"].str.len_chars() > self.characters).cast(int)]


def shouted(seed):
    """Words are compared in lower case, so the phrases show this choice only in part."""
    rows = planted(structure=False, seed=seed).with_row_index()
    loud = pl.format("{} Q{}X, W{}X and Z{}X", "response", *[pl.lit("AB")] * 3)
    text = pl.when(pl.col("check") == 1).then(loud).otherwise(loud.str.to_lowercase())
    is_angry = (pl.col("check") == 1) & (pl.col("index") % 3 > 0)
    anger = pl.when(is_angry).then(pl.lit(" Stop wasting precious time with silly riddles."))
    return rows.with_columns(response=text + anger.otherwise(pl.lit("")))


def test_own_evidence_is_searched_named_marked_stored_and_applied(tmp_path):
    rows, other = shouted(0), shouted(1)
    assert "capitals" not in " ".join(unbraid.discover(rows, out=tmp_path).axes["axis_name"])
    found = unbraid.discover(rows, out=tmp_path, evidence=[Shouting()])
    assert "capitals" in found.axes["axis_name"][0]
    assert ">QABX</mark>" in found.report.read_text()
    loaded = unbraid.load_axes(tmp_path, evidence=[Shouting()])
    assert adjusted_rand_score(other["check"], loaded.apply(other).filter(axis=0)["value"]) == 1
    with pytest.raises(unbraid.UserError, match=r"evidence=\[Shouting\(\)\]"):
        unbraid.load_axes(tmp_path).apply(other)


def test_an_own_reader_defines_an_axis_and_is_given_again_after_loading(tmp_path):
    rows = planted(15)
    define = {"length": LongerThan(limit := rows["response"].str.len_chars().median())}
    found = unbraid.discover(rows, define=define)
    expected = ["long" if len(each) > limit else "short" for each in rows["response"]]
    loaded = unbraid.load_axes(found.save(tmp_path), define=define)
    for table in (found.assignments, loaded.apply(rows)):
        assert table.filter(axis_name="length")["value_name"].to_list() == expected
    with pytest.raises(unbraid.UserError, match="'length' has a reader of yours"):
        unbraid.load_axes(tmp_path).apply(rows)


def test_objects_that_cannot_be_used_are_refused():
    class ThreeValues(LongerThan):
        value_names = ("a", "b", "c")

    for arguments, message in [
        ({"evidence": [Shouting]}, "objects of a subclass"),
        ({"evidence": [Shouting(), Shouting()]}, "two objects of one class"),
        ({"define": {"mine": ThreeValues(9)}}, r"It must return \(48, 3\)"),
        ({"define": {"mine": ThreeValues}}, "or an object of unbraid.Reader"),
        ({"define": {"mine": 3}}, "or an object of unbraid.Reader"),
    ]:
        with pytest.raises(unbraid.UserError, match=message):
            unbraid.discover(planted(6), **arguments)
