from unbraid.tables import write_table
from unbraid.training.data import read_training_data


def test_withheld_groups_do_not_reach_training(tmp_path):
    rows = [
        {"sample_id": group, "group": group, "split": "train", "prompt_ids": [1]}
        | {"response_ids": [2], "surprisal": [1.0], "scale": 1.0}
        for group in "ab"
    ]
    for name in ("samples", "reference"):
        write_table(tmp_path / name, name, rows, {})
    for use_groups, places in {True: [0, 1], False: [0, 0]}.items():
        data = read_training_data(tmp_path / "samples", tmp_path / "reference", None, use_groups)
        assert [example.group for example in data.examples] == places
        assert ("a" in data.codes) == use_groups
