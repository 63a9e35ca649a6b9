"""A user's prompts, split."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from unbraid.prompts.json_lines import read_prompts
from unbraid.prompts.splits import split_prompts
from unbraid.tables import write_table

if TYPE_CHECKING:
    from unbraid.config.schema import Prompts


def run(file: Path, out: Path, *, splits: Prompts, seed: int) -> None:
    rows = split_prompts(read_prompts(file), splits, seed)
    write_table(out, "prompts", rows, {"splits": splits, "seed": seed})
