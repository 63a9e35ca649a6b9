"""Read a user's table of responses, and split its prompts."""

from pathlib import Path

from unbraid.reading.responses import ResponseTable
from unbraid.reading.stored_responses import store_prompts, store_responses
from unbraid.settings.schema import Prompts


def run(
    file: Path,
    prompts: Path,
    out: Path,
    *,
    column: str | None,
    template: str | None,
    response_columns: list[str],
    splits: Prompts,
    seed: int,
) -> None:
    table = ResponseTable(file, column, template, response_columns)
    table.check_can_be_searched()
    store_responses(table, store_prompts(table, splits, seed, prompts), out)
