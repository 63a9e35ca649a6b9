"""Real responses, side by side under different z."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from unbraid.storage.tables import Row

PROMPTS_SHOWN = 4
GAUSSIAN_CENTRES_SHOWN, CODES_SHOWN = 5, 12


@dataclass(frozen=True)
class Grid:
    group: str
    # For each prompt, a row of the generations table under each centre, with its `label`.
    responses: dict[str, list[Row]]


def grids(generations: pl.DataFrame, label: Callable[[str, str], list[str]] | None) -> list[Grid]:
    """One model's grid for each group. It shows the first prompts and centres, unselected."""
    result = []
    for rows in generations.filter(kind="centre").partition_by("group"):
        is_shown = pl.col("draw") < (
            CODES_SHOWN if rows["code"][0] is not None else GAUSSIAN_CENTRES_SHOWN
        )
        keys = ["prompt_id", "draw"]
        rows = rows.filter(is_shown).unique(keys, keep="first").sort(keys)
        by_prompt = rows.partition_by("prompt_id")[:PROMPTS_SHOWN]
        responses = {
            each["prompt"][0]: [
                row | {"label": label(row["prompt"], row["response"]) if label else None}
                for row in each.to_dicts()
            ]
            for each in by_prompt
        }
        result.append(Grid(rows["group"][0], responses))
    return result
