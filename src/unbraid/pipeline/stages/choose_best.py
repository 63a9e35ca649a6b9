"""Choose, for each group, the code that scored best on validation prompts."""

import json
from pathlib import Path

import polars as pl

from unbraid.analysis.advantages import best_code
from unbraid.defaults import UNGROUPED
from unbraid.storage.frames import Table, read_judged


def run(steered: Path, verdicts: Path, out: Path, *, use_groups: bool) -> None:
    rows = read_judged(steered, verdicts).filter(method="explore", split="validation")
    rows = rows if use_groups else rows.with_columns(group=pl.lit(UNGROUPED))
    is_bad = bool(Table(verdicts).settings.get("lower_is_better"))
    best = {e["group"][0]: best_code(e, is_bad) for e in rows.partition_by("group")}
    out.write_text(json.dumps(best))
