"""Names for the flat partition's codes."""

import pytest

from unbraid.axes.flat import flat_namings, names_of_codes
from unbraid.errors import UserError
from unbraid.pipeline.stages import regroup
from unbraid.storage.tables import read_rows, write_table

NAMES = {"g": {"code": {0: "drop", 1: "verse", 3: "verse", 4: "prose"}}}


@pytest.fixture
def names(tmp_path):
    def names(said, codes=(0, 1, 2, 3, 4)):
        rows = [{"sample_id": str(n), "group": "g", "code": k} for n, k in enumerate(codes)]
        write_table(tmp_path / "head", "assignments", rows, {})
        return names_of_codes(tmp_path / "head", said, tmp_path / "memo")

    return names


def test_codes_are_merged_dropped_and_named_alike(names, tmp_path):
    assert names(NAMES) == {"g": ["verse", None, "prose"]}
    files, changes = (tmp_path / "head", tmp_path / "new"), {"g": flat_namings(NAMES)["g"].merges}
    (memo := tmp_path / "other memo").write_text("other codes")
    with pytest.raises(UserError, match="have changed"):
        regroup.run(*files, changes=changes, said=NAMES, memo=memo)
    memo.unlink()
    regroup.run(*files, changes=changes, said=NAMES, memo=memo)
    codes = {row["sample_id"]: row["code"] for row in read_rows(tmp_path / "new", "assignments")}
    assert codes == {"1": 0, "2": 1, "3": 0, "4": 2}


@pytest.mark.parametrize(
    ("words", "message"),
    [({5: "a"}, "it has 5 values"), (["a", "b"], "it has 5 values"), (["drop"] * 5, "every value")],
)
def test_a_mistake_is_named(names, words, message):
    with pytest.raises(UserError, match=message):
        names({"g": {"code": words}})


def test_names_never_pass_to_other_codes_unseen(names):
    names(NAMES)
    with pytest.raises(UserError, match="codes have changed"):
        names(NAMES, codes=(1, 0, 2, 3, 4))
