"""Converts a user's table into the stored tables `prompts` and `responses`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from unbraid.progress import track
from unbraid.reading.prompts import as_json
from unbraid.reading.responses import ResponseTable
from unbraid.reading.splits import prompt_rows
from unbraid.seeds import stable_id
from unbraid.settings.schema import Prompts
from unbraid.storage.frames import Table
from unbraid.storage.tables import ROWS_AT_ONCE, Row


def store_prompts(
    table: ResponseTable,
    splits: Prompts,
    seed: int,
    out: Path | None,
    earlier_splits: Mapping[str, str] | None = None,
) -> Table:
    """Store the table's distinct prompts, each with its split. Without `out`, store in memory.

    `earlier_splits` maps the prompts of an earlier search to their splits. With it, new prompts
    all join the training split, so that no prompt that was searched becomes a test prompt.
    """
    rows = prompt_rows(table.prompts, splits, seed)
    if earlier_splits:
        rows = [row | {"split": earlier_splits.get(row["prompt"], "train")} for row in rows]
    return Table.write(out, "prompts", [rows], {"splits": splits, "seed": seed})


def store_responses(table: ResponseTable, prompts: Table | None, out: Path | None) -> Table:
    """Store the responses in the table's order. Without `prompts`, they belong to no split."""
    columns = ["prompt", "prompt_id", "group", "split", "messages"]
    known = prompts.frame(columns).to_dicts() if prompts else []
    rows = _rows(table, {row["prompt"]: row for row in known})
    starts = track(range(0, table.size, ROWS_AT_ONCE), "reading")
    settings = {
        "dealt": sorted(table.dealt),
        "remarks": table.remarks(),
        "columns": [list(table.reader.taken), table.columns],
        "left_out": table.left_out,
        "cut_off": table.cut_off,
    }
    parts = (list(islice(rows, ROWS_AT_ONCE)) for _ in starts)
    return Table.write(out, "responses", parts, settings)


def _rows(table: ResponseTable, prompts: Mapping[str, Row]) -> Iterator[Row]:
    copies: Counter[int] = Counter()
    for response in table.responses():
        text, prompt = response.text, response.prompt
        # The id comes from the text, so that the order of the rows changes nothing.
        content_id = stable_id(prompt.text, text)
        copies[key := int(content_id, 16)] += 1
        row = prompts.get(prompt.text) or {"prompt": prompt.text, "group": prompt.group}
        yield row | {
            "prompt_id": row.get("prompt_id") or stable_id(prompt.text),
            "sample_id": stable_id(content_id, copies[key]),
            "response": text,
            "spans": response.spans,
            "finished": response.finished,
            "place": response.place,
            "row_size": response.row_size,
            "columns": as_json(response.columns),
        }
