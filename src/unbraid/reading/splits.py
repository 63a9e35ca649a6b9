"""Splits prompts into disjoint sets for training, validation and testing."""

from collections.abc import Mapping, Sequence

from unbraid.errors import UserError
from unbraid.reading.prompts import Prompt, texts_by_group
from unbraid.seeds import stable_id
from unbraid.settings.schema import Prompts
from unbraid.storage.tables import Row

# The consistency metric compares two prompts.
FEWEST_IN_A_SPLIT = 2


def prompt_rows(prompts: list[Prompt], settings: Prompts, seed: int) -> list[Row]:
    """Return the rows of the prompts table for a user's prompts, with messages and columns."""
    rest = {prompt.text: prompt.row() for prompt in prompts}
    return [
        row | rest[row["prompt"]] for row in split_prompts(texts_by_group(prompts), settings, seed)
    ]


def split_prompts(groups: Mapping[str, Sequence[str]], settings: Prompts, seed: int) -> list[Row]:
    """Return the rows of the prompts table. The splits do not depend on the prompts' order."""
    rows = []
    for group, prompts in groups.items():
        test, validation = (
            max(FEWEST_IN_A_SPLIT, min(round(share * len(prompts)), settings["most_held_out"]))
            for share in (settings["test_share"], settings["validation_share"])
        )
        train = len(prompts) - test - validation
        if train < FEWEST_IN_A_SPLIT:
            raise UserError(
                f"The group {group!r} has {len(prompts)} distinct prompts, too few for "
                f"{test} test, {validation} validation and {FEWEST_IN_A_SPLIT} training prompts. "
                "Add prompts, merge groups, or lower prompts.test_share."
            )
        splits = ["test"] * test + ["validation"] * validation + ["train"] * train
        shuffled = sorted(prompts, key=lambda prompt: stable_id(seed, prompt))
        rows += [
            {"prompt_id": stable_id(prompt), "group": group, "prompt": prompt, "split": split}
            for prompt, split in zip(shuffled, splits, strict=True)
        ]
    return rows
