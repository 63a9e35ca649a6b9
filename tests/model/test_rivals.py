import pytest

from unbraid.model.steering.rivals import typical_openings


@pytest.mark.parametrize(
    "openings",
    [
        {0: [[1, 1, 1]] * 9, 1: [[1, 1, 1]] * 5 + [[2, 2, 2]] * 3},
        {0: [[1, 1, 1]] * 90 + [[2, 2, 2]] * 10, 1: [[2, 2, 2]] * 5 + [[3, 3, 3]]},
    ],
)
def test_a_typical_opening_is_one_that_other_clusters_seldom_have(openings):
    rows = [
        {"code": code, "response_ids": [*ids, 7], "finished": False}
        for code, each in openings.items()
        for ids in each
    ]
    assert typical_openings(rows) == {0: [1, 1, 1], 1: [2, 2, 2]}
