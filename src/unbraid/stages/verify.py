"""A verdict on each response of one table. Only evaluation reads them."""

from __future__ import annotations

import json
import logging
import multiprocessing
import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from unbraid.benchmark import traces
from unbraid.errors import UserError
from unbraid.progress import track
from unbraid.storage.shards import kept_tables
from unbraid.storage.tables import SCHEMAS, Row, content_of, read_parts, read_table, write_parts
from unbraid.verifying.verifiers import check_column, of_result, of_score, verdicts

if TYPE_CHECKING:
    from unbraid.config.schema import Verifier

logger = logging.getLogger(__name__)
AT_ONCE = 32


def run(responses: Path, prompts: Path, out: Path, scratch: Path, *, verifier: Verifier) -> None:
    """With no verifier named, these are the benchmark's."""
    content = content_of(responses)
    wanted = [
        e
        for e in ("prompt_id", "prompt", "response", "columns", "axis", "split")
        if e in SCHEMAS[content]
    ]
    others = read_table(prompts, "prompts", ["prompt_id", "columns"]).to_pydict()
    columns_of = dict(zip(*others.values(), strict=True))
    workers = int(os.environ.get("OMP_NUM_THREADS", "1"))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))

    def users_row(row: Row) -> str:
        own = json.loads(row.get("columns") or columns_of[row["prompt_id"]] or "{}")
        return json.dumps(own | {"prompt": row["prompt"]})

    def is_wanted(row: Row) -> bool:
        """A trial of control has an axis, and needs no verdict."""
        is_spared = verifier["held_out_only"] and row["split"] == "train"
        return row.get("axis") is None and not is_spared

    def judged(rows: list[Row]) -> list[Row]:
        keys = [(users_row(e), e["response"]) if is_wanted(e) else None for e in rows]
        distinct = list(dict.fromkeys(filter(None, keys)))
        cases = [(json.loads(row), response) for row, response in distinct]
        if verifier["scores"]:
            found = [of_score(row.get(verifier["scores"])) for row, _ in cases]
        elif verifier["answers"] or verifier["function"]:
            some = [cases[first : first + AT_ONCE] for first in range(0, len(cases), AT_ONCE)]
            done = track(pool.map(partial(verdicts, verifier), some), "verifying", len(some))
            found = [each for part in done for each in part]
        else:
            found = [of_result(traces.verdict(*case)) for case in cases]
        for each in found:
            each["is_right"] = "score" in each and each["score"] >= verifier["passing_score"]
        verdict_of = dict(zip(distinct, found, strict=True))
        return [verdict_of[key] if key else {} for key in keys]

    def parts() -> Iterator[list[Row]]:
        return (part.to_pylist() for part in read_parts(responses, content, wanted))

    if content != "steered":
        check_column(verifier, (json.loads(users_row(row)) for part in parts() for row in part))
    with pool:
        write_parts(out, "verdicts", kept_tables(scratch, "verdicts", judged, parts()), verifier)
    _tell_of_failures(out)


def _tell_of_failures(out: Path) -> None:
    table = read_table(out, "verdicts", ["is_right", "failure"])
    total = len(table) - table["is_right"].null_count
    if causes := Counter(table["failure"].drop_null().to_pylist()):
        commonest = causes.most_common(1)[0][0]
        if causes.total() == total:
            raise UserError(f"The verifier failed on every response. Fix it: {commonest}")
        message = "The verifier failed on %d of %d responses, which count as wrong. Most often: %s"
        logger.warning(message, causes.total(), total, commonest)
