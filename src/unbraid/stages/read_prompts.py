"""A user's prompts, split."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from unbraid.data.prompts import read_prompts, texts_by_group
from unbraid.data.splits import split_prompts
from unbraid.storage.tables import write_table

if TYPE_CHECKING:
    from unbraid.config.schema import Prompts


def run(file: Path, out: Path, *, splits: Prompts, seed: int) -> None:
    prompts = read_prompts(file)
    messages = {each.text: json.dumps(each.messages) for each in prompts if each.messages}
    rows = [
        row | {"messages": messages.get(row["prompt"])}
        for row in split_prompts(texts_by_group(prompts), splits, seed)
    ]
    write_table(out, "prompts", rows, {"splits": splits, "seed": seed})
