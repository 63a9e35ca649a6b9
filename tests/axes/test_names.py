import json

import pytest

from unbraid.axes.names import changes
from unbraid.errors import UserError
from unbraid.pipeline.stages import name_codes, regroup
from unbraid.storage.tables import read_rows, write_table

WORDS = {0: "drop", 1: "verse", 3: "verse", 4: "prose"}


@pytest.fixture
def names(tmp_path):
    def names(codes, clusters=(0, 1, 2, 3, 4)):
        rows = [{"sample_id": str(n), "group": "g", "code": k} for n, k in enumerate(clusters)]
        write_table(tmp_path / "head", "assignments", rows, {})
        name_codes.run(tmp_path / "head", tmp_path / "out", codes=codes, memo=tmp_path / "memo")
        return json.loads((tmp_path / "out").read_text())

    return names


def test_clusters_are_merged_dropped_and_named_alike(names, tmp_path):
    assert names({"g": WORDS}) == {"g": ["verse", None, "prose"]}
    files, changed = (tmp_path / "head", tmp_path / "new"), {"g": changes(WORDS)}
    (memo := tmp_path / "other memo").write_text("other clusters")
    with pytest.raises(UserError, match="have changed"):
        regroup.run(*files, changes=changed, said={"g": WORDS}, memo=memo)
    memo.unlink()
    regroup.run(*files, changes=changed, said={"g": WORDS}, memo=memo)
    codes = {row["sample_id"]: row["code"] for row in read_rows(tmp_path / "new", "assignments")}
    assert codes == {"1": 0, "2": 1, "3": 0, "4": 2}


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        ({"h": {0: "a"}}, "no group 'h'"),
        ({"g": {5: "a"}}, "no cluster 5"),
        ({"g": dict.fromkeys(range(5), "drop")}, "every cluster"),
    ],
)
def test_a_mistake_is_named(names, codes, message):
    with pytest.raises(UserError, match=message):
        names(codes)


def test_names_never_pass_to_other_clusters_unseen(names):
    names({"g": WORDS})
    with pytest.raises(UserError, match="clusters have changed"):
        names({"g": WORDS}, clusters=(1, 0, 2, 3, 4))
