"""A new source of evidence, or a new reader, is one class and one line in a registry."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest
from planted import planted
from sklearn.metrics import adjusted_rand_score

import unbraid
from unbraid.axes.axes import Axes
from unbraid.axes.evidence.base import Evidence, Feature
from unbraid.axes.evidence.registry import EVIDENCE
from unbraid.axes.readers.base import Reader
from unbraid.axes.readers.registry import READERS


@dataclass(frozen=True)
class Shouting(Evidence):
    shortest: int = 3

    def features(self, row):
        words = re.finditer(rf"\b[A-Z]{{{self.shortest},}}\b", row["response"])
        return [Feature("capitals", *word.span()) for word in words]


@dataclass(frozen=True, eq=False)
class LongerThan(Reader):
    words: int

    def read(self, batch):
        return np.eye(2)[(batch.features.word_counts > self.words).astype(int)]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(EVIDENCE, "shouting", "builtins:Shouting")
    monkeypatch.setitem(READERS, "longer", "builtins:LongerThan")
    for each in (Shouting, LongerThan):  # a test's own module has no name to import it by
        monkeypatch.setattr(f"builtins.{each.__name__}", each, raising=False)


def shouted(seed):
    """Words are compared in lower case, so the phrases show this choice only in part."""
    rows = planted(structure=False, seed=seed).with_row_index()
    loud = pl.format("{} Q{}X, W{}X and Z{}X", "response", *[pl.lit("AB")] * 3)
    text = pl.when(pl.col("check") == 1).then(loud).otherwise(loud.str.to_lowercase())
    is_angry = (pl.col("check") == 1) & (pl.col("index") % 3 > 0)
    anger = pl.when(is_angry).then(pl.lit(" Stop wasting precious time with silly riddles."))
    return rows.with_columns(response=text + anger.otherwise(pl.lit("")))


def test_new_evidence_is_searched_named_marked_stored_and_applied(tmp_path):
    rows, other = shouted(0), shouted(1)
    found = unbraid.discover(rows)
    assert "capitals" in found.axes["axis_name"][0]
    loaded = unbraid.load_axes(found.save(tmp_path / "saved"))
    assert "<mark>QABX</mark>" in loaded.report.read_text()
    assert adjusted_rand_score(other["check"], loaded.apply(other).filter(axis=0)["value"]) == 1


def test_a_new_reader_is_stored_under_its_type(tmp_path):
    rows = planted(15)
    unbraid.discover(rows, define={"long": "."}).save(folder := tmp_path / "saved")
    axes = Axes.load(file := folder / "axes/found.json")
    axes.changed(lambda e: e if e.is_found else replace(e, reader=LongerThan(80))).save(file)
    assert '{"type": "longer", "words": 80}' in file.read_text()
    read = unbraid.load_axes(folder).apply(rows).filter(axis_name="long")
    lengths = read["response"].str.count_matches(r"\w+|\S")
    assert (
        read["value"].to_list() == (lengths > 80).cast(int).to_list()
        and 0 < read["value"].mean() < 1
    )
