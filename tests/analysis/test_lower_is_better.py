"""A score of which more is bad."""

import polars as pl
import pytest

import unbraid
from unbraid.errors import UserError
from unbraid.settings.validation import resolve
from unbraid.storage.frames import Table


def test_the_verdicts_name_each_score_of_which_more_is_bad(tmp_path):
    rows = [
        {"prompt": f"Task {n // 2}", "response": f"Done {n}", "ok": 1, "cost": {"usd": n, "s": 2}}
        for n in range(40)
    ]
    unbraid.discover(rows, scores="ok", lower_is_better="cost", show="ok", out=tmp_path / "out")
    verdicts = Table(tmp_path / "out" / "verdicts" / "base.parquet")
    assert verdicts.settings["names"] == ["ok", "cost.s", "cost.usd"]
    assert verdicts.settings["lower_is_better"] == ["cost.s", "cost.usd"]
    stored = verdicts.frame().select(pl.col("others").list.last().struct.field("score"))
    assert sorted(stored["score"]) == list(range(40))


@pytest.mark.parametrize(
    ("file", "verifier"),
    [("responses", {"answers": "gold"}), ("prompts", {})],
)
def test_a_bad_score_that_could_never_be_read_is_refused(file, verifier):
    given = {file: {"file": "a.csv"}, "base": {"model": "m"}}
    with pytest.raises(UserError, match="lower_is_better"):
        resolve(given | {"verifier": verifier | {"lower_is_better": "cost"}})
