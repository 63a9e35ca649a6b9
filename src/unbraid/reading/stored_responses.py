"""A user's table of responses as the tables `responses` and `prompts`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from unbraid.progress import track
from unbraid.reading.prompts import as_json
from unbraid.reading.responses import ResponseTable, remarks_on_reading
from unbraid.reading.splits import prompt_rows
from unbraid.seeds import stable_id
from unbraid.settings.schema import Prompts
from unbraid.storage.frames import Table
from unbraid.storage.tables import ROWS_AT_ONCE, Row


def store_prompts(table: ResponseTable, splits: Prompts, seed: int, out: Path | None) -> Table:
    """The table's distinct prompts, each in its split. Without `out` they stay in memory."""
    rows = prompt_rows(table.prompts, splits, seed)
    return Table.write(out, "prompts", [rows], {"splits": splits, "seed": seed})


def new_prompts(table: ResponseTable, earlier: Table) -> Table:
    """The table's prompts that `earlier` lacks. All are for training, so that no split changes."""
    known = set(earlier.frame(["prompt"])["prompt"])
    rows = [
        {"prompt_id": stable_id(e.text), "group": e.group, "prompt": e.text, "split": "train"}
        | e.row()
        for e in table.prompts
        if e.text not in known
    ]
    return Table.write(None, "prompts", [rows], earlier.settings)


def store_responses(
    table: ResponseTable, prompts: Table | None, out: Path | None, earlier: Table | None = None
) -> Table:
    """The responses in the table's order. Without `prompts`, they belong to no split.

    If they are to follow `earlier` ones, they get other ids, and the settings speak of both.
    """
    known = (
        prompts.frame(["prompt", "prompt_id", "group", "split", "messages"]) if prompts else None
    )
    taken = set(earlier.frame(["sample_id"])["sample_id"]) if earlier else set()
    rows = _rows(table, {} if known is None else {e["prompt"]: e for e in known.to_dicts()}, taken)
    starts = track(range(0, table.size, ROWS_AT_ONCE), "reading")
    facts = _facts(table, earlier)
    return Table.write(out, "responses", (list(islice(rows, ROWS_AT_ONCE)) for _ in starts), facts)


def columns_read(table: ResponseTable) -> list[list[str]]:
    """The columns that the prompts were taken from, and those of the responses."""
    return [list(table.reader.taken), table.columns]


def _facts(table: ResponseTable, earlier: Table | None) -> Row:
    before: Row = earlier.settings if earlier else {"dealt": [], "left_out": {}, "cut_off": 0}
    left_out = table.left_out + Counter(before["left_out"])
    cut_off, size = table.cut_off + before["cut_off"], table.size + (len(earlier) if earlier else 0)
    return {
        "dealt": sorted({*table.dealt, *before["dealt"]}),
        "remarks": remarks_on_reading(left_out, cut_off, size),
        "columns": columns_read(table),
        "left_out": left_out,
        "cut_off": cut_off,
    }


def _rows(table: ResponseTable, prompts: Mapping[str, Row], taken: set[str]) -> Iterator[Row]:
    copies: Counter[int] = Counter()
    for response in table.responses():
        text, prompt = response.text, response.prompt
        # By its text and not its place, so that the order of the rows changes nothing.
        name = stable_id(prompt.text, text)
        copies[key := int(name, 16)] += 1
        while (sample_id := stable_id(name, copies[key])) in taken:
            copies[key] += 1
        row = prompts.get(prompt.text) or {"prompt": prompt.text, "group": prompt.group}
        yield row | {
            "prompt_id": row.get("prompt_id") or stable_id(prompt.text),
            "sample_id": sample_id,
            "response": text,
            "spans": response.spans,
            "finished": response.finished,
            "place": response.place,
            "row_size": response.row_size,
            "columns": as_json(response.columns),
        }
