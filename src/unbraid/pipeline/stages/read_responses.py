"""A user's table of responses, and its prompts, split."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from unbraid.progress import track
from unbraid.reading.prompts import as_json
from unbraid.reading.responses import ResponseTable
from unbraid.reading.splits import prompt_rows
from unbraid.seeds import stable_id
from unbraid.settings.schema import Prompts
from unbraid.storage.tables import ROWS_AT_ONCE, Row, write_parts, write_table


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
    row_of = {row["prompt"]: row for row in prompt_rows(table.prompts, splits, seed)}
    write_table(prompts, "prompts", list(row_of.values()), {"splits": splits, "seed": seed})

    def rows() -> Iterator[Row]:
        copies: Counter[str] = Counter()
        for each in table.responses():
            # By its text and not its place, so that the order of the rows changes nothing.
            copies[name := stable_id(each.prompt.text, each.text)] += 1
            own = {key: getattr(each, key) for key in ("spans", "finished", "place", "row_size")}
            own |= {"sample_id": stable_id(name, copies[name]), "response": each.text}
            yield row_of[each.prompt.text] | own | {"columns": as_json(each.columns)}

    remaining, parts = rows(), track(range(0, table.counts.total(), ROWS_AT_ONCE), "reading")
    facts = {"dealt": sorted(table.dealt), "remarks": table.remarks()}
    write_parts(out, "responses", (list(islice(remaining, ROWS_AT_ONCE)) for _ in parts), facts)
