"""A user's prompts, split."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from unbraid.reading.prompts import read_prompts
from unbraid.reading.splits import prompt_rows
from unbraid.storage.tables import write_table

if TYPE_CHECKING:
    from unbraid.settings.schema import Prompts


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
