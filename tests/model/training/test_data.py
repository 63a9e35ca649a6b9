import pytest
import torch
from support import draws_from, variant

from unbraid.errors import UserError
from unbraid.model.backbone.batches import Example
from unbraid.model.training.data import TrainingData, schedule
from unbraid.storage.tables import write_table

SETTINGS = variant("warm_start", steps=5, batch_size=4)
ROWS = [
    {"sample_id": f"{n:02}", "group": "ab"[n % 2], "split": "test" if n > 9 else "train"}
    | {"prompt_ids": [n], "response_ids": [2] * (1 + n), "surprisal": [float(n)] * (1 + n)}
    | {
        "prompt_id": str(n),
        "entropy": [0.5] * (1 + n),
        "scale": 1.0,
        "code": n % 3 if n < 8 else None,
    }
    for n in range(12)
]


@pytest.fixture
def tables(tmp_path):
    framing = {"prefill": None, "stop": [], "template": None}
    write_table(tmp_path / "samples", "samples", ROWS[::-1], {"sample": framing})
    write_table(tmp_path / "reference", "reference", ROWS[3:] + ROWS[:3], {})
    write_table(tmp_path / "assignments", "assignments", ROWS[:8], {})
    return [tmp_path / name for name in ("samples", "reference", "assignments")]


@pytest.mark.parametrize("use_groups", [True, False])
def test_draws_from_the_tables_are_those_from_all_training_samples_in_memory(tables, use_groups):
    data = TrainingData(*tables, use_groups)
    examples = [
        Example(
            r["prompt_ids"],
            r["response_ids"],
            r["surprisal"],
            n % 2 * use_groups,
            r["code"],
            r["entropy"],
        )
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


def test_a_prompts_samples_come_in_runs_and_each_once_an_epoch():
    prompts, zeros = torch.arange(48) % 8, torch.zeros(48, dtype=torch.long)
    settings = SETTINGS | {"samples_together": 3, "batch_size": 3, "steps": 16, "start": "random"}
    steps = [places for places, _ in schedule(zeros, zeros, settings, 0, prompts)]
    assert all(len(prompts[places].unique()) == 1 for places in steps)
    assert sorted(place for places in steps for place in places) == list(range(48))


@pytest.mark.parametrize(("most_repeats", "share"), [(1, 1 / 10), (3, 3 / 12), (99, 1 / 2)])
def test_a_rare_codes_samples_are_repeated_until_it_is_as_common(most_repeats, share):
    examples = [Example([n], [1], code=int(n == 0)) for n in range(10)]
    settings = variant("product", steps=18, batch_size=10, most_repeats=most_repeats)
    codes = [each.code for draw in draws_from(examples, settings, 0) for each in draw.examples]
    assert sum(codes) / len(codes) == pytest.approx(share)
