from collections import Counter

import pytest
from support import CONFIG

from unbraid.errors import UserError
from unbraid.reading.splits import split_prompts


@pytest.mark.parametrize(
    ("count", "sizes"), [(6, (2, 2, 2)), (100, (70, 10, 20)), (3000, (2600, 200, 200))]
)
def test_splits_are_disjoint_whole_and_blind_to_order(count, sizes):
    prompts = [f"prompt {number}" for number in range(count)]
    rows = split_prompts({"g": prompts}, CONFIG["prompts"], seed=0)
    assert sorted(row["prompt"] for row in rows) == sorted(prompts)
    counts = Counter(row["split"] for row in rows)
    assert (counts["train"], counts["validation"], counts["test"]) == sizes
    assert rows == split_prompts({"g": prompts[::-1]}, CONFIG["prompts"], seed=0)
    assert rows != split_prompts({"g": prompts}, CONFIG["prompts"], seed=1)


def test_too_few_prompts_are_refused():
    with pytest.raises(UserError, match="'g' has 5 distinct prompts"):
        split_prompts({"g": list("abcde")}, CONFIG["prompts"], seed=0)
