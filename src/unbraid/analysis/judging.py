"""Give each response of a table a verdict. Neither the search nor training reads verdicts."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from unbraid.analysis.verifying.functions import Case, of_result
from unbraid.analysis.verifying.verdicts import Tally, Verdict
from unbraid.analysis.verifying.verifiers import Judge
from unbraid.settings.schema import Verifier
from unbraid.storage.frames import Table
from unbraid.storage.schemas import SCHEMAS
from unbraid.storage.shards import kept_tables
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)
NEEDED = ["prompt_id", "prompt", "response", "columns", "axis", "split", "spans", "finished"]
NEEDED += ["place", "row_size"]


def has_verifier(verifier: Verifier) -> bool:
    return bool(verifier["scores"] or verifier["answers"] or verifier["function"])


def judge_responses(
    responses: Table,
    prompts: Table,
    verifier: Verifier,
    workers: int,
    out: Path | None,
    scratch: Path | None = None,
    otherwise: Callable[[Row, str], Any] | None = None,
) -> Table:
    """Return the table of verdicts, in the responses' order.

    Finished parts are kept in `scratch`, so that a killed job can resume. `otherwise` is the judge
    if the config names no verifier, as on the benchmark.
    """
    columns_of = dict(prompts.frame(["prompt_id", "columns"]).rows())

    def parts() -> Iterator[list[Row]]:
        wanted = [each for each in NEEDED if each in SCHEMAS[responses.content]]
        return (part.to_dicts() for part in responses.frames(wanted))

    def case_of(row: Row) -> Case:
        columns = json.loads(row.get("columns") or columns_of.get(row["prompt_id"]) or "{}")
        return Case(
            columns | {"prompt": row["prompt"]},
            row["response"],
            row.get("spans"),
            row["finished"] is not False,
            row.get("place") or 0,
            row.get("row_size") or 1,
        )

    def is_wanted(row: Row) -> bool:
        """A response that was steered along an axis only measures control, and needs no verdict."""
        is_skipped = verifier["held_out_only"] and row["split"] == "train"
        return row.get("axis") is None and not is_skipped

    def judged(rows: list[Row]) -> list[Row]:
        cases = [case_of(row) for row in rows if is_wanted(row)]
        if otherwise and not has_verifier(verifier):
            found = [[judge.graded(of_result(otherwise(e.row, e.response)))] for e in cases]
        else:
            found = judge.verdicts(cases)
        stored = ({**first, "others": rest} for first, *rest in found)
        return [next(stored) if is_wanted(row) else {} for row in rows]

    def every_case() -> Iterator[Case]:
        return (case_of(row) for part in parts() for row in part)

    # A model with no strategies gives a table with no rows, in which no column could be found.
    settings = verifier if len(responses) else verifier | {"answers": None}
    with closing(
        Judge(settings, every_case, responses.settings.get("dealt", []), workers)
    ) as judge:
        tables = (
            kept_tables(scratch, "verdicts", judged, parts()) if scratch else map(judged, parts())
        )
        about = {"names": judge.names, "lower_is_better": judge.lower_is_better}
        verdicts = Table.write(out, "verdicts", tables, {**verifier, **about})
    _report_problems(verdicts)
    return verdicts


def _report_problems(verdicts: Table) -> None:
    tallies = list(map(Tally, verdicts.settings["names"]))
    for part in verdicts.frames():
        for row in part.to_dicts():
            for tally, verdict in zip(tallies, [row, *(row["others"] or ())], strict=False):
                tally.add(cast(Verdict, verdict))
    for tally in tallies:
        tally.refuse_if_useless()
        for line in tally.remarks():
            logger.warning("%s", line)
