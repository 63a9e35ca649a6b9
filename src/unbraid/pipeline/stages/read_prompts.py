"""Read a user's prompts, and split them into training, validation and test."""

from pathlib import Path

from unbraid.reading.prompts import read_prompts
from unbraid.reading.splits import prompt_rows
from unbraid.settings.schema import Prompts
from unbraid.storage.tables import write_table


def run(
    file: Path,
    out: Path,
    *,
    splits: Prompts,
    seed: int,
    column: str | None = None,
    template: str | None = None,
) -> None:
    rows = prompt_rows(read_prompts(file, column, template), splits, seed)
    write_table(out, "prompts", rows, {"splits": splits, "seed": seed})
