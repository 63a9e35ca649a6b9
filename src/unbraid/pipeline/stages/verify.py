"""A verdict on each response of one table. Only evaluation reads them."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from unbraid.analysis.verifying.functions import Case, of_result
from unbraid.analysis.verifying.verdicts import Tally
from unbraid.analysis.verifying.verifiers import Judge
from unbraid.research.benchmark import traces
from unbraid.settings.schema import Verifier
from unbraid.storage.shards import kept_tables
from unbraid.storage.tables import (
    SCHEMAS,
    Row,
    content_of,
    read_parts,
    read_settings,
    read_table,
    write_parts,
)

logger = logging.getLogger(__name__)
NEEDED = ["prompt_id", "prompt", "response", "columns", "axis", "split", "spans", "finished"]
NEEDED += ["place", "row_size"]


def run(responses: Path, prompts: Path, out: Path, scratch: Path, *, verifier: Verifier) -> None:
    """With no verifier named, these are the benchmark's."""
    content = content_of(responses)
    others = read_table(prompts, "prompts", ["prompt_id", "columns"]).to_pydict()
    columns_of = dict(zip(*others.values(), strict=True))

    def parts() -> Iterator[list[Row]]:
        wanted = [each for each in NEEDED if each in SCHEMAS[content]]
        return (part.to_pylist() for part in read_parts(responses, content, wanted))

    def case_of(row: Row) -> Case:
        own = json.loads(row.get("columns") or columns_of[row["prompt_id"]] or "{}")
        return Case(
            own | {"prompt": row["prompt"]},
            row["response"],
            row.get("spans"),
            row["finished"] is not False,
            row.get("place") or 0,
            row.get("row_size") or 1,
        )

    def every_case() -> Iterator[Case]:
        return (case_of(row) for part in parts() for row in part)

    def is_wanted(row: Row) -> bool:
        """A trial of control has an axis, and needs no verdict."""
        is_spared = verifier["held_out_only"] and row["split"] == "train"
        return row.get("axis") is None and not is_spared

    def judged(rows: list[Row]) -> list[Row]:
        cases = [case_of(row) for row in rows if is_wanted(row)]
        if verifier["scores"] or verifier["answers"] or verifier["function"]:
            found = judge.verdicts(cases)
        else:
            found = [[judge.graded(of_result(traces.verdict(e.row, e.response)))] for e in cases]
        stored = ({**first, "others": rest} for first, *rest in found)
        return [next(stored) if is_wanted(row) else {} for row in rows]

    dealt = read_settings(responses, content).get("dealt", [])
    workers = int(os.environ.get("OMP_NUM_THREADS", "1"))
    # A model with no strategies gives a table with no rows, in which no column could be found.
    is_empty = content == "steered" and next(every_case(), None) is None
    settings = verifier | {"answers": None} if is_empty else verifier
    with closing(Judge(settings, every_case, dealt, workers)) as judge:
        tables = kept_tables(scratch, "verdicts", judged, parts())
        write_parts(out, "verdicts", tables, {**verifier, "names": judge.names})
    tallies = list(map(Tally, judge.names))
    for part in read_parts(out, "verdicts"):
        for row in part.to_pylist():
            for tally, each in zip(tallies, [row, *(row["others"] or ())], strict=False):
                tally.add(each)
    for tally in tallies:
        tally.refuse_if_useless()
        for line in tally.remarks():
            logger.warning("%s", line)
