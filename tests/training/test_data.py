import pytest
from support import variant

from unbraid.backbone.batches import Example
from unbraid.errors import UserError
from unbraid.storage.tables import write_table
from unbraid.training.data import TrainingData
from unbraid.training.schedule import draws_from

SETTINGS = variant("warm_start", steps=5, batch_size=4)
ROWS = [
    {"sample_id": f"{n:02}", "group": "ab"[n % 2], "split": "test" if n > 9 else "train"}
    | {"prompt_ids": [n], "response_ids": [2] * (1 + n), "surprisal": [float(n)] * (1 + n)}
    | {"scale": 1.0, "code": n % 3 if n < 8 else None}
    for n in range(12)
]


@pytest.fixture
def tables(tmp_path):
    write_table(tmp_path / "samples", "samples", ROWS[::-1], {})
    write_table(tmp_path / "reference", "reference", ROWS[3:] + ROWS[:3], {})
    write_table(tmp_path / "assignments", "assignments", ROWS[:8], {})
    return [tmp_path / name for name in ("samples", "reference", "assignments")]


@pytest.mark.parametrize("use_groups", [True, False])
def test_draws_from_the_tables_are_those_from_all_training_samples_in_memory(tables, use_groups):
    data = TrainingData(*tables, use_groups)
    examples = [
        Example(r["prompt_ids"], r["response_ids"], r["surprisal"], n % 2 * use_groups, r["code"])
        for n, r in enumerate(ROWS[:10])
    ]
    expected = [draw.examples for draw in draws_from(examples, SETTINGS, 0)]
    assert [draw.examples for draw in data.draws(SETTINGS, 0)] == expected
    assert data.codes == ({"a": 3, "b": 3} if use_groups else {"all": 3})
    assert data.mean_length == 5.5


def test_scores_of_other_samples_are_refused(tables):
    write_table(tables[1], "reference", ROWS[5:], {})
    with pytest.raises(UserError, match="does not score"):
        next(TrainingData(*tables, True).draws(SETTINGS, 0))
