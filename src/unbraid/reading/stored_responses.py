"""A user's table of responses as the tables `responses` and `prompts`."""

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


def store_prompts(table: ResponseTable, splits: Prompts, seed: int, out: Path | None) -> Table:
    """The table's distinct prompts, each in its split. Without `out` they stay in memory."""
    rows = prompt_rows(table.prompts, splits, seed)
    return Table.write(out, "prompts", [rows], {"splits": splits, "seed": seed})


def store_responses(table: ResponseTable, prompts: Table | None, out: Path | None) -> Table:
    """The responses in the table's order. Without `prompts`, they belong to no split."""
    known = (
        prompts.frame(["prompt", "prompt_id", "group", "split", "messages"]) if prompts else None
    )
    rows = _rows(table, {} if known is None else {e["prompt"]: e for e in known.to_dicts()})
    starts = track(range(0, table.size, ROWS_AT_ONCE), "reading")
    facts = {"dealt": sorted(table.dealt), "remarks": table.remarks()}
    return Table.write(out, "responses", (list(islice(rows, ROWS_AT_ONCE)) for _ in starts), facts)


def _rows(table: ResponseTable, prompts: Mapping[str, Row]) -> Iterator[Row]:
    copies: Counter[int] = Counter()
    for response in table.responses():
        text, prompt = response.text, response.prompt
        # By its text and not its place, so that the order of the rows changes nothing.
        name = stable_id(prompt.text, text)
        copies[key := int(name, 16)] += 1
        row = prompts.get(prompt.text) or {"prompt": prompt.text, "group": prompt.group}
        yield row | {
            "prompt_id": row.get("prompt_id") or stable_id(prompt.text),
            "sample_id": stable_id(name, copies[key]),
            "response": text,
            "spans": response.spans,
            "finished": response.finished,
            "place": response.place,
            "row_size": response.row_size,
            "columns": as_json(response.columns),
        }
